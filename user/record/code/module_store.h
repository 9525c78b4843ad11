/*
 * The modules that followed processes use: one for each file, however many map it. Writes each
 * one's identity when it is first seen, and its names when it is evicted or saved.
 */
#pragma once

#include "record/code/process_files.h"
#include "symbols/export.h"
#include "trace/location.h"

/* The recorder's bookkeeping for a module. */
struct stored_module {
    uint32_t id;
    struct module *module;
    uint64_t device; /* as in a mapping */
    uint64_t inode;
    struct perf_map_location perf_map;

    bool is_recognized; /* the runtimes' readers have been asked about it */
    uint32_t runtimes;  /* a bit for each enum runtime_id whose file it is */

    uint32_t users;
    uint64_t idle_since; /* the value of `releases` when its last user left */
    bool in_target;      /* PT may need its code */
    bool saved_whole;
    struct map used_offsets; /* the set of offsets whose names are not saved yet */
    struct map seen_offsets; /* and those that are, which a flight recorder's history keeps */
};

struct module_store {
    struct capture_writer *capture; /* NULL once nothing more is to be written */
    struct module_set *set;
    VEC(struct stored_module *) modules;
    struct map by_id;
    size_t idle_count;
    uint64_t releases;
    uint64_t drained_ns; /* see code_tracker_note_drained; UINT64_MAX before that */
    bool keeps_code;     /* write a target's module's code before evicting it */
};

void module_store_init(struct module_store *store, struct capture_writer *capture,
                       const struct notifier *notifier);
void module_store_fini(struct module_store *store);

/* Each of these gives a module that the caller must release. `*root` is brought up to date. */
struct stored_module *module_store_file(struct module_store *store,
                                        const struct code_mapping *mapping,
                                        struct process_root **root);
struct stored_module *module_store_vdso(struct module_store *store,
                                        const struct code_mapping *mapping, bool is_target);
struct stored_module *module_store_jit(struct module_store *store, uint32_t pid,
                                       struct process_root **root);
struct stored_module *module_store_kernel(struct module_store *store);
/* Its names are given by module_store_write_names. */
struct stored_module *module_store_managed(struct module_store *store, const char *name);

/* Borrowed; NULL for an id that the store lacks. */
struct stored_module *module_store_get(const struct module_store *store, uint32_t id);
struct stored_module *module_store_share(struct module_store *store, struct stored_module *module);
/* Accepts NULL. The most recently used modules stay open without users. */
void module_store_release(struct module_store *store, struct stored_module *module);

/* Remembers that the names of these locations must be saved. */
void module_store_use(struct module_store *store, const struct location *locations, size_t count);
void module_store_write_names(const struct module_store *store, uint32_t id,
                              const struct symbol_table *names);
void module_store_save(struct module_store *store, bool with_code);

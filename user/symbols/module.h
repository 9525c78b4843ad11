/*
 * Modules: the files and regions that code is mapped from, with their names and bytes. A location
 * in one is an offset: into the file for ELF files and the vDSO, else the address itself.
 * Reading a module (function_at, code) is safe from any thread, at the price of a lock, once the
 * set is no longer being added to. Files are opened and parsed when they are first needed.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "symbols/elf/identity.h"
#include "trace/function.h"

/* perf's name for the kernel. As a module's path: one whose list of symbols is missing. */
#define KERNEL_PATH "[kernel.kallsyms]"

struct module_set_options {
    const char *symfs;               /* root under which to look for files; NULL for "/" */
    const struct notifier *notifier; /* may be NULL */
    bool is_recording;               /* so an unnamed kernel is left for the analysis to mention */
    bool without_lines;              /* saves reading line tables where only names are shown */
    bool keeps_quiet_about_missing;  /* the caller asks module_is_missing instead */
};

/* A function and the offsets around the asked one that belong to it too. */
struct function_range {
    const struct function *function; /* never NULL: FUNCTION_UNNAMED where there is no symbol */
    uint64_t start_offset;
    uint64_t end_offset;
    bool is_cold_part; /* start_offset is then not the function's entry */
    bool is_unbounded; /* neither symbol nor unwind table: the range is the asked byte alone */
};

/* A function and its code, as they were for a time. */
struct code_version {
    struct function_range range;
    const uint8_t *code; /* at range.start_offset, valid as long as the set; NULL if none */
    size_t code_bytes;
    uint64_t start_ns;
    uint64_t end_ns;
};

/* Code that was rewritten in place. Either side is empty where there was, or is, no code. */
struct code_patch {
    uint64_t time_ns;
    uint64_t offset;
    const uint8_t *old_code;
    const uint8_t *new_code;
    size_t old_bytes;
    size_t new_bytes;
};

/* A function that came or went, such as a BPF program. */
struct code_load {
    uint64_t time_ns;
    uint64_t offset;
    uint64_t size_bytes;
    const char *name;
    bool is_unload;
    const uint8_t *code; /* NULL, or its bytes as they were just before copied_ns */
    uint64_t copied_ns;
};

struct elf_file;
struct module_set;
struct module;

/* `functions` is borrowed, and receives every function that is asked for. */
struct module_set *module_set_new(struct function_table *functions,
                                  const struct module_set_options *options);
void module_set_free(struct module_set *set);

/* Whether the kernel's name for a mapping stands for memory without a file, such as a JIT's. */
bool mapping_path_is_anonymous(const char *path);

/* Ids count from 1. NULL for an id that the set lacks. */
struct module *module_set_get(const struct module_set *set, uint32_t id);
/* The first MODULE_KERNEL, which serves every process; NULL if there is none. */
struct module *module_set_kernel(const struct module_set *set);
/* All ids, lowest first, and then a 0. The caller frees them. */
uint32_t *module_set_ids(const struct module_set *set);
/* A new module, and its id. Its file is looked for under symfs and in perf's build-id cache. */
uint32_t module_set_add(struct module_set *set, const struct module_identity *identity);
/* Frees a module. Its id is not used again. */
void module_set_remove(struct module_set *set, uint32_t id);
/* Adds to the set, or to one of its modules, what symbols/export.h wrote. The bytes are copied. */
int module_set_import(struct module_set *set, const void *bytes, size_t size_bytes,
                      struct error *error);

const struct module_identity *module_identity_of(const struct module *module);
const char *module_path(const struct module *module);
struct function_range module_function_at(struct module *module, uint64_t offset);
/* The code from `offset` to the end of its segment, valid as long as the set; NULL if none. */
const uint8_t *module_code(struct module *module, uint64_t offset, size_t *size_bytes);
/* Function and code at a time, for the kernel's patched code. Each version has its own pointer. */
struct code_version module_version_at(struct module *module, uint64_t offset, uint64_t at_ns);
/* Takes its code from a copy of /proc/kcore. Once at most. 0 or a negative errno. */
int module_open_kcore(struct module *module, const char *path);
/* These record changes to its code, in any order, and copy their arguments. */
void module_add_patch(struct module *module, const struct code_patch *patch);
void module_add_load(struct module *module, const struct code_load *load);

/* Its ELF file on this machine, valid as long as the set; NULL if there is none. */
const struct elf_file *module_file(struct module *module);
/* Whether names or code were wanted from a file that could not be found. */
bool module_is_missing(struct module *module);

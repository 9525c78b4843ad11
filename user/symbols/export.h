/*
 * The recorder's side of modules: it turns them into records for
 * module_set_import. docs/dev/capture-format.md has the bytes. For one thread at a time.
 */
#pragma once

#include "base/map.h"
#include "symbols/elf/file.h"
#include "symbols/kcore.h"
#include "symbols/module_parts.h"

/* Receives records, each of little more than a MiB at most. */
struct module_sink {
    void (*write)(void *context, const void *bytes, size_t size_bytes);
    void *context;
};

/* Names a JIT module from a perf map, until its next export. Takes `fd`, which may be -1. */
void module_load_perf_map(struct module *module, int fd);

/* Comes before the module's other records. */
void module_export_identity(const struct module *module, const struct module_sink *sink);
/* The functions that hold the keys of `offsets`, and what is inlined there; with `all`, the other
 * functions as well. */
void module_export_names(struct module *module, const struct map *offsets, bool all,
                         const struct module_sink *sink);
/* Symbols that are sorted, and do not overlap. */
void module_export_symbols(const struct module *module, const struct symbol_table *table,
                           const struct module_sink *sink);
/* Keeps a reader from looking for more names in its own files. */
void module_export_no_more_symbols(const struct module *module, const struct module_sink *sink);
/* The code of its file. */
void module_export_code(struct module *module, const struct module_sink *sink);
/* A piece of its code, of a MiB at most. */
void module_export_bytes(const struct module *module, uint64_t offset, const uint8_t *code,
                         size_t size_bytes, const struct module_sink *sink);

/*
 * The names and code of the kernel's functions as they are now, except those that `saved`, which
 * starts empty, has by address from an earlier call; see its_thunks.h for `with_thunks`. False if
 * some code could not be read.
 */
bool module_export_kernel(struct module *module, const struct kcore *kcore, bool with_thunks,
                          struct map *saved, const struct module_sink *sink);
void module_export_patch(const struct module *module, const struct code_patch *patch,
                         const struct module_sink *sink);
void module_export_load(const struct module *module, const struct code_load *load,
                        const struct module_sink *sink);

/* What the files that implement modules share. */
#pragma once

#include "base/map.h"
#include "symbols/code_history.h"
#include "symbols/kcore.h"
#include "symbols/lines/source_lines.h"
#include "symbols/module_parts.h"
#include "symbols/symbol_table.h"

#include <pthread.h>

struct module_set {
    struct function_table *functions;
    struct module_set_options options; /* owns `symfs` */
    struct map modules;                /* by id */
    uint32_t last_id;
    uint32_t kernel_id;
};

struct saved_code {
    uint64_t offset;
    struct buffer bytes;
};

struct module {
    struct module_set *set;
    uint32_t id;
    struct module_identity identity; /* owns `path` */
    pthread_mutex_t lock;

    /* What a capture holds, which comes before anything local. */
    struct symbol_table saved;
    bool is_saved_unsorted; /* sorting after each record would be quadratic */
    bool has_all_symbols;
    struct map saved_inlined; /* offset -> the innermost inlined_call, in `saved.text` */
    VEC(struct saved_code) code;
    struct code_history history;

    /* What this machine has. Each part is tried once, when first needed. */
    int root_fd;
    bool tried_file, tried_debug, tried_symbols, tried_lines;
    struct elf_file *file;
    struct elf_file *debug;
    struct kcore *kcore;
    struct symbol_table local;
    struct source_lines *lines;
    struct unwind_table *unwind_table;
};

struct module *module_set_insert(struct module_set *set, uint32_t id,
                                 const struct module_identity *identity);

/* These load what is local. The caller holds the lock, or is the only thread. */
struct elf_file *module_local_file(struct module *module);
struct source_line module_local_line(struct module *module, const struct symbol *symbol);
struct inlined_call *module_local_inlined(struct module *module, uint64_t offset);
/* Frees the symbols and lines, so that they are read anew if needed. */
void module_unload(struct module *module);

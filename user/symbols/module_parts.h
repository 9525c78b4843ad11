/*
 * The parsed parts of a module's file on this machine. Each is read when first asked for, and
 * belongs to the module. These take no lock, so they are for one thread at a time.
 */
#pragma once

#include "symbols/lines/source_lines.h"
#include "symbols/module.h"
#include "symbols/symbol_table.h"
#include "symbols/unwind/table.h"

/*
 * Takes the module's file (NULL if it was out of reach), so that none is searched for, and the
 * root (or OWN_ROOT) in which to look for its debug file.
 */
void module_attach(struct module *module, struct elf_file *file, int root_fd);

/*
 * Writes the functions whose calls are inlined at `offset`, innermost first, and gives their
 * number. The caller of the last is module_function_at's. Unlike the others, this takes the lock.
 */
size_t module_inlined_at(struct module *module, uint64_t offset,
                         const struct function *functions[INLINED_DEPTH_LIMIT]);

/* Never NULL. Valid until the module's names are exported. */
struct symbol_table *module_local_symbols(struct module *module);
/* The separate file that those symbols came from, or NULL. */
const struct elf_file *module_debug_file(struct module *module);
/* NULL if the module has no file. */
struct unwind_table *module_unwind_table(struct module *module);
/* Its DWARF, or NULL. That can be large, and is read anew if needed after module_close_lines. */
struct source_lines *module_lines(struct module *module);
void module_close_lines(struct module *module);

/* The functions of an ELF file. */
#pragma once

#include "symbols/elf/file.h"
#include "symbols/symbol_table.h"

/*
 * Fills an empty table from the symbol tables of `file` and of `debug` (which may be NULL), the
 * PLT, and, without names, .eh_frame. The names are borrowed from both files.
 */
void elf_load_symbols(const struct elf_file *file, const struct elf_file *debug,
                      struct symbol_table *table);

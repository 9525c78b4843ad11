/* The symbol table that Fedora and its relatives leave in a stripped file, compressed with xz. */
#pragma once

#include "symbols/elf/file.h"

/* The ELF file in .gnu_debugdata, for the caller to close; NULL if missing, damaged or huge. */
struct elf_file *mini_debug_open(const struct elf_file *file);

/* The exported symbols of a 64-bit file without section headers, found as the loader finds them. */
#pragma once

#include "symbols/elf/file.h"

struct dynamic_symbols {
    const Elf64_Sym *entries;
    size_t count;
    const char *strings; /* a NUL follows them */
    size_t strings_bytes;
};

/* None if the tables are missing, damaged or huge. They are kept in `memory`. */
struct dynamic_symbols dynamic_symbols_read(const struct elf_file *file, struct arena *memory);

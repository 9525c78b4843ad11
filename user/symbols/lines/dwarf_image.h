/*
 * Inflates compressed DWARF, as distributions ship it. libdw would do so itself, but for every
 * section and with zlib, which takes three times as long.
 */
#pragma once

#include "symbols/elf/file.h"

/* Whether dwarf_image_inflate applies. */
bool dwarf_is_deflated(const struct elf_file *file);
/* An ELF file in memory with the sections that give files and lines; NULL if damaged or huge. */
struct elf_file *dwarf_image_inflate(const struct elf_file *file);

/* Where functions are defined, from DWARF. For one thread at a time. */
#pragma once

#include "symbols/elf/finder.h"

struct source_lines;

struct source_line {
    const char *file; /* NULL if unknown; else borrowed until the lines are closed */
    uint32_t line;
};

/* NULL if the file has no usable DWARF. `file` must outlive the result. */
struct source_lines *source_lines_open(const struct elf_file *file,
                                       const struct search_roots *roots);
void source_lines_close(struct source_lines *lines);

/* For the function, or part of one, that starts at `address` as linked. */
struct source_line source_lines_find(struct source_lines *lines, uint64_t address);

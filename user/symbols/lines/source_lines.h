/* Where functions are defined, and what is inlined in them, from DWARF. For one thread at a time.
 */
#pragma once

#include "symbols/elf/finder.h"
#include "symbols/lines/inlined_call.h"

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
/*
 * The innermost call that is inlined at `address`, in the function or part that starts at `start`.
 * NULL if there is none; else borrowed until the lines are closed.
 */
struct inlined_call *source_lines_inlined(struct source_lines *lines, uint64_t start,
                                          uint64_t address, bool with_lines);

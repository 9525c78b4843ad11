/* From the source to the code, by DWARF. Each search reads all of it. */
#pragma once

#include "symbols/lines/source_lines.h"

/* Zero but for `file` and `line`. It can be carried from one module's search to the next. */
struct line_search {
    const char *file; /* a whole path, or its last names */
    uint32_t line;
    bool has_file;           /* some code comes from such a file */
    uint32_t next_line;      /* the nearest later one that has code; or 0 */
    VEC(uint64_t) addresses; /* as linked; the caller frees them */
};

/* Adds where the line's first statement starts, in each function or inlined copy that has it. */
void source_search_line(struct source_lines *lines, struct line_search *search);

typedef bool name_matcher(const char *pattern, const char *linker_name);

/* Whether such a function was inlined somewhere, and if so where its definition starts. */
bool source_search_inlined(struct source_lines *lines, name_matcher *matches, const char *pattern,
                           struct source_line *start);

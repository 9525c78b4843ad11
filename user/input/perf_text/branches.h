/* Turns the branch lines and trace errors of a text into what our own decoder would give. */
#pragma once

#include "input/import/branch_store.h"
#include "input/perf_text/names.h"

/* Zero but for the first two, which are borrowed. */
struct text_branches {
    struct text_names *names;
    struct branch_store *store;
    uint64_t lines;
    uint64_t guessed_lines; /* those without flags */
    uint64_t breaks;
    uint64_t losses;
    struct map positions; /* by tid */
    struct arena arena;
};

void text_branches_add(struct text_branches *branches, uint32_t tid, uint64_t time_ns,
                       const struct text_branch *line);
/* `tid` may be TEXT_NO_ID, and the error is then only counted. */
void text_branches_add_error(struct text_branches *branches, uint32_t tid,
                             const struct text_trace_error *error);
void text_branches_add_frequency(struct text_branches *branches, uint32_t tid, uint64_t time_ns,
                                 uint64_t mhz);
void text_branches_fini(struct text_branches *branches);

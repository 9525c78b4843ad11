/* Long windows that are no stall, such as runs, grouped by where they happened. */
#pragma once

#include "analysis/context.h"

struct outlier {
    const struct thread *thread;
    struct window window;
    uint64_t duration_ns;
    const struct syscall *call; /* may be NULL */
    struct code_place place;
    /* Of a run. */
    uint64_t ready_ns; /* when it was woken for it; 0 if it was running already */
    bool ends_in_wait;
    /* Of a wait. */
    const struct interval *sleep;
    uint64_t usual_ns;
};

struct outliers {
    struct analysis *analysis;
    struct finding_groups *groups;
    VEC(struct outlier) leaders; /* each was the longest of its group when it came */
};

void outliers_add(struct outliers *outliers, const struct outlier *outlier);
/* Has the longest of each listed group explained, and frees the rest. */
void outliers_finish(struct outliers *outliers,
                     const struct finding *(*explain)(struct analysis *, const struct outlier *));

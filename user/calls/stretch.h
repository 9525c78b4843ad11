/*
 * Holds back an unbroken stretch of calls. Its outermost callers are known only once the thread
 * returns to them, yet they have to be drawn first.
 */
#pragma once

#include "calls/away.h"
#include "calls/step.h"
#include "spans/merger.h"

struct stretch {
    struct weaver *weaver;
    struct away_labels labels;
    size_t *budget_edges; /* shared by all threads. Past it, callers begin where they are found */
    VEC(uint64_t) held;   /* packed edges */
    size_t charged;       /* how much of the budget those have */
    uint64_t first_ns;    /* of the held edges, */
    uint64_t last_ns;
    size_t kernel_base; /* where in `held` the kernel's callers go; 0 if nowhere */
    VEC(const struct function *) callers; /* innermost first */
    bool released;
    struct step absence; /* the STEP_LOST or STEP_AWAY that has not ended, if `is_absent` */
    bool is_absent;
    const char *gap_reason; /* NULL outside a gap */
    uint64_t gap_start_ns;
};

void stretch_add(struct stretch *stretch, const struct step *steps, size_t count);
/* After the last STEP_CLOSE. A gap that is still open lasts until `end_ns`. */
void stretch_fini(struct stretch *stretch, uint64_t end_ns);

/*
 * Holds back a call sequence: the calls from a point where the stack is unknown to the next such
 * point. Its outermost callers are known only once the thread returns to them, yet they have to be
 * drawn first.
 */
#pragma once

#include "base/buffer.h"
#include "calls/away.h"
#include "calls/call_sink.h"
#include "calls/step.h"

/* 32 MB. */
#define HELD_EDGES_BUDGET 4000000

/* Set the first three members, and zero the rest. */
struct call_buffer {
    struct call_sink sink;
    struct away_labels labels;
    size_t *budget_edges; /* edges that may still be held, by all threads together */
    VEC(uint64_t) held;   /* packed edges */
    size_t charged;       /* how much of the budget `held` has taken */
    uint64_t first_ns;    /* of the first held edge */
    uint64_t last_ns;     /* of the last held edge */
    size_t kernel_base;   /* where in `held` the kernel's callers go; 0 if nowhere */
    VEC(const struct function *) callers; /* innermost first */
    bool released;       /* nothing is held, so callers begin where they are found */
    struct step absence; /* the STEP_LOST or STEP_AWAY that has not ended, if `is_absent` */
    bool is_absent;
    const char *gap_reason; /* NULL outside a gap */
    uint64_t gap_start_ns;
};

/* Takes what a call builder gave. */
void call_buffer_add(struct call_buffer *buffer, const struct buffer *built);
/* After the builder has finished. A gap that is still open lasts until the thread's end. */
void call_buffer_fini(struct call_buffer *buffer);

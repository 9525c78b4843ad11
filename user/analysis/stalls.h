/* A stall is a time in which a target had work to do and could not do it. */
#pragma once

#include "analysis/breakdown.h"

struct stall {
    const struct thread *thread;
    struct window searched; /* what was given to `attribute` */
    struct window window;   /* from its first stalled moment to its last */
    uint64_t duration_ns;   /* less than that if it came in pieces */
    bool was_running;       /* in its largest part, as in a storm of faults */
    bool is_owned;          /* else another model of the series reports it */
};

/* By thread, then time. Those of one thread do not overlap. */
struct stalls {
    struct stall *items;
    size_t count;
    size_t capacity;
    uint64_t tracer_ns; /* for which the tracer held targets up */
};

struct stall_visitor {
    /* Gets each owned stall as it is found, with its culprits. */
    void (*visit)(void *context, size_t index, const struct breakdown *breakdown);
    void *context;
};

void stalls_find(struct stalls *stalls, struct breakdown *breakdown,
                 const struct stall_visitor *visitor);
/* Of the thread's stalls, the one with most of the window; NULL if none reaches into it. */
const struct stall *stalls_main_within(const struct stalls *stalls, const struct thread *thread,
                                       struct window window);

static inline uint64_t stall_share_ns(const struct stall *stall, struct window window)
{
    return window_share(stall->duration_ns, stall->window, window);
}

static inline struct rank stall_rank(const struct stall *stall)
{
    return (struct rank){stall->duration_ns, stall->window.start_ns, stall->thread->tid};
}

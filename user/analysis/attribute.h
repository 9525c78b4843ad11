/*
 * attribute(thread, window): the critical path of one thread's time, as segments that partition it.
 *
 * Running and runnable time belong to the thread. A sleep that another thread ended is handed to
 * that thread for the same window, whether it was running, stalled or itself asleep, and so on
 * until a timer, a device or the network. A wait for a lock is cut at each release of that lock,
 * and each piece goes to the thread that held it then.
 *
 * Thousands of threads can wait through the same thousands of events, so a wait has a budget of
 * steps. Beyond it, a few moments are followed instead, each standing for an equal part of the
 * wait.
 */
#pragma once

#include "analysis/sleeps.h"

enum effort {
    EFFORT_BRIEF, /* the budgets of all waits together are linear in the recording */
    EFFORT_FULL,  /* for the few windows that the report lists */
};

struct attribute_options {
    enum effort effort;
    bool is_work; /* the whole window is known to be work, so none of its sleeps is idleness */
    bool estimates_shares; /* of the CPU's holders, even at EFFORT_FULL */
};

/* One hand-over of a sleep. Segments and links name a link by its index plus one, and none by 0. */
struct path_link {
    struct segment sleep; /* the sleeper's side; its `link` is the hand-over before this one */
    const struct thread *waker;
    uint64_t woken_ns;
    uint32_t first; /* the hand-over at the start of this chain */
    uint32_t held;  /* the last one up to here whose sleep is a stall in itself */
};

struct path_job {
    const struct thread *thread;
    const struct interval *interval; /* at or before the window's start; NULL to look it up */
    struct window window;
    uint32_t link;
};

/* Zero-initialised is empty, and it may be used for one window after another. */
struct path {
    VEC(struct segment) segments; /* in time order */
    VEC(struct path_link) links;
    VEC(struct path_job) jobs; /* scratch */
};

struct attributor {
    const struct model_index *index;
    struct sleeps sleeps;
    uint32_t **phase_ends; /* by CPU and sched slice; see attributor_phase_at */
    size_t step_budget[EFFORT_FULL + 1];
    size_t slice_budget; /* for the culprits of one stall, at EFFORT_BRIEF */
};

/* The index is borrowed until attributor_fini. */
void attributor_init(struct attributor *attributor, const struct model_index *index);
void attributor_fini(struct attributor *attributor);
/* Adds what the model owns. */
void attributor_count_work(const struct attributor *attributor, struct workload *work);

/* Neighbouring sched slices that give those who wait for the CPU the same cause. */
struct cpu_phase {
    enum cause cause;
    uint64_t end_ns;
};

struct cpu_phase attributor_phase_at(const struct attributor *attributor, uint16_t cpu,
                                     uint64_t at_ns);

/* Replaces what `path` held. The window may reach outside the thread's life. */
void attribute(const struct attributor *attributor, const struct thread *thread,
               struct window window, struct attribute_options options, struct path *path);
void path_fini(struct path *path);

static inline const struct path_link *path_link(const struct path *path, uint32_t link)
{
    return &path->links.items[link - 1];
}

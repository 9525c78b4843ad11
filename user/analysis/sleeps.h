/* Every sleep's cause and need, decided once, and who passed each lock on to whom. */
#pragma once

#include "analysis/idleness.h"

struct sleep_class {
    uint8_t cause;      /* enum cause */
    uint8_t need : 2;   /* enum need */
    bool has_waker : 1; /* its interval's `waker` did end it */
};

/* A thread released a lock, and woke one of its waiters. */
struct lock_release {
    uint64_t time_ns;
    thread_id holder;
};

struct lock_history {
    VEC(struct lock_release) releases; /* in time order */
};

struct sleeps {
    const struct model_index *index;
    struct sleep_class **classes; /* by thread and interval; valid for the blocked ones */
    VEC(struct lock_history) locks;
    struct map lock_by_key;
};

void sleeps_init(struct sleeps *sleeps, const struct model_index *index);
void sleeps_fini(struct sleeps *sleeps);

static inline struct sleep_class sleep_class_of(const struct sleeps *sleeps,
                                                const struct thread *thread,
                                                const struct interval *sleep)
{
    return sleeps->classes[index_id_of(sleeps->index, thread)][sleep - thread->intervals.items];
}

/*
 * The first release after `after_ns` of the lock that this sleep waits for, whichever waiter it
 * woke. NULL if there is none, or the lock is not known by its address.
 */
const struct lock_release *sleeps_next_release(const struct sleeps *sleeps,
                                               const struct thread *thread,
                                               const struct interval *sleep, uint64_t after_ns);

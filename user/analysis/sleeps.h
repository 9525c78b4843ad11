/* Every sleep's cause and need, decided when it is first asked for, and who passed each lock on to
 * whom. */
#pragma once

#include "analysis/idleness.h"

struct sleep_class {
    uint8_t cause;      /* enum cause */
    uint8_t need : 2;   /* enum need */
    bool has_waker : 1; /* its interval's `waker` did end it */
    bool is_known : 1;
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
    struct sleep_class **classes; /* by thread and interval, as far as asked for */
    struct idleness idleness;
    VEC(struct lock_history) locks;
    struct map lock_by_key;
};

void sleeps_init(struct sleeps *sleeps, const struct model_index *index);
void sleeps_fini(struct sleeps *sleeps);

/* For a blocked interval. */
struct sleep_class sleep_class_of(const struct sleeps *sleeps, const struct thread *thread,
                                  const struct interval *sleep);

/*
 * A busy thread sleeps a million times a minute, briefly. Only a lock makes such a sleep part of a
 * stall, so without any the passes over all sleeps need not ask.
 */
static inline enum need sleep_need_in_passing(const struct sleeps *sleeps,
                                              const struct thread *thread,
                                              const struct interval *sleep)
{
    const bool is_trivial = sleep->state == THREAD_SLEEPING && !(sleep->flags & INTERVAL_IO_WAIT) &&
                            !sleeps->locks.count && !sleeps->index->gils.count &&
                            window_ns(sleep_window(thread, sleep)) < sleeps->index->min_piece_ns;
    return is_trivial ? NEED_NONE : sleep_class_of(sleeps, thread, sleep).need;
}

/*
 * The first release after `after_ns` of the lock that this sleep waits for, whichever waiter it
 * woke. NULL if there is none, or the lock is not known by its address.
 */
const struct lock_release *sleeps_next_release(const struct sleeps *sleeps,
                                               const struct thread *thread,
                                               const struct interval *sleep, uint64_t after_ns);

/*
 * Which futexes belong to a global interpreter lock, and who held it when.
 *
 * A waiter sleeps for 5 ms at a time, so most of its sleeps have no waker. The holder is known in
 * two other ways: each stack says whether its thread held the GIL, and a release wakes a waiter.
 */
#pragma once

#include "base/window.h"
#include "model/model.h"

struct model_index;

/* A time for which one thread held it. */
struct gil_tenure {
    uint64_t start_ns;
    uint64_t end_ns;
    const struct thread *thread;
};

struct gil {
    uint64_t condition;             /* the address of the futexes on which it is waited for */
    VEC(struct gil_tenure) tenures; /* in order, without overlaps */
};

struct gil_index {
    VEC(struct gil);
    struct map by_process;
};

/* Fills in index->gils. */
void gil_index_init(struct model_index *index);
void gil_index_fini(struct gil_index *gils);

/* Whether the call sleeps on any futex of the GIL of the thread's process. `call` may be NULL. */
bool gil_is_waited_for_in(const struct model_index *index, const struct thread *thread,
                          const struct syscall *call);
/* The tenure in the thread's process that includes that moment, or else the next; or NULL. */
const struct gil_tenure *gil_tenure_from(const struct model_index *index,
                                         const struct thread *thread, uint64_t at_ns);

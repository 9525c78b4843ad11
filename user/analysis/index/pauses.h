/* When threads were held up by their own runtime, as far as their stacks show. */
#pragma once

#include "analysis/index/storms.h"
#include "runtimes/pauses.h"

struct model_index;

/* Of one process. Both are empty unless one of its stacks is a pause's. */
struct process_pauses {
    VEC(thread_id) threads;
    VEC(struct window) works; /* the moments of ticks in a pause's work, in order */
};

/* A thread that a pause had to wait for, and when it stopped at last. */
struct straggler {
    const struct thread *thread; /* NULL for none */
    uint64_t stopped_ns;
};

/*
 * A thread that waits for the others to stop may do so in many sleeps, each too short for a stack.
 * They are known by their futex, once any tick has shown what that is for.
 */
struct pause_poll {
    struct window window;
    const struct stack *stack; /* of a tick within it; may be NULL */
    struct straggler straggler;
};

struct pause_polls {
    VEC(struct pause_poll);
};

struct pause_index {
    struct pause_polls *polls;        /* by thread */
    struct storms *spent;             /* by thread: its time on a CPU that pauses took */
    struct process_pauses *processes; /* by process */
};

/* Fills in index->pauses. */
void pause_index_init(struct model_index *index);
void pause_index_fini(struct model_index *index);

/* Remembered, as matching names is slow. */
enum pause_role index_pause_role(const struct model_index *index, const struct stack *stack);
/* Pieces of a pause's work that lie this near to each other belong together. */
uint64_t pause_reach_ns(const struct model *model);
/* NULL if the thread was in none then. */
const struct pause_poll *pause_poll_at(const struct model_index *index, const struct thread *thread,
                                       uint64_t at_ns);
/* For a sleep in a pause: the last to stop of the threads that were busy when it began. */
struct straggler pause_straggler(const struct model_index *index, const struct thread *thread,
                                 const struct interval *sleep);

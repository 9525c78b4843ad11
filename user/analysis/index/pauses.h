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

struct pause_index {
    struct storms *spent;             /* by thread: its time on a CPU that pauses took */
    struct process_pauses *processes; /* by process */
};

/* A thread that a pause had to wait for, and when it stopped at last. */
struct straggler {
    const struct thread *thread; /* NULL for none */
    uint64_t stopped_ns;
};

/* Fills in index->pauses. */
void pause_index_init(struct model_index *index);
void pause_index_fini(struct model_index *index);

/* Remembered, as matching names is slow. */
enum pause_role index_pause_role(const struct model_index *index, const struct stack *stack);
/* Pieces of a pause's work that lie this near to each other belong together. */
uint64_t pause_reach_ns(const struct model *model);
/* For a sleep in a pause: the last to stop of the threads that were busy when it began. */
struct straggler pause_straggler(const struct model_index *index, const struct thread *thread,
                                 const struct interval *sleep);

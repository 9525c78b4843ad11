/* Whose branches a CPU's ring holds. */
#pragma once

#include "model/model.h"

struct owner {
    thread_id thread; /* THREAD_NONE if unknown */
    uint64_t time_ns; /* the asked time, moved into the thread's sched slice */
};

/*
 * The thread for which tracing was switched on at about `at_ns`. Pass the time of that start and no
 * later one: PT may be stamped well after the switch that ends a sched slice.
 */
struct owner owner_at(const struct model *model, uint16_t cpu, uint64_t at_ns);

/* The same in kernel code, which any task runs, and runs up to the very switch. */
struct owner owner_in_kernel(const struct model *model, uint16_t cpu, uint64_t at_ns);

/* A context switch, as kernel code shows it some microseconds after it was stamped. */
struct handover {
    struct owner next;
    thread_id previous; /* THREAD_NONE unless the stamp was before `since_ns` */
};

/*
 * The switch that ends, at `at_ns`, what was taken for one thread's branches from `since_ns` on.
 * If those were `joined_midway`, they may be the tail of the sched slice before.
 */
struct handover owner_handover(const struct model *model, uint16_t cpu, uint64_t since_ns,
                               bool joined_midway, uint64_t at_ns);

/* A ring may reach back beyond a flight recorder's window. Older data has no known thread. */
bool predates_model(const struct model *model, uint64_t at_ns);

/*
 * Whose code to follow from `ip`; may be NULL. Before the model it is a guess, since the packets
 * that lead from a PSB into the window have to be followed too.
 */
const struct process *owner_process(const struct model *model, struct owner owner, uint64_t ip);

/* The index of the sched slice at `at_ns`, or 0 before the first. */
size_t sched_slice_index_at(const struct cpu *cpu, uint64_t at_ns);

static inline bool is_target(const struct model *model, thread_id thread)
{
    return thread != THREAD_NONE && model->threads.items[thread].is_target;
}

/* What had a CPU during a stretch of time. */
#pragma once

#include "analysis/window.h"
#include "model/model.h"

#define EVERY_TURN SIZE_MAX
#define REAL_TIME_PRIORITIES 100
#define NICE_0_PRIORITY 120

/* Finds a CPU's turn by time without searching them all, which would miss the cache at each step.
 */
struct turn_index {
    const struct model *model;
    const struct cpu *cpu; /* NULL in a zero-initialised one, which has no turns */
    uint64_t slot_ns;
    VEC(size_t) earlier; /* for each slot of time, how many turns began before it */
};

void turn_index_init(struct turn_index *index, const struct model *model, const struct cpu *cpu);
void turn_index_fini(struct turn_index *index);
/* How many turns began at or before then. */
size_t turn_index_begun(const struct turn_index *index, uint64_t at_ns);

/*
 * Goes through the turns in a window. Thousands of threads may wait through the same thousands of
 * turns, so beyond `limit` turns it looks at that many moments instead, each standing for an equal
 * part of the window.
 */
struct turn_walk {
    const struct sched_slice *turn; /* the one at hand, and its part of the window */
    struct window part;

    const struct turn_index *index;
    struct window window;
    size_t first;
    size_t count;
    size_t steps;
    size_t step;
};

struct turn_walk turn_walk_start(const struct turn_index *index, struct window window,
                                 size_t limit);
bool turn_walk_next(struct turn_walk *walk);

static inline bool turn_is_task(const struct sched_slice *turn)
{
    return turn->thread != THREAD_NONE && turn->thread != THREAD_IDLE_TASK;
}

/* "SCHED_FIFO" and so on; NULL for a real-time priority whose policy was not recorded. */
const char *policy_name(uint8_t policy, int16_t priority);
uint64_t cpu_idle_ns(const struct turn_index *index, struct window window);
/* What the hypervisor took from the turns that ended within the window or with it. */
uint64_t cpu_stolen_ns(const struct model *model, uint16_t cpu, struct window window);

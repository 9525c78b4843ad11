/* Who had a CPU during a window of time. */
#pragma once

#include "base/window.h"
#include "model/model.h"

#define EVERY_SLICE SIZE_MAX
#define REAL_TIME_PRIORITIES 100
#define NICE_0_PRIORITY 120

/*
 * Finds a CPU's sched slice by time. A binary search of them all would miss the cache at each step,
 * so the recording is cut into equal slots, and only one slot's slices are searched.
 */
struct slice_index {
    const struct model *model;
    const struct cpu *cpu; /* NULL in a zero-initialised one, which has no slices */
    uint64_t slot_ns;
    VEC(size_t) earlier; /* for each slot, how many slices began before it */
};

void slice_index_init(struct slice_index *index, const struct model *model, const struct cpu *cpu);
void slice_index_fini(struct slice_index *index);
/* How many slices began at or before then. */
size_t slice_index_begun(const struct slice_index *index, uint64_t at_ns);

/*
 * Goes through the slices in a window. Thousands of threads may wait through the same thousands of
 * slices, so beyond `limit` slices it looks at that many moments instead, each standing for an
 * equal part of the window.
 */
struct slice_walk {
    const struct sched_slice *slice; /* the one at hand, and its part of the window */
    struct window part;

    const struct slice_index *index;
    struct window window;
    size_t first;
    size_t count;
    size_t steps;
    size_t step;
};

struct slice_walk slice_walk_start(const struct slice_index *index, struct window window,
                                   size_t limit);
bool slice_walk_next(struct slice_walk *walk);

static inline bool slice_is_task(const struct sched_slice *slice)
{
    return slice->thread != THREAD_NONE && slice->thread != THREAD_IDLE_TASK;
}

/* The nth of `count` equal parts of a window. */
static inline struct window window_nth(struct window window, size_t nth, size_t count)
{
    return (struct window){window.start_ns + scale_u64(window_ns(window), nth, count),
                           window.start_ns + scale_u64(window_ns(window), nth + 1, count)};
}

/* A moment to stand for a window. Evenly spaced ones could fall in step with a periodic task. */
static inline uint64_t window_pick_ns(struct window window)
{
    return window.start_ns +
           (uint64_t)((__uint128_t)window_ns(window) * (hash_u64(hash_u64(window.end_ns)) & 255) >>
                      8);
}

/* "SCHED_FIFO" and so on; NULL for a real-time priority whose policy was not recorded. */
const char *policy_name(uint8_t policy, int16_t priority);
uint64_t cpu_idle_ns(const struct slice_index *index, struct window window);
/* What the hypervisor took from the slices that ended within the window or with it. */
uint64_t cpu_stolen_ns(const struct model *model, uint16_t cpu, struct window window);

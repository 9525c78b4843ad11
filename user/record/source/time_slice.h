/*
 * Cuts long work into slices, with a moment's sleep after each. A low priority is not enough: it
 * counts only within a cgroup or an autogroup, and a thread in another may wait for the next tick.
 */
#pragma once

#include "trace/clock.h"

#include <unistd.h>

#define TIME_SLICE_NS (NS_PER_MS / 2)
#define TIME_SLICE_PAUSE_US 20

struct time_slice {
    uint64_t start_ns;
};

static inline struct time_slice time_slice_begin(void)
{
    return (struct time_slice){clock_now_ns()};
}

/* Sleeps, and begins the next slice, if this one is used up. */
static inline void time_slice_check(struct time_slice *slice)
{
    if (clock_now_ns() - slice->start_ns < TIME_SLICE_NS)
        return;
    usleep(TIME_SLICE_PAUSE_US);
    *slice = time_slice_begin();
}

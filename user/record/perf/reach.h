/*
 * What a perf event is opened on, to reach the targets. One event for each CPU is cheaper than one
 * for each thread, but is used only where the kernel keeps it from other tasks' stacks.
 */
#pragma once

#include "record/target/target.h"

#include <linux/perf_event.h>

enum perf_reach {
    REACH_THREADS, /* each thread of the targets, and by inheritance all that they create */
    REACH_CGROUP,  /* each CPU, while it runs a task of the targets' cgroup */
    REACH_MACHINE, /* each CPU */
};

enum perf_reach perf_reach_of(const struct target *target);
/* As perf_open, for REACH_CGROUP. */
int perf_open_on_cgroup(const struct perf_event_attr *attr, const char *directory, int cpu);
/* False if the kernel refuses us events on that process, as on another user's. */
bool perf_may_watch(uint32_t pid);

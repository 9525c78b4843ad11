/*
 * What a perf event is opened on, to reach the targets. One event for each CPU is cheaper than one
 * for each thread, but takes samples only where the kernel or a filter keeps it from other tasks'
 * stacks, and PT only where it reaches no task outside our PID namespace.
 */
#pragma once

#include "record/target/target.h"

#include <linux/perf_event.h>

enum perf_reach {
    REACH_THREADS, /* each thread of the targets, and by inheritance all that they create */
    REACH_CGROUP,  /* each CPU, while it runs a task of the targets' cgroup */
    REACH_MACHINE, /* each CPU */
};

/* The cheapest that the kernel itself keeps to the targets. */
enum perf_reach perf_reach_of(const struct target *target);
/* Whether we are privileged to open events on CPUs. */
bool perf_may_span_machine(void);
/* Whether every task is in our PID namespace. */
bool perf_sees_every_task(void);
/* Whether we are privileged, and all that cgroup's members are in our PID namespace. v2 only. */
bool perf_may_span_cgroup(const char *directory);
/* As perf_open, for REACH_CGROUP. */
int perf_open_on_cgroup(const struct perf_event_attr *attr, const char *directory, int cpu);
/* False if the kernel refuses us events on that process, as on another user's. */
bool perf_may_watch(uint32_t pid);
/* From now on the kernel stops that thread's events at its switches; see clone_fence.h. */
void perf_forbid_swaps(uint32_t tid);

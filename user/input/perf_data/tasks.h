/* perf's own records of names, forks, exits and switches, to events. */
#pragma once

#include "input/import/task_table.h"
#include "perf/record.h"

/* When and where a record was written. */
struct moment {
    uint64_t time_ns; /* 0 if it has no time, or perf made it up from /proc */
    uint16_t cpu;     /* or CPU_UNKNOWN */
};

/* Zero but for the first two. */
struct perf_tasks {
    struct task_table *table;
    bool has_switch_tracepoint; /* which says more than a switch record */
    struct map holders;         /* tid + 1 by CPU */
    struct map exiting;         /* by tid */
};

/* Ignores records of other types. */
void perf_tasks_add(struct perf_tasks *tasks, const struct perf_record *record, struct moment at);
/* Records of that CPU are missing. */
void perf_tasks_lose(struct perf_tasks *tasks, uint16_t cpu);
/* On the finished model. */
void perf_tasks_end_exited(const struct perf_tasks *tasks, struct model *model);
void perf_tasks_fini(struct perf_tasks *tasks);

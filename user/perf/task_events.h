/*
 * Turns perf's records of names, forks, exits and switches into events. The recorder, the reader of
 * perf.data and the reader of perf script text all go through here.
 */
#pragma once

#include "base/map.h"
#include "perf/record.h"
#include "trace/event.h"

/* perf's id for a task that has been reaped, and ours for a field that the file lacks. */
#define TID_UNKNOWN UINT32_MAX

/* When and where a record was written. */
struct moment {
    uint64_t time_ns; /* 0 if it has no time, or perf made it up from /proc */
    uint16_t cpu;     /* or CPU_UNKNOWN */
};

/* Zero but for `sink`. */
struct task_events {
    struct event_sink sink;
    bool is_per_task;          /* switch records follow tasks, not CPUs; set by the first such */
    struct map threads_by_pid; /* struct map *: the set of live tids */
    struct map running_by_cpu; /* tid + 1 */
};

/* Whether the id is neither the idle task's nor unknown. */
static inline bool tid_is_thread(uint32_t tid)
{
    return tid && tid != TID_UNKNOWN;
}

/* Ignores records of other types. All but per-task switches must come in time order. */
void task_events_add(struct task_events *events, const struct perf_record *record,
                     struct moment at);
/* For a thread whose fork was not recorded. */
void task_events_note_thread(struct task_events *events, uint32_t pid, uint32_t tid);
void task_events_forget_process(struct task_events *events, uint32_t pid);
bool task_events_has_threads(const struct task_events *events, uint32_t pid);
/* Records of that CPU are missing. */
void task_events_lose(struct task_events *events, uint16_t cpu);
void task_events_fini(struct task_events *events);

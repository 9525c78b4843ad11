/*
 * The threads of an imported file. A thread is introduced, with an EVENT_TASK, only when it first
 * does something: perf names every thread of the machine, and most of them never appear again.
 */
#pragma once

#include "base/alloc.h"
#include "perf/task_events.h"

#include <string.h>

#define TASK_NAME_BYTES 64

struct known_task {
    uint32_t tid;
    uint32_t pid;        /* 0 until it is known */
    uint32_t parent_pid; /* of a process that predates the recording; else 0 */
    uint64_t last_tick_ns;
    bool introduced;
    bool is_perf_workload; /* perf has forked it, and it has yet to exec the command */
    bool is_kernel_thread;
    bool is_newborn; /* its fork has been passed on, and it has not run since */
    bool is_off_cpu;
    bool has_execed; /* a perf record told of an exec whose tracepoint is still to come */
    char name[TASK_NAME_BYTES];
};

/* Zero but for `sink`. */
struct task_table {
    struct event_sink sink;
    uint32_t tracer_pid; /* of the perf that recorded; 0 until it is known */
    struct map by_tid;
    struct arena tasks;
    struct map local_names; /* hashes of the names in COMM records */
};

/* Notes what is known, and emits nothing. `pid` may be 0 and `name` NULL. */
struct known_task *task_table_note(struct task_table *table, uint32_t pid, uint32_t tid,
                                   const char *name);
struct known_task *task_table_use_slowly(struct task_table *table, uint32_t pid, uint32_t tid,
                                         const char *name);

/* The same, and introduces the thread if anything is new. Comes before any event of the thread. */
static inline struct known_task *task_table_use(struct task_table *table, uint32_t pid,
                                                uint32_t tid, const char *name)
{
    struct known_task *task = map_get_pointer(&table->by_tid, tid);
    if (LIKELY(task && (!tid || (task->introduced && (!pid || pid == task->pid) &&
                                 (!name || strcmp(name, task->name) == 0)))))
        return task;
    return task_table_use_slowly(table, pid, tid, name);
}

/* perf names every task in its PID namespace, so a task with any other name is outside it. */
void task_table_add_local_name(struct task_table *table, const char *name);
bool task_table_may_be_local(const struct task_table *table, const char *name);
/* Passes on the birth of `tid`, once, however many records tell of it. */
void task_table_fork(struct task_table *table, uint64_t time_ns, uint32_t pid, uint32_t tid,
                     uint32_t parent_tid, const char *name);
/* The thread is gone, and its id may be used again. */
void task_table_forget(struct task_table *table, uint32_t tid);
/* Marks the threads of that process, past and future, with TASK_TRACER. */
void task_table_set_tracer(struct task_table *table, uint32_t pid);
void task_table_fini(struct task_table *table);

static inline void task_table_emit(const struct task_table *table, const struct event *event)
{
    table->sink.add(table->sink.context, event);
}

/*
 * Who the threads of an imported file are. It stands before the model's builder, and introduces
 * each thread when it first does something: perf names every thread of the machine, most of which
 * never appear again.
 */
#pragma once

#include "input/recording.h"
#include "model/builder.h"

#include <string.h>

/* perf's id for a task that has been reaped, and ours for a field that the file lacks. */
#define TID_UNKNOWN UINT32_MAX
#define TASK_NAME_BYTES 64

struct known_task {
    uint32_t tid;
    uint32_t pid; /* 0 until it is known */
    bool introduced;
    bool is_kernel_thread;
    bool is_newborn; /* its fork has been passed on, and it has not run since */
    bool is_off_cpu;
    bool has_execed; /* a perf record told of an exec whose tracepoint is still to come */
    char name[TASK_NAME_BYTES];
};

/* Zero but for the first two, which are borrowed. */
struct task_table {
    struct model_builder *builder;
    const struct recording_options *options;
    struct map by_tid;
    struct arena tasks;
    struct map local_names; /* hashes of those in perf's own records */
};

/* Notes what is known, without a word to the model. `pid` may be 0 and `name` NULL. */
struct known_task *task_table_note(struct task_table *table, uint32_t pid, uint32_t tid,
                                   const char *name);
struct known_task *task_table_use_slowly(struct task_table *table, uint32_t pid, uint32_t tid,
                                         const char *name);

/* The same, and makes sure that the model knows it too. Comes before any event of the thread. */
static inline struct known_task *task_table_use(struct task_table *table, uint32_t pid,
                                                uint32_t tid, const char *name)
{
    struct known_task *task = map_get_pointer(&table->by_tid, tid);
    if (LIKELY(task && (!tid || (task->introduced && (!pid || pid == task->pid) &&
                                 (!name || strcmp(name, task->name) == 0)))))
        return task;
    return task_table_use_slowly(table, pid, tid, name);
}

/* perf names every task that it can see, so a name that it never gave is that of an outsider. */
void task_table_add_local_name(struct task_table *table, const char *name);
bool task_table_may_be_local(const struct task_table *table, const char *name);
/* Passes on the birth of `tid`, once, however many records tell of it. */
void task_table_fork(struct task_table *table, uint64_t time_ns, uint32_t pid, uint32_t tid,
                     uint32_t parent_tid, const char *name);
/* The thread is gone, and its id may be used again. */
void task_table_forget(struct task_table *table, uint32_t tid);
/* Makes a target of every thread in a wanted one's process, and warns of ids that never showed. */
void task_table_settle_targets(const struct task_table *table, struct model *model,
                               const char *file_name);
void task_table_fini(struct task_table *table);

static inline bool tid_is_thread(uint32_t tid)
{
    return tid && tid != TID_UNKNOWN;
}

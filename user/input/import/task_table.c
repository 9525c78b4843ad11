#include "input/import/task_table.h"

#include <string.h>

/* Neither perf's records nor the tracepoints say which tasks are the kernel's. */
static bool is_kernel_name(const char *name)
{
    static const char *const prefixes[] = {"kworker/", "ksoftirqd/", "migration/", "cpuhp/",
                                           "irq/",     "jbd2/",      "kswapd",     "kcompactd",
                                           "kthreadd", "khugepaged", "rcu_",       "rcuc/"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

struct known_task *task_table_note(struct task_table *table, uint32_t pid, uint32_t tid,
                                   const char *name)
{
    struct known_task *task = map_get_pointer(&table->by_tid, tid);
    if (UNLIKELY(!task)) {
        task = arena_alloc(&table->tasks, sizeof(*task));
        task->tid = tid;
        map_set_pointer(&table->by_tid, tid, task);
    }
    if (UNLIKELY(pid != task->pid) && tid_is_thread(pid)) {
        task->pid = pid;
        task->introduced = false;
    }
    if (name && *name && UNLIKELY(strncmp(name, task->name, sizeof(task->name) - 1) != 0)) {
        const size_t length = strnlen(name, sizeof(task->name) - 1);
        memcpy(task->name, name, length);
        task->name[length] = '\0';
        task->is_kernel_thread = is_kernel_name(name);
        task->is_perf_workload = strcmp(name, "perf-exec") == 0;
        task->introduced = false;
    }
    return task;
}

static bool is_tracer(const struct task_table *table, const struct known_task *task)
{
    return table->tracer_pid && table->tracer_pid == (task->pid ? task->pid : task->tid);
}

static struct event introduction(const struct task_table *table, struct known_task *task)
{
    task->introduced = true;
    const uint32_t flags = TASK_TARGET | (is_tracer(table, task) ? TASK_TRACER : 0U) |
                           (task->is_kernel_thread ? TASK_KERNEL_THREAD : 0U);
    return (struct event){.kind = EVENT_TASK,
                          .tid = task->tid,
                          .cpu = CPU_UNKNOWN,
                          .text = task->name,
                          .task = {.pid = task->pid, .flags = (uint8_t)flags}};
}

struct known_task *task_table_use_slowly(struct task_table *table, uint32_t pid, uint32_t tid,
                                         const char *name)
{
    struct known_task *task = task_table_note(table, pid, tid, tid ? name : NULL);
    if (UNLIKELY(!task->introduced) && tid_is_thread(tid)) {
        const struct event event = introduction(table, task);
        task_table_emit(table, &event);
    }
    return task;
}

void task_table_add_local_name(struct task_table *table, const char *name)
{
    map_set(&table->local_names, hash_bytes(name, strlen(name)), true);
}

bool task_table_may_be_local(const struct task_table *table, const char *name)
{
    return !name || !table->local_names.count ||
           map_get(&table->local_names, hash_bytes(name, strlen(name)));
}

void task_table_fork(struct task_table *table, uint64_t time_ns, uint32_t pid, uint32_t tid,
                     uint32_t parent_tid, const char *name)
{
    const struct known_task *earlier = map_get_pointer(&table->by_tid, tid);
    if (!tid_is_thread(tid) || tid == parent_tid || (earlier && earlier->is_newborn && !pid))
        return;
    parent_tid = tid_is_thread(parent_tid) ? parent_tid : 0;
    const struct known_task *parent = task_table_use(table, 0, parent_tid, NULL);
    task_table_forget(table, tid);
    struct known_task *child = task_table_note(table, pid, tid, name ? name : parent->name);
    child->is_newborn = time_ns != 0;
    child->is_off_cpu = true;
    struct event event = introduction(table, child);
    event.kind = EVENT_FORK;
    event.time_ns = time_ns;
    event.task.parent_tid = parent_tid;
    task_table_emit(table, &event);
}

void task_table_forget(struct task_table *table, uint32_t tid)
{
    struct known_task *task = map_get_pointer(&table->by_tid, tid);
    if (task)
        *task = (struct known_task){.tid = tid};
}

void task_table_set_tracer(struct task_table *table, uint32_t pid)
{
    if (table->tracer_pid || !tid_is_thread(pid))
        return;
    table->tracer_pid = pid;
    for (size_t i = 0; i < table->by_tid.capacity; i++) {
        struct known_task *task = (struct known_task *)(uintptr_t)table->by_tid.slots[i].value;
        if (task && task->introduced && is_tracer(table, task)) {
            const struct event event = introduction(table, task);
            task_table_emit(table, &event);
        }
    }
}

void task_table_fini(struct task_table *table)
{
    map_fini(&table->by_tid);
    map_fini(&table->local_names);
    arena_fini(&table->tasks);
}

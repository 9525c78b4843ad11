#include "input/perf_data/tasks.h"

/* Switch records carry none. */
#define USUAL_PRIORITY 120

static void emit(const struct perf_tasks *tasks, struct moment at, struct event event)
{
    event.time_ns = at.time_ns;
    event.cpu = at.cpu;
    model_builder_add(tasks->table->builder, &event);
}

static void add_name(struct perf_tasks *tasks, const struct perf_record *record, struct moment at)
{
    const uint32_t pid = record->comm.pid, tid = record->comm.tid;
    if (!tid_is_thread(tid))
        return;
    task_table_add_local_name(tasks->table, record->comm.name);
    struct known_task *task = task_table_note(tasks->table, pid, tid, NULL);
    if (record->comm.exec || task->introduced) {
        task_table_use(tasks->table, pid, tid, NULL);
        emit(tasks, at,
             (struct event){.kind = record->comm.exec ? EVENT_EXEC : EVENT_RENAME,
                            .tid = tid,
                            .text = record->comm.name});
        task->has_execed |= record->comm.exec;
        map_set(&tasks->exiting, tid, 0);
    }
    task_table_note(tasks->table, pid, tid, record->comm.name);
}

static void add_fork(struct perf_tasks *tasks, const struct perf_record *record, struct moment at)
{
    const uint32_t pid = record->task.pid, tid = record->task.tid;
    map_set(&tasks->exiting, tid, 0);
    if (record->misc & PERF_RECORD_MISC_FORK_EXEC || (!at.time_ns && !record->task.time_ns)) {
        task_table_note(tasks->table, pid, tid, NULL);
        return;
    }
    task_table_note(tasks->table, record->task.parent_pid, record->task.parent_tid, NULL);
    task_table_fork(tasks->table, at.time_ns, pid, tid, record->task.parent_tid, NULL);
}

static void add_exit(struct perf_tasks *tasks, const struct perf_record *record, struct moment at)
{
    const uint32_t tid = record->task.tid;
    if (!at.time_ns || !tid_is_thread(tid))
        return;
    task_table_use(tasks->table, record->task.pid, tid, NULL);
    emit(tasks, at, (struct event){.kind = EVENT_EXIT, .tid = tid});
    map_set(&tasks->exiting, tid, 1);
}

static void switch_in(struct perf_tasks *tasks, const struct perf_record *record, struct moment at)
{
    const uint32_t tid = record->origin.tid;
    if (tid == TID_UNKNOWN || map_get(&tasks->holders, at.cpu) == (uint64_t)tid + 1)
        return;
    task_table_use(tasks->table, record->origin.pid, tid, NULL)->is_newborn = false;
    emit(tasks, at, (struct event){.kind = EVENT_SWITCH_IN, .tid = tid});
    if (record->type == PERF_RECORD_SWITCH_CPU_WIDE)
        map_set(&tasks->holders, at.cpu, (uint64_t)tid + 1);
}

/* A CPU's record names the next task too, so its turns follow each other without a hole. */
static void switch_out(struct perf_tasks *tasks, const struct perf_record *record, struct moment at)
{
    uint32_t tid = record->origin.tid;
    const bool preempted = record->context_switch.preempted;
    const bool is_last = !preempted && tid == TID_UNKNOWN;
    if (tid == TID_UNKNOWN)
        tid = (uint32_t)sub_or_zero(map_get(&tasks->holders, at.cpu), 1);
    const enum thread_state state = preempted ? THREAD_RUNNABLE
                                    : is_last ? THREAD_DEAD
                                              : THREAD_SLEEPING;
    task_table_use(tasks->table, record->origin.pid, tid, NULL);
    struct event event = {
        .kind = EVENT_SWITCH_OUT, .tid = tid, .sched_switch.state = (uint8_t)state};
    const uint32_t next_tid = record->context_switch.other_tid;
    map_set(&tasks->holders, at.cpu, 0);
    if (record->type == PERF_RECORD_SWITCH_CPU_WIDE && next_tid != TID_UNKNOWN) {
        task_table_use(tasks->table, record->context_switch.other_pid, next_tid, NULL)->is_newborn =
            false;
        map_set(&tasks->holders, at.cpu, (uint64_t)next_tid + 1);
        event.kind = EVENT_SWITCH;
        event.sched_switch.next_tid = next_tid;
        event.sched_switch.priority = event.sched_switch.next_priority = USUAL_PRIORITY;
    }
    emit(tasks, at, event);
    if (is_last) {
        map_set(&tasks->exiting, tid, 0);
        task_table_forget(tasks->table, tid);
    }
}

/* Recorded for some threads only, the tracepoint misses their arrivals from other tasks. */
static void add_switch(struct perf_tasks *tasks, const struct perf_record *record, struct moment at)
{
    const bool is_out = record->context_switch.out;
    if (!at.time_ns ||
        (tasks->has_switch_tracepoint && (is_out || record->type == PERF_RECORD_SWITCH_CPU_WIDE)))
        return;
    if (is_out)
        switch_out(tasks, record, at);
    else
        switch_in(tasks, record, at);
}

void perf_tasks_add(struct perf_tasks *tasks, const struct perf_record *record, struct moment at)
{
    switch (record->type) {
    case PERF_RECORD_COMM:
        add_name(tasks, record, at);
        break;
    case PERF_RECORD_FORK:
        add_fork(tasks, record, at);
        break;
    case PERF_RECORD_EXIT:
        add_exit(tasks, record, at);
        break;
    case PERF_RECORD_ITRACE_START:
        task_table_use(tasks->table, record->task.pid, record->task.tid, NULL);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        add_switch(tasks, record, at);
        break;
    default:
        break;
    }
}

void perf_tasks_lose(struct perf_tasks *tasks, uint16_t cpu)
{
    map_set(&tasks->holders, cpu, 0);
}

/* An exiting thread can still sleep, so only the end of the file tells which switch was its last.
 */
void perf_tasks_end_exited(const struct perf_tasks *tasks, struct model *model)
{
    vec_foreach(thread, &model->threads) {
        if (tasks->has_switch_tracepoint || thread->died ||
            !map_get(&tasks->exiting, thread->tid) || thread->intervals.count < 2 ||
            !state_is_blocked(vec_last(&thread->intervals)->state))
            continue;
        thread->died = true;
        thread->end_ns = thread->intervals.items[--thread->intervals.count].start_ns;
        vec_foreach(call, &thread->syscalls)
            call->end_ns = min_u64(call->end_ns, max_u64(call->start_ns, thread->end_ns));
    }
}

void perf_tasks_fini(struct perf_tasks *tasks)
{
    map_fini(&tasks->holders);
    map_fini(&tasks->exiting);
}

#include "perf/task_events.h"

#include "base/alloc.h"

/* Switch records carry no priority, so this is that of nice 0. */
#define ASSUMED_PRIORITY 120

static void emit(const struct task_events *events, struct moment at, struct event event)
{
    event.time_ns = at.time_ns;
    event.cpu = at.cpu;
    events->sink.add(events->sink.context, &event);
}

static void free_threads(struct map *threads)
{
    if (threads)
        map_fini(threads);
    free(threads);
}

void task_events_forget_process(struct task_events *events, uint32_t pid)
{
    free_threads(map_get_pointer(&events->threads_by_pid, pid));
    map_set(&events->threads_by_pid, pid, 0);
}

void task_events_note_thread(struct task_events *events, uint32_t pid, uint32_t tid)
{
    struct map *threads = map_get_pointer(&events->threads_by_pid, pid);
    if (!threads) {
        threads = xcalloc(1, sizeof(*threads));
        map_set_pointer(&events->threads_by_pid, pid, threads);
    }
    map_set(threads, tid, true);
}

bool task_events_has_threads(const struct task_events *events, uint32_t pid)
{
    return map_get(&events->threads_by_pid, pid);
}

/* All other threads have ended by the time of an exec, and the caller has taken the pid. */
static uint32_t exec_caller(const struct task_events *events, uint32_t pid)
{
    const struct map *threads = map_get_pointer(&events->threads_by_pid, pid);
    for (size_t i = 0; threads && threads->count == 1 && i < threads->capacity; i++)
        if (threads->slots[i].value)
            return (uint32_t)threads->slots[i].key;
    return pid;
}

static void add_comm(struct task_events *events, const struct perf_record *record, struct moment at)
{
    const uint32_t pid = record->comm.pid, tid = record->comm.tid;
    struct event event = {.kind = EVENT_RENAME, .tid = tid, .text = record->comm.name};
    if (record->comm.exec) {
        event.kind = EVENT_EXEC;
        event.exec.old_tid = tid == pid ? exec_caller(events, pid) : tid;
        task_events_forget_process(events, pid);
    }
    task_events_note_thread(events, pid, tid);
    emit(events, at, event);
}

static void add_fork(struct task_events *events, const struct perf_record *record, struct moment at)
{
    const uint32_t pid = record->task.pid, tid = record->task.tid;
    if (pid == tid)
        task_events_forget_process(events, pid);
    task_events_note_thread(events, pid, tid);
    emit(events, at,
         (struct event){
             .kind = EVENT_FORK,
             .tid = tid,
             .task = {.pid = pid, .parent_tid = record->task.parent_tid, .flags = TASK_TARGET}});
}

static void add_exit(struct task_events *events, const struct perf_record *record, struct moment at)
{
    const uint32_t pid = record->task.pid, tid = record->task.tid;
    struct map *threads = map_get_pointer(&events->threads_by_pid, pid);
    if (threads)
        map_set(threads, tid, 0);
    if (threads && !threads->count)
        task_events_forget_process(events, pid);
    if (!at.time_ns)
        return;
    emit(events, at, (struct event){.kind = EVENT_EXIT, .tid = tid});
    /* A task's own perf events end here, so its last switch is never reported. */
    if (events->is_per_task)
        emit(events, at,
             (struct event){
                 .kind = EVENT_SWITCH_OUT, .tid = tid, .sched_switch.state = THREAD_DEAD});
}

static struct event switch_event(const struct perf_record *record)
{
    struct event event = {.kind = EVENT_SWITCH_IN, .tid = record->origin.tid};
    if (record->context_switch.out) {
        event.kind = EVENT_SWITCH_OUT;
        event.sched_switch.state =
            record->context_switch.preempted ? THREAD_RUNNABLE : THREAD_SLEEPING;
    }
    return event;
}

/*
 * A CPU writes two records for each switch. The first names both tasks, so it alone makes the
 * event, and the CPU's sched slices follow each other without a hole.
 */
static void add_cpu_switch(struct task_events *events, const struct perf_record *record,
                           struct moment at)
{
    struct event event = switch_event(record);
    const uint64_t running = map_get(&events->running_by_cpu, at.cpu);
    const uint32_t next_tid =
        record->context_switch.out ? record->context_switch.other_tid : event.tid;
    if (!record->context_switch.out) {
        if (next_tid == TID_UNKNOWN || running == (uint64_t)next_tid + 1)
            return;
    } else {
        if (event.tid == TID_UNKNOWN) { /* it has been reaped */
            event.tid = (uint32_t)sub_or_zero(running, 1);
            if (!record->context_switch.preempted)
                event.sched_switch.state = THREAD_DEAD;
        }
        if (next_tid != TID_UNKNOWN) {
            event.kind = EVENT_SWITCH;
            event.sched_switch.next_tid = next_tid;
            event.sched_switch.priority = event.sched_switch.next_priority = ASSUMED_PRIORITY;
        }
    }
    map_set(&events->running_by_cpu, at.cpu, next_tid == TID_UNKNOWN ? 0 : (uint64_t)next_tid + 1);
    emit(events, at, event);
}

void task_events_add(struct task_events *events, const struct perf_record *record, struct moment at)
{
    if (record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
        add_cpu_switch(events, record, at);
    } else if (record->type == PERF_RECORD_SWITCH && tid_is_thread(record->origin.tid)) {
        events->is_per_task = true;
        emit(events, at, switch_event(record));
    } else if (record->type == PERF_RECORD_COMM && tid_is_thread(record->comm.tid)) {
        add_comm(events, record, at);
    } else if (record->type == PERF_RECORD_FORK && tid_is_thread(record->task.tid)) {
        add_fork(events, record, at);
    } else if (record->type == PERF_RECORD_EXIT && tid_is_thread(record->task.tid)) {
        add_exit(events, record, at);
    }
}

void task_events_lose(struct task_events *events, uint16_t cpu)
{
    map_set(&events->running_by_cpu, cpu, 0);
}

void task_events_fini(struct task_events *events)
{
    for (size_t i = 0; i < events->threads_by_pid.capacity; i++)
        free_threads((struct map *)(uintptr_t)events->threads_by_pid.slots[i].value);
    map_fini(&events->threads_by_pid);
    map_fini(&events->running_by_cpu);
}

#include "record/perf/sideband_tasks.h"

#include "base/map.h"
#include "record/perf/proc.h"

/* A thread that is ready to run and has not switched for this long is taken to be running. */
#define SWITCH_PATIENCE_NS (500 * NS_PER_MS)
/* The exec of a set-id file is reported as an exit and, within this time, the exec. */
#define EXEC_PATIENCE_NS (100 * NS_PER_MS)

struct process {
    struct map threads; /* the set of live tids */
    uint64_t exit_ns;   /* of the latest thread to end */
    bool awaits_exec;   /* launched, and its events are not enabled yet */
};

/* /proc does not tell running from runnable, but the thread's first switch does. */
struct ready_thread {
    uint32_t pid;
    uint32_t tid;
    struct thread_status status;
    uint64_t found_ns;
    uint64_t first_switch_ns;
};

struct sideband_tasks {
    const struct source_context *context;
    bool with_threads;
    struct map processes; /* pid -> struct process * */
    struct id_list ended; /* pids with no threads left, of which the code tracker has not heard */
    VEC(struct ready_thread) ready;
    struct map ready_by_tid; /* -> index + 1, until its state is written */
};

static struct process *find_process(const struct sideband_tasks *tasks, uint32_t pid)
{
    return map_get_pointer(&tasks->processes, pid);
}

static struct process *add_process(struct sideband_tasks *tasks, uint32_t pid)
{
    struct process *process = find_process(tasks, pid);
    if (!process) {
        process = xcalloc(1, sizeof(*process));
        map_set_pointer(&tasks->processes, pid, process);
    }
    return process;
}

static void free_process(struct process *process)
{
    if (process)
        map_fini(&process->threads);
    free(process);
}

static void end_process(struct sideband_tasks *tasks, uint32_t pid, uint64_t time_ns)
{
    code_tracker_exit(tasks->context->code, pid, time_ns);
    free_process(find_process(tasks, pid));
    map_set(&tasks->processes, pid, 0);
}

struct sideband_tasks *sideband_tasks_new(const struct source_context *context, bool with_threads)
{
    struct sideband_tasks *tasks = xcalloc(1, sizeof(*tasks));
    tasks->context = context;
    tasks->with_threads = with_threads;
    return tasks;
}

void sideband_tasks_free(struct sideband_tasks *tasks)
{
    if (!tasks)
        return;
    for (size_t i = 0; i < tasks->processes.capacity; i++)
        free_process((struct process *)(uintptr_t)tasks->processes.slots[i].value);
    map_fini(&tasks->processes);
    vec_fini(&tasks->ended);
    vec_fini(&tasks->ready);
    map_fini(&tasks->ready_by_tid);
    free(tasks);
}

static void write_event(const struct sideband_tasks *tasks, const struct event *event)
{
    if (tasks->with_threads)
        capture_add_event(tasks->context->capture, event);
}

static struct event event_at(const struct perf_record *record, enum event_kind kind, uint32_t tid)
{
    return (struct event){.time_ns = record->origin.time_ns,
                          .tid = tid,
                          .cpu = (uint16_t)record->origin.cpu,
                          .kind = (uint8_t)kind};
}

static void write_task(const struct sideband_tasks *tasks, const struct ready_thread *thread,
                       enum thread_state state)
{
    write_event(tasks,
                &(struct event){
                    .time_ns = thread->found_ns,
                    .tid = thread->tid,
                    .cpu = thread->status.cpu,
                    .kind = EVENT_TASK,
                    .text = thread->status.name,
                    .task = {.pid = thread->pid, .flags = TASK_TARGET, .state = (uint8_t)state},
                });
}

/* False if the thread is dead. */
static bool describe_thread(struct sideband_tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct ready_thread thread = {
        .pid = pid, .tid = tid, .found_ns = clock_now_ns(), .first_switch_ns = UINT64_MAX};
    if (!proc_thread_status(pid, tid, &thread.status) || thread.status.state == THREAD_DEAD)
        return false;
    const bool launched = tasks->context->target->launched;
    const bool ready = thread.status.state == THREAD_RUNNABLE;
    write_task(tasks, &thread, launched || ready ? THREAD_UNKNOWN : thread.status.state);
    if (ready && !launched) {
        thread.status.state = THREAD_RUNNING;
        *vec_add(&tasks->ready) = thread;
        map_set(&tasks->ready_by_tid, tid, tasks->ready.count);
    }
    return true;
}

void sideband_tasks_attach(struct sideband_tasks *tasks)
{
    const struct source_context *context = tasks->context;
    if (context->target->launched)
        code_tracker_follow_children(context->code);
    for (size_t i = 0; i < context->target->pids.count; i++) {
        const uint32_t pid = context->target->pids.items[i];
        struct process *process = add_process(tasks, pid);
        process->awaits_exec = context->target->launched;
        struct id_list tids = {0};
        proc_list_threads(pid, &tids);
        vec_foreach(tid, &tids)
            if (!tasks->with_threads || describe_thread(tasks, pid, *tid))
                map_set(&process->threads, *tid, true);
        vec_fini(&tids);
        if (process->awaits_exec)
            code_tracker_follow_from_exec(context->code, pid);
        else
            code_tracker_follow(context->code, pid);
    }
}

static void on_mapping(const struct sideband_tasks *tasks, const struct perf_record *record)
{
    const struct perf_mapping *from = &record->mapping;
    struct code_mapping mapping = {
        .time_ns = record->origin.time_ns,
        .pid = from->pid,
        .address = from->address,
        .size_bytes = from->size_bytes,
        .offset = from->offset,
        .path = from->path,
        .inode = from->inode,
        .device_major = from->device_major,
        .device_minor = from->device_minor,
    };
    struct cursor id = from->build_id;
    mapping.build_id.size_bytes = (uint8_t)min_u64(cursor_left(&id), BUILD_ID_MAX_BYTES);
    if (mapping.build_id.size_bytes)
        cursor_copy(&id, mapping.build_id.bytes, mapping.build_id.size_bytes);
    if (from->executable)
        code_tracker_map(tasks->context->code, &mapping);
}

static void on_fork(struct sideband_tasks *tasks, const struct perf_record *record)
{
    const uint32_t pid = record->task.pid;
    const uint64_t time_ns = record->origin.time_ns;
    if (pid == record->task.tid) {
        const struct process *namesake = find_process(tasks, pid);
        if (namesake)
            end_process(tasks, pid, time_ns);
        code_tracker_fork(tasks->context->code, record->task.parent_pid, pid, time_ns);
        if (tasks->context->target->launched &&
            (tasks->with_threads || find_process(tasks, record->task.parent_pid)))
            add_process(tasks, pid);
    }
    struct process *process = find_process(tasks, pid);
    if (!process)
        return;
    map_set(&process->threads, record->task.tid, true);
    struct event event = event_at(record, EVENT_FORK, record->task.tid);
    event.task.pid = pid;
    event.task.parent_tid = record->task.parent_tid;
    event.task.flags = TASK_TARGET;
    write_event(tasks, &event);
}

/* All other threads have ended by the time of an exec, and the caller has taken the pid. */
static uint32_t exec_caller(const struct process *process, uint32_t pid)
{
    if (process->threads.count == 1)
        for (size_t i = 0; i < process->threads.capacity; i++)
            if (process->threads.slots[i].value)
                return (uint32_t)process->threads.slots[i].key;
    return pid;
}

static void on_comm(struct sideband_tasks *tasks, const struct perf_record *record)
{
    const uint32_t pid = record->comm.pid;
    if (record->comm.exec)
        code_tracker_exec(tasks->context->code, pid, record->origin.time_ns);
    struct process *process = find_process(tasks, pid);
    if (!process)
        return;
    struct event event = event_at(record, EVENT_RENAME, record->comm.tid);
    event.text = record->comm.name;
    if (record->comm.exec) {
        if (process->awaits_exec) {
            /* It came onto the CPU before its events were enabled. */
            const struct event running = event_at(record, EVENT_SWITCH_IN, pid);
            write_event(tasks, &running);
            process->awaits_exec = false;
        }
        event.kind = EVENT_EXEC;
        event.exec.old_tid = exec_caller(process, pid);
        map_clear(&process->threads);
        map_set(&process->threads, pid, true);
    }
    write_event(tasks, &event);
}

static void on_exit_of_thread(struct sideband_tasks *tasks, const struct perf_record *record)
{
    struct process *process = find_process(tasks, record->task.pid);
    if (!process)
        return;
    struct event event = event_at(record, EVENT_EXIT, record->task.tid);
    write_event(tasks, &event);
    /* Its events end here, so its last switch is never reported. */
    event.kind = EVENT_SWITCH_OUT;
    event.sched_switch.state = THREAD_DEAD;
    write_event(tasks, &event);

    map_set(&process->threads, record->task.tid, 0);
    process->exit_ns = record->origin.time_ns;
    if (!process->threads.count)
        *vec_add(&tasks->ended) = record->task.pid;
}

void sideband_tasks_update(struct sideband_tasks *tasks, const struct perf_record *record)
{
    /* Tasks outside our PID namespace all have the id 0. */
    if (record->type == PERF_RECORD_MMAP2 && record->mapping.pid)
        on_mapping(tasks, record);
    else if (record->type == PERF_RECORD_COMM && record->comm.pid)
        on_comm(tasks, record);
    else if (record->type == PERF_RECORD_FORK && record->task.pid)
        on_fork(tasks, record);
    else if (record->type == PERF_RECORD_EXIT)
        on_exit_of_thread(tasks, record);
}

void sideband_tasks_switch(struct sideband_tasks *tasks, const struct perf_record *record)
{
    const struct perf_origin *origin = &record->origin;
    /* Where events cannot be limited to threads, child processes inherit them too. */
    if (!origin->tid || (!tasks->context->target->launched && !find_process(tasks, origin->pid)))
        return;
    const bool out = record->context_switch.out;
    struct event event = event_at(record, out ? EVENT_SWITCH_OUT : EVENT_SWITCH_IN, origin->tid);
    if (out)
        event.sched_switch.state =
            record->context_switch.preempted ? THREAD_RUNNABLE : THREAD_SLEEPING;
    write_event(tasks, &event);

    const uint64_t position = map_get(&tasks->ready_by_tid, origin->tid);
    if (!position)
        return;
    struct ready_thread *thread = &tasks->ready.items[position - 1];
    if (origin->time_ns >= thread->found_ns && origin->time_ns < thread->first_switch_ns) {
        thread->first_switch_ns = origin->time_ns;
        thread->status.state = out ? THREAD_RUNNING : THREAD_RUNNABLE;
        thread->status.cpu = event.cpu;
    }
}

static void settle_ready_threads(struct sideband_tasks *tasks, uint64_t time_ns)
{
    vec_foreach(thread, &tasks->ready) {
        const uint64_t known_ns =
            min_u64(thread->first_switch_ns, thread->found_ns + SWITCH_PATIENCE_NS);
        if (known_ns <= time_ns && map_get(&tasks->ready_by_tid, thread->tid)) {
            write_task(tasks, thread, thread->status.state);
            map_set(&tasks->ready_by_tid, thread->tid, 0);
        }
    }
    if (!tasks->ready_by_tid.count)
        tasks->ready.count = 0;
}

static void settle_ended_processes(struct sideband_tasks *tasks, uint64_t time_ns)
{
    size_t kept = 0;
    vec_foreach(pid, &tasks->ended) {
        const struct process *process = find_process(tasks, *pid);
        if (!process || process->threads.count)
            continue;
        if (process->exit_ns + EXEC_PATIENCE_NS <= time_ns)
            end_process(tasks, *pid, process->exit_ns);
        else
            tasks->ended.items[kept++] = *pid;
    }
    tasks->ended.count = kept;
}

void sideband_tasks_settle(struct sideband_tasks *tasks, uint64_t time_ns)
{
    settle_ready_threads(tasks, time_ns);
    settle_ended_processes(tasks, time_ns);
}

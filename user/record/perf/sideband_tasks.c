#include "record/perf/sideband_tasks.h"

#include "base/map.h"
#include "perf/task_events.h"
#include "record/perf/proc.h"
#include "record/source/time_slice.h"

/* A thread that is ready to run and has not switched for this long is taken to be running. */
#define SWITCH_PATIENCE_NS (500 * NS_PER_MS)
/* The exec of a set-id file is reported as an exit and, within this time, the exec. */
#define EXEC_PATIENCE_NS (100 * NS_PER_MS)
#define REMEMBERED_EXITS 4096

struct followed_process {
    uint64_t exit_ns;   /* of the latest thread to end */
    bool awaits_exec;   /* launched, and still running our own code */
    uint64_t launch_ns; /* of that exec */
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
    enum perf_reach reach;
    bool has_begun;          /* those that were targets from the start have been attached */
    struct time_slice slice; /* of attaching */
    struct task_events events;
    struct map processes; /* pid -> struct followed_process * */
    struct id_list ended; /* pids with no threads left, of which the code tracker has not heard */
    VEC(struct ready_thread) ready;
    struct map ready_by_tid;   /* -> index + 1, until its state is written */
    struct map exit_ns_by_tid; /* of late; a CPU's event reports switches even after that */
};

static struct followed_process *find_process(const struct sideband_tasks *tasks, uint32_t pid)
{
    return map_get_pointer(&tasks->processes, pid);
}

static struct followed_process *add_process(struct sideband_tasks *tasks, uint32_t pid)
{
    struct followed_process *process = find_process(tasks, pid);
    if (!process) {
        process = xcalloc(1, sizeof(*process));
        map_set_pointer(&tasks->processes, pid, process);
    }
    return process;
}

static void end_process(struct sideband_tasks *tasks, uint32_t pid, uint64_t time_ns)
{
    code_tracker_exit(tasks->context->code, pid, time_ns);
    free(find_process(tasks, pid));
    map_set(&tasks->processes, pid, 0);
}

static void write_event(void *context, const struct event *event)
{
    const struct sideband_tasks *tasks = context;
    if (tasks->with_threads)
        capture_add_event(tasks->context->capture, event);
}

struct sideband_tasks *sideband_tasks_new(const struct source_context *context, bool with_threads,
                                          enum perf_reach reach)
{
    struct sideband_tasks *tasks = xcalloc(1, sizeof(*tasks));
    tasks->context = context;
    tasks->with_threads = with_threads;
    tasks->reach = reach;
    if (context->target->scope != TARGET_PROCESSES)
        code_tracker_follow_children(context->code);
    tasks->events = (struct task_events){.sink = {write_event, tasks}, .is_per_task = true};
    return tasks;
}

void sideband_tasks_free(struct sideband_tasks *tasks)
{
    if (!tasks)
        return;
    for (size_t i = 0; i < tasks->processes.capacity; i++)
        free((struct followed_process *)(uintptr_t)tasks->processes.slots[i].value);
    map_fini(&tasks->processes);
    task_events_fini(&tasks->events);
    vec_fini(&tasks->ended);
    vec_fini(&tasks->ready);
    map_fini(&tasks->ready_by_tid);
    map_fini(&tasks->exit_ns_by_tid);
    free(tasks);
}

static struct moment moment_of(const struct perf_record *record)
{
    return (struct moment){record->origin.time_ns, (uint16_t)record->origin.cpu};
}

static void write_task(struct sideband_tasks *tasks, const struct ready_thread *thread,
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

static void write_absence(struct sideband_tasks *tasks, uint32_t pid)
{
    struct id_list tids = {0};
    if (tasks->with_threads)
        proc_list_threads(pid, &tids);
    vec_foreach(tid, &tids)
        write_event(tasks, &(struct event){.time_ns = clock_now_ns(),
                                           .tid = *tid,
                                           .cpu = CPU_UNKNOWN,
                                           .kind = EVENT_TASK,
                                           .task = {.pid = pid, .flags = TASK_OUTSIDE}});
    vec_fini(&tids);
}

/* False if the thread is dead. */
static bool describe_thread(struct sideband_tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct ready_thread thread = {
        .pid = pid, .tid = tid, .found_ns = clock_now_ns(), .first_switch_ns = UINT64_MAX};
    if (!proc_thread_status(pid, tid, &thread.status) || thread.status.state == THREAD_DEAD)
        return false;
    const bool launched = find_process(tasks, pid)->awaits_exec;
    const bool ready = thread.status.state == THREAD_RUNNABLE;
    write_task(tasks, &thread, launched || ready ? THREAD_UNKNOWN : thread.status.state);
    if (ready && !launched) {
        thread.status.state = THREAD_RUNNING;
        *vec_add(&tasks->ready) = thread;
        map_set(&tasks->ready_by_tid, tid, tasks->ready.count);
    }
    return true;
}

void sideband_tasks_attach(struct sideband_tasks *tasks, uint32_t pid)
{
    const struct source_context *context = tasks->context;
    if (tasks->has_begun && context->target->scope == TARGET_CGROUP)
        write_absence(tasks, pid);
    struct followed_process *process = add_process(tasks, pid);
    process->awaits_exec = context->target->launched && !context->target->is_released;
    struct id_list tids = {0};
    proc_list_threads(pid, &tids);
    vec_foreach(tid, &tids) {
        if (!tasks->with_threads || describe_thread(tasks, pid, *tid))
            task_events_note_thread(&tasks->events, pid, *tid);
        time_slice_check(&tasks->slice);
    }
    vec_fini(&tids);
    if (!task_events_has_threads(&tasks->events, pid))
        *vec_add(&tasks->ended) = pid;
    if (process->awaits_exec)
        code_tracker_follow_from_exec(context->code, pid);
    else if (context->target->scope == TARGET_MACHINE) /* most of them will never run */
        code_tracker_follow_lazily(context->code, pid);
    else
        code_tracker_follow(context->code, pid);
}

void sideband_tasks_detach(struct sideband_tasks *tasks, uint32_t pid)
{
    write_absence(tasks, pid);
    code_tracker_unfollow(tasks->context->code, pid, clock_now_ns());
    task_events_forget_process(&tasks->events, pid);
    free(find_process(tasks, pid));
    map_set(&tasks->processes, pid, 0);
}

void sideband_tasks_list(const struct sideband_tasks *tasks, struct id_list *pids)
{
    for (size_t i = 0; i < tasks->processes.capacity; i++)
        if (tasks->processes.slots[i].value)
            *vec_add(pids) = (uint32_t)tasks->processes.slots[i].key;
}

/* Inherited events reach exactly a tree of processes, even where a fork's record was lost. */
static bool hears_only_targets(const struct sideband_tasks *tasks)
{
    return tasks->reach == REACH_THREADS && tasks->context->target->scope == TARGET_TREES;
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
    map_set(&tasks->exit_ns_by_tid, record->task.tid, 0);
    if (pid == record->task.tid) {
        const struct followed_process *earlier = find_process(tasks, pid);
        if (earlier)
            end_process(tasks, pid, time_ns);
        code_tracker_fork(tasks->context->code, record->task.parent_pid, pid, time_ns);
        if (hears_only_targets(tasks) || (tasks->context->target->scope != TARGET_PROCESSES &&
                                          find_process(tasks, record->task.parent_pid)))
            add_process(tasks, pid);
    }
    if (find_process(tasks, pid))
        task_events_add(&tasks->events, record, moment_of(record));
}

static void on_comm(struct sideband_tasks *tasks, const struct perf_record *record)
{
    const uint32_t pid = record->comm.pid;
    if (record->comm.exec) {
        code_tracker_exec(tasks->context->code, pid, record->origin.time_ns);
        map_set(&tasks->exit_ns_by_tid, pid, 0);
    }
    struct followed_process *process = find_process(tasks, pid);
    if (!process)
        return;
    const struct moment at = moment_of(record);
    if (record->comm.exec && process->awaits_exec) {
        /* It came onto the CPU before its events were enabled. */
        write_event(tasks,
                    &(struct event){
                        .kind = EVENT_SWITCH_IN, .time_ns = at.time_ns, .tid = pid, .cpu = at.cpu});
        process->awaits_exec = false;
        process->launch_ns = at.time_ns;
    }
    task_events_add(&tasks->events, record, at);
}

static void on_exit_of_thread(struct sideband_tasks *tasks, const struct perf_record *record)
{
    struct followed_process *process = find_process(tasks, record->task.pid);
    if (!process)
        return;
    task_events_add(&tasks->events, record, moment_of(record));
    process->exit_ns = record->origin.time_ns;
    if (tasks->with_threads && tasks->reach != REACH_THREADS)
        map_set(&tasks->exit_ns_by_tid, record->task.tid, process->exit_ns);
    if (!task_events_has_threads(&tasks->events, record->task.pid))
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
    else if (record->type == PERF_RECORD_SWITCH)
        sideband_tasks_switch(tasks, record);
}

/* Whether an event on the thread itself would have been there to report it. */
static bool is_in_lifetime(const struct sideband_tasks *tasks, const struct perf_origin *origin)
{
    const struct followed_process *process = find_process(tasks, origin->pid);
    const uint64_t exit_ns = map_get(&tasks->exit_ns_by_tid, origin->tid);
    return !process->awaits_exec && origin->time_ns >= process->launch_ns &&
           (!exit_ns || origin->time_ns < exit_ns);
}

bool sideband_tasks_switch(struct sideband_tasks *tasks, const struct perf_record *record)
{
    const struct perf_origin *origin = &record->origin;
    if (!tid_is_thread(origin->tid))
        return true;
    if (!hears_only_targets(tasks) && !find_process(tasks, origin->pid))
        return tasks->context->target->scope == TARGET_PROCESSES;
    if (tasks->reach != REACH_THREADS && !is_in_lifetime(tasks, origin))
        return true;
    task_events_add(&tasks->events, record, moment_of(record));

    const uint64_t position = map_get(&tasks->ready_by_tid, origin->tid);
    if (!position)
        return true;
    struct ready_thread *thread = &tasks->ready.items[position - 1];
    if (origin->time_ns >= thread->found_ns && origin->time_ns < thread->first_switch_ns) {
        thread->first_switch_ns = origin->time_ns;
        thread->status.state = record->context_switch.out ? THREAD_RUNNING : THREAD_RUNNABLE;
        thread->status.cpu = (uint16_t)origin->cpu;
    }
    return true;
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
        const struct followed_process *process = find_process(tasks, *pid);
        if (!process || task_events_has_threads(&tasks->events, *pid))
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
    tasks->has_begun = true;
    settle_ready_threads(tasks, time_ns);
    settle_ended_processes(tasks, time_ns);
    if (tasks->exit_ns_by_tid.count > REMEMBERED_EXITS)
        map_fini(&tasks->exit_ns_by_tid);
}

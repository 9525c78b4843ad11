/* Keeps time, hands each event to the part that knows it, and freezes the result. */
#include "model/build_state.h"

struct event_handler {
    void (*handle)(struct model_builder *builder, const struct event *event);
    bool is_kernel_event;
    bool is_switch;
};

/* About how much an event adds to the model. */
static const uint8_t event_bytes[EVENT_KINDS] = {
    [EVENT_SYSCALL_ENTER] = sizeof(struct syscall),
    [EVENT_SWITCH] = 2 * sizeof(struct interval) + sizeof(struct sched_slice),
    [EVENT_WAKEUP] = sizeof(struct interval),
    [EVENT_MIGRATE] = sizeof(struct interval),
    [EVENT_SWITCH_OUT] = sizeof(struct interval) + sizeof(struct sched_slice),
    [EVENT_SWITCH_IN] = sizeof(struct interval) + sizeof(struct sched_slice),
    [EVENT_PROBE] = sizeof(struct probe_span) / 2,
    /* The spans of a thread's samples are planned all at once, which takes more than they do. */
    [EVENT_SAMPLE] = 4 * sizeof(struct sample),
    [EVENT_THROTTLE] = sizeof(struct throttle),
    [EVENT_FILE] = sizeof(struct note),
    [EVENT_FAULTS] = sizeof(struct fault_burst),
    [EVENT_INTERRUPTS] = sizeof(struct interrupt_burst),
    [EVENT_STEAL] = sizeof(struct steal),
    [EVENT_DISK_REQUEST] = sizeof(struct disk_request),
    [EVENT_TITLE] = sizeof(struct note),
    [EVENT_LIMIT] = sizeof(struct limit_hold),
    [EVENT_WORK] = sizeof(struct note),
    [EVENT_TRANSFER] = sizeof(struct transfer) + sizeof(struct request) / 2,
    [EVENT_REQUEST] = sizeof(struct request),
};

static const struct event_handler handlers[EVENT_KINDS] = {
    [EVENT_SYSCALL_ENTER] = {syscalls_enter, .is_kernel_event = true},
    [EVENT_SYSCALL_EXIT] = {syscalls_exit, .is_kernel_event = true},
    [EVENT_SYSCALL_WAIT] = {syscalls_wait, .is_kernel_event = true},
    [EVENT_SWITCH] = {scheduling_switch, .is_kernel_event = true, .is_switch = true},
    [EVENT_WAKING] = {scheduling_waking, .is_kernel_event = true},
    [EVENT_WAKEUP] = {scheduling_wakeup, .is_kernel_event = true},
    [EVENT_MIGRATE] = {scheduling_migrate, .is_kernel_event = true},
    [EVENT_TASK] = {.handle = identity_task},
    [EVENT_FORK] = {identity_fork, .is_kernel_event = true},
    [EVENT_EXEC] = {identity_exec, .is_kernel_event = true},
    [EVENT_EXIT] = {identity_exit, .is_kernel_event = true},
    [EVENT_RENAME] = {identity_rename, .is_kernel_event = true},
    [EVENT_LOST] = {.handle = losses_add},
    [EVENT_SWITCH_OUT] = {scheduling_switch_out, .is_kernel_event = true, .is_switch = true},
    [EVENT_SWITCH_IN] = {scheduling_switch_in, .is_kernel_event = true},
    [EVENT_MAP] = {.handle = mappings_add},
    [EVENT_PROBE] = {.handle = probes_add},
    [EVENT_SAMPLE] = {.handle = samples_add},
    [EVENT_THROTTLE] = {.handle = evidence_throttle},
    [EVENT_AFFINITY] = {.handle = evidence_affinity},
    [EVENT_FILE] = {.handle = evidence_file},
    [EVENT_FAULTS] = {.handle = evidence_faults},
    [EVENT_INTERRUPTS] = {.handle = evidence_interrupts},
    [EVENT_STEAL] = {.handle = evidence_steal},
    [EVENT_DISK_REQUEST] = {.handle = disks_add_request},
    [EVENT_TRIGGER] = {.handle = evidence_trigger},
    [EVENT_CGROUP] = {.handle = evidence_cgroup},
    [EVENT_PRIORITY] = {.handle = scheduling_priority},
    [EVENT_STOP] = {.handle = stops_add},
    [EVENT_THAW] = {.handle = stops_thaw},
    [EVENT_TITLE] = {.handle = titles_add},
    [EVENT_SERVICE] = {.handle = machine_service},
    [EVENT_WALL_CLOCK] = {.handle = machine_wall_clock},
    [EVENT_LIMIT] = {.handle = evidence_limit},
    [EVENT_WORK] = {.handle = evidence_work},
    [EVENT_SOCKET] = {.handle = connections_describe},
    [EVENT_TRANSFER] = {.handle = connections_transfer},
    [EVENT_RETRANSMIT] = {.handle = connections_retransmit},
    [EVENT_ACCEPT_QUEUE_FULL] = {.handle = connections_queue_full},
    [EVENT_REQUEST] = {.handle = bounded_requests_add},
};

struct model_builder *model_builder_new(uint64_t start_ns)
{
    struct model_builder *builder = xcalloc(1, sizeof(*builder));
    builder->model = xcalloc(1, sizeof(*builder->model));
    builder->model->start_ns = builder->now_ns = min_u64(start_ns, TIME_LIMIT_NS);
    builder->in_scene = true;
    model_builder_use_windows(builder, NULL);
    struct track *idle = identity_find(builder, 0);
    idle->thread.name = "swapper";
    idle->thread.is_kernel_thread = true;
    return builder;
}

/* Moves the scene, all of which stands at time 0, to a start that has just become known. */
static void start_at(struct model_builder *builder, uint64_t start_ns)
{
    builder->model->start_ns = builder->now_ns = start_ns;
    vec_foreach(item, &builder->tracks) {
        struct thread *thread = &(*item)->thread;
        (*item)->seen_ns = thread->start_ns = thread->end_ns = start_ns;
        vec_foreach(interval, &thread->intervals)
            interval->start_ns = start_ns;
        vec_foreach(call, &thread->syscalls)
            call->start_ns = call->end_ns = start_ns;
        vec_foreach(stop, &thread->stops)
            stop->time_ns = start_ns;
    }
    vec_foreach(state, &builder->cpus)
        vec_foreach(slice, &state->cpu.slices)
            slice->start_ns = start_ns;
}

static void advance(struct model_builder *builder, uint64_t time_ns)
{
    time_ns = min_u64(time_ns, TIME_LIMIT_NS);
    if (UNLIKELY(builder->in_scene) && time_ns) {
        if (!builder->model->start_ns)
            start_at(builder, time_ns);
        builder->in_scene = time_ns < builder->model->start_ns;
    }
    builder->event_ns = max_u64(builder->event_ns, time_ns);
    builder->now_ns = max_u64(builder->now_ns, time_ns);
}

/* Makes room for a CPU, or calls it unknown if no machine has it. */
static uint16_t admit_cpu(struct model_builder *builder, uint16_t cpu)
{
    if (cpu >= CPU_LIMIT)
        return CPU_UNKNOWN;
    while (builder->cpus.count <= cpu)
        *vec_add(&builder->cpus) = (struct cpu_track){0};
    return cpu;
}

void model_builder_add(struct model_builder *builder, const struct event *event)
{
    if (event->kind >= EVENT_KINDS || !handlers[event->kind].handle)
        return;
    const struct event_handler *handler = &handlers[event->kind];
    if (UNLIKELY((builder->bytes_until_step -= event_bytes[event->kind]) < 0))
        windows_step(builder);
    advance(builder, event->time_ns);
    if (!builder->in_scene) {
        builder->model->counts.kernel_events += handler->is_kernel_event;
        builder->model->counts.switches += handler->is_switch;
    }

    const bool has_target = event->kind == EVENT_WAKEUP || event->kind == EVENT_MIGRATE;
    if (LIKELY(event->cpu < builder->cpus.count &&
               (!has_target || event->wakeup.target_cpu < builder->cpus.count))) {
        handler->handle(builder, event);
        return;
    }
    struct event checked = *event;
    checked.cpu = admit_cpu(builder, event->cpu);
    if (has_target)
        checked.wakeup.target_cpu = admit_cpu(builder, event->wakeup.target_cpu);
    handler->handle(builder, &checked);
}

static void add_to_builder(void *builder, const struct event *event)
{
    model_builder_add(builder, event);
}

struct event_sink model_builder_sink(struct model_builder *builder)
{
    return (struct event_sink){add_to_builder, builder};
}

static void finish_thread(struct model_builder *builder, struct track *track)
{
    identity_process_of(builder, track);
    losses_settle(builder, track);
    facts_apply_to_track(builder, track);
    /* A thread's own perf events are closed before its last switch, which thus never shows. */
    if (track->exiting && !builder->has_full_switches)
        timeline_end_thread(builder, track, track->seen_ns);
    if (!track->thread.died) {
        syscalls_abandon(track, builder->now_ns);
        track->thread.end_ns = builder->now_ns;
    }
    probes_abandon(track, track->thread.end_ns);
    samples_finish(&track->thread);
    evidence_finish_thread(builder, &track->thread);
    connections_finish_thread(&track->thread);
    *vec_add(&builder->model->threads) = track->thread;
}

static void finish_processes(struct model_builder *builder)
{
    struct model *model = builder->model;
    vec_foreach(state, &builder->processes) {
        state->process.name = state->leader ? state->leader->thread.name : "";
        *vec_add(&model->processes) = state->process;
    }
    /* Where the leader never showed, another thread's name is better than none. */
    vec_foreach(thread, &model->threads) {
        struct process *process = &model->processes.items[thread->process];
        if (!*process->name)
            process->name = thread->name;
    }
}

static int compare_tid_uses(const void *left, const void *right)
{
    const struct tid_use *a = left, *b = right;
    if (a->tid != b->tid)
        return compare_u64(a->tid, b->tid);
    if (a->start_ns != b->start_ns)
        return compare_u64(a->start_ns, b->start_ns);
    return compare_u64(a->thread, b->thread);
}

static void builder_free(struct model_builder *builder)
{
    vec_foreach(state, &builder->cpus)
        vec_fini(&state->lost.losses);
    vec_fini(&builder->lost_anywhere.losses);
    vec_fini(&builder->lost_placed.losses);
    vec_fini(&builder->lost_unplaced.losses);
    vec_fini(&builder->unreported);
    connections_fini(&builder->sockets);
    map_fini(&builder->disk_by_name);
    map_fini(&builder->cgroup_paths);
    map_fini(&builder->services);
    vec_fini(&builder->tracks);
    vec_fini(&builder->probing);
    vec_fini(&builder->processes);
    vec_fini(&builder->cpus);
    map_fini(&builder->track_by_tid);
    map_fini(&builder->process_by_pid);
    arena_fini(&builder->arena);
    free(builder);
}

void builder_freeze(struct model_builder *builder)
{
    struct model *model = builder->model;
    facts_apply_to_cpus(builder);
    model->end_ns = builder->now_ns;

    connections_keep_open_requests(builder);
    vec_foreach(track, &builder->tracks)
        finish_thread(builder, *track);
    finish_processes(builder);
    facts_apply_to_model(&builder->facts, model);
    titles_finish(builder);
    machine_finish(builder);
    vec_foreach(state, &builder->cpus) {
        evidence_finish_cpu(&state->cpu);
        *vec_add(&model->cpus) = state->cpu;
    }
    unreported_finish(builder);
    vec_foreach(gap, &model->gaps) {
        gap->start_ns = max_u64(gap->start_ns, model->start_ns);
        gap->end_ns = min_u64(max_u64(gap->end_ns, gap->start_ns), model->end_ns);
    }
    vec_sort(&model->tid_uses, compare_tid_uses);
}

struct model *model_builder_finish(struct model_builder *builder, uint64_t end_ns)
{
    struct model *model = builder->model;
    advance(builder, end_ns);
    goroutine_calls_abandon(builder);
    builder_freeze(builder);
    if (builder->windows) {
        builder->windows->facts = builder->facts;
        windows_apply_outline(builder, model);
    }
    builder_free(builder);
    return model;
}

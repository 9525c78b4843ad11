/* Thread states and CPU turns, from switches, wake-ups and migrations. */
#include "model/build_state.h"

static bool runs_on(const struct track *track, uint16_t cpu)
{
    return track->state == THREAD_RUNNING && track->cpu == cpu;
}

static bool is_other_cpu(const struct track *track, uint16_t cpu)
{
    return track->cpu != cpu && track->cpu != CPU_UNKNOWN && cpu != CPU_UNKNOWN;
}

/* Another task has turned up on the CPU, so its holder left unseen after its last event. */
static void displace_holder(struct model_builder *builder, uint16_t cpu)
{
    struct track *holder = builder_holder(builder, cpu);
    if (!holder)
        return;
    if (holder->exiting)
        timeline_end_thread(builder, holder, holder->seen_ns);
    else if (!losses_explain(builder, holder))
        timeline_forget(builder, holder, holder->seen_ns, 0);
}

/* A thread is never on two CPUs: if its switch-out is missing or late, it leaves now. */
static void start_running(struct model_builder *builder, struct track *track, uint16_t cpu)
{
    if (builder_holder(builder, track->cpu) == track) {
        timeline_set_holder(builder, track->cpu, builder->now_ns, NULL);
        builder_cpu(builder, track->cpu)->evicted = track;
    }
    displace_holder(builder, cpu);
    track->cpu = cpu;
    track->early_waking.time_ns = 0;
    timeline_set_state(builder, track, builder->now_ns, THREAD_RUNNING, 0);
    timeline_set_holder(builder, cpu, builder->now_ns, track);
}

/* If neither the thread nor the CPU has switched yet, they have been together from the start. */
static bool run_from_start(struct model_builder *builder, struct track *track, uint16_t cpu)
{
    const struct cpu_track *state = builder_cpu(builder, cpu);
    if (track->placed || track->born || (state && state->cpu.slices.count) ||
        builder_holder(builder, track->cpu) == track)
        return false;
    track->cpu = cpu;
    timeline_restart(builder, track, track->thread.start_ns, THREAD_RUNNING, INTERVAL_OPEN_START);
    timeline_set_holder(builder, cpu, track->thread.start_ns, track);
    return true;
}

void scheduling_seen_running(struct model_builder *builder, struct track *track, uint16_t cpu)
{
    losses_settle(builder, track);
    if (cpu == CPU_UNKNOWN)
        cpu = track->cpu;
    /* Where no switches are recorded, a thread taken to be running would never stop. */
    const bool can_tell = builder->has_switches || track->state != THREAD_UNKNOWN;
    if (!runs_on(track, cpu) && can_tell && !run_from_start(builder, track, cpu)) {
        /* When it got the CPU is not known. A sleep is taken to have lasted until about now. */
        if (!losses_explain(builder, track) && track->state == THREAD_RUNNABLE)
            timeline_forget(builder, track, track->seen_ns, 0);
        start_running(builder, track, cpu);
    }
    track->placed |= can_tell;
    track_confirm(builder, track, builder->now_ns);
}

void scheduling_snapshot(struct model_builder *builder, struct track *track,
                         enum thread_state state, uint16_t cpu)
{
    losses_settle(builder, track);
    if (track->placed || track->state != THREAD_UNKNOWN || state == THREAD_UNKNOWN ||
        state > THREAD_DEAD)
        return;
    if (state == THREAD_DEAD) {
        timeline_end_thread(builder, track, track->thread.start_ns);
        return;
    }
    if (state == THREAD_RUNNING && run_from_start(builder, track, cpu))
        return;
    track->cpu = cpu;
    timeline_restart(builder, track, track->thread.start_ns,
                     state == THREAD_RUNNING ? THREAD_RUNNABLE : state, INTERVAL_OPEN_START);
}

static void name_waker(struct track *track, const struct waking *waking)
{
    struct interval *sleep = vec_last(&track->thread.intervals);
    sleep->woken_ns = max_u64(waking->time_ns, sleep->start_ns);
    sleep->waker = waking->waker;
    sleep->waker_cpu = waking->cpu;
    sleep->context = waking->context;
    sleep->context_number = waking->context_number;
}

/* A thread whose first sign of life is to be woken was asleep from the start. */
static void sleep_from_start(struct model_builder *builder, struct track *track)
{
    if (track->placed || track->born || track->state != THREAD_UNKNOWN ||
        !track->early_waking.time_ns)
        return;
    timeline_restart(builder, track, track->thread.start_ns, THREAD_SLEEPING, INTERVAL_OPEN_START);
    name_waker(track, &track->early_waking);
}

/* A thread gets a CPU straight from a sleep, in a recording that has wake-ups. */
static void end_sleep_without_wakeup(struct model_builder *builder, struct track *track)
{
    if (losses_explain(builder, track))
        return;
    struct interval *sleep = vec_last(&track->thread.intervals);
    if (sleep->woken_ns) {
        timeline_set_state(builder, track, sleep->woken_ns, THREAD_RUNNABLE, 0);
        return;
    }
    /*
     * A pending signal cancels a sleep, yet some kernels report the sleeping state. The thread then
     * stays queued, so this cannot be the case if its CPU went idle.
     */
    const struct cpu_track *left = builder_cpu(builder, sleep->cpu);
    if (sleep->state == THREAD_SLEEPING && !(sleep->flags & INTERVAL_OPEN_START) && left &&
        left->idle_ns < sleep->start_ns) {
        sleep->state = THREAD_RUNNABLE;
        sleep->flags = INTERVAL_PREEMPTED;
    }
}

static void arrive(struct model_builder *builder, struct track *track, uint16_t cpu)
{
    if (track_is_idle(track)) {
        displace_holder(builder, cpu);
        timeline_set_holder(builder, cpu, builder->now_ns, track);
        return;
    }
    losses_settle(builder, track);
    if (is_other_cpu(track, cpu))
        losses_explain(builder, track);
    sleep_from_start(builder, track);
    if (state_is_blocked(track->state) && builder->model->has_wakeups)
        end_sleep_without_wakeup(builder, track);
    start_running(builder, track, cpu);
}

/* Squares what we believed with the fact that the thread was on the CPU until now. */
static void reconcile_leaver(struct model_builder *builder, struct track *track, uint16_t cpu)
{
    losses_settle(builder, track);
    if (runs_on(track, cpu) || run_from_start(builder, track, cpu))
        return;
    if (!losses_explain(builder, track))
        timeline_forget(builder, track, track->seen_ns, 0);
    displace_holder(builder, cpu);
    track->cpu = cpu;
}

static void stop_running(struct model_builder *builder, struct track *track,
                         enum thread_state state, uint8_t switch_flags)
{
    if (state == THREAD_DEAD) {
        timeline_end_thread(builder, track, builder->now_ns);
    } else if (state == THREAD_RUNNING || state == THREAD_RUNNABLE) {
        timeline_set_state(builder, track, builder->now_ns, THREAD_RUNNABLE, INTERVAL_PREEMPTED);
    } else if (state == THREAD_UNKNOWN || state > THREAD_DEAD) {
        timeline_set_state(builder, track, builder->now_ns, THREAD_UNKNOWN, 0);
    } else {
        timeline_set_state(builder, track, builder->now_ns, state,
                           switch_flags & SWITCH_IO_WAIT ? INTERVAL_IO_WAIT : 0);
        if (track->early_waking.time_ns)
            name_waker(track, &track->early_waking);
    }
    track->early_waking.time_ns = 0;
}

/* The id of a dying task is not to be trusted: an exec may have taken it, or it has been freed. */
static struct track *find_leaver(struct model_builder *builder, const struct event *event)
{
    struct track *holder = builder_holder(builder, event->cpu);
    if (holder)
        losses_settle(builder, holder);
    holder = builder_holder(builder, event->cpu);
    if (holder && (event->sched_switch.state == THREAD_DEAD || holder->exiting))
        return holder;
    return identity_current(builder, event->tid, event->cpu);
}

static void leave(struct model_builder *builder, const struct event *event)
{
    struct track *track = find_leaver(builder, event);
    const struct cpu_track *state = builder_cpu(builder, event->cpu);
    if (track_is_idle(track)) {
        displace_holder(builder, event->cpu);
        if (state && !state->cpu.slices.count && !builder->lost_unplaced.losses.count)
            timeline_set_holder(builder, event->cpu, builder->model->start_ns, track);
    } else if (!state || state->evicted != track || track->state != THREAD_RUNNING) {
        if (event->kind == EVENT_SWITCH)
            track->priority = event->sched_switch.priority;
        reconcile_leaver(builder, track, event->cpu);
        stop_running(builder, track, event->sched_switch.state, event->sched_switch.flags);
    }
    timeline_set_holder(builder, event->cpu, builder->now_ns, NULL);
}

void scheduling_switch(struct model_builder *builder, const struct event *event)
{
    builder->has_switches = builder->has_full_switches = true;
    leave(builder, event);
    struct track *next = identity_incoming(builder, event->sched_switch.next_tid);
    next->priority = event->sched_switch.next_priority;
    next->policy = event->sched_switch.next_policy;
    arrive(builder, next, event->cpu);
}

void scheduling_switch_out(struct model_builder *builder, const struct event *event)
{
    builder->has_switches = true;
    leave(builder, event);
}

void scheduling_switch_in(struct model_builder *builder, const struct event *event)
{
    builder->has_switches = true;
    arrive(builder, identity_incoming(builder, event->tid), event->cpu);
}

void scheduling_waking(struct model_builder *builder, const struct event *event)
{
    builder->model->has_wakeups = true;
    const struct waking waking = {
        .time_ns = builder->now_ns,
        .waker = identity_current(builder, event->waking.waker_tid, event->cpu)->id,
        .cpu = event->cpu,
        .context_number = event->waking.context_number,
        .context = (uint8_t)min_u64(event->waking.context, CONTEXT_UNKNOWN),
    };
    struct track *track = identity_find(builder, event->tid);
    losses_settle(builder, track);
    /* To be woken twice, it must have run and slept where no switches were recorded. */
    if (track->state == THREAD_RUNNABLE && builder->facts.may_lack_switches &&
        !(vec_last(&track->thread.intervals)->flags & INTERVAL_PREEMPTED) &&
        !losses_explain(builder, track))
        timeline_forget(builder, track, track->seen_ns, 0);
    if (state_is_blocked(track->state))
        name_waker(track, &waking);
    else
        track->early_waking = waking;
}

/* Such an event alone does not show that a thread has switched, so a guess stays open. */
static void enqueue(struct model_builder *builder, struct track *track, uint16_t cpu, uint8_t flags)
{
    const bool placed = track->placed || track->born;
    track->cpu = cpu;
    timeline_set_state(builder, track, builder->now_ns, THREAD_RUNNABLE, flags);
    track->placed = placed;
}

void scheduling_wakeup(struct model_builder *builder, const struct event *event)
{
    builder->model->has_wakeups = true;
    struct track *track = identity_find(builder, event->tid);
    if (track_is_idle(track))
        return;
    const uint16_t cpu = event->wakeup.target_cpu;
    losses_settle(builder, track);
    const bool lacks_waking =
        state_is_blocked(track->state) && !vec_last(&track->thread.intervals)->woken_ns;
    if (is_other_cpu(track, cpu) || lacks_waking)
        losses_explain(builder, track);
    sleep_from_start(builder, track);
    track->early_waking.time_ns = 0;

    if (track->born && !track->placed && !track->thread.syscalls.count) {
        /* A new thread's life, and its first wait, begin when it is first queued. */
        track->cpu = cpu;
        timeline_restart(builder, track, builder->now_ns, THREAD_RUNNABLE, 0);
        track->placed = true;
    } else if (track->state != THREAD_RUNNING && track->state != THREAD_RUNNABLE) {
        enqueue(builder, track, cpu, 0);
    }
}

void scheduling_migrate(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_find(builder, event->tid);
    if (track_is_idle(track))
        return;
    const uint16_t cpu = event->wakeup.target_cpu;
    losses_settle(builder, track);
    /* To come to where we thought it was, it must have been elsewhere. */
    if (track->cpu == cpu)
        losses_explain(builder, track);
    if (track->state == THREAD_RUNNING)
        return;
    if (track->state == THREAD_RUNNABLE && (track->placed || !track->born)) {
        enqueue(builder, track, cpu,
                vec_last(&track->thread.intervals)->flags & INTERVAL_PREEMPTED);
    } else {
        track->cpu = cpu;
        track_confirm(builder, track, builder->now_ns);
    }
}

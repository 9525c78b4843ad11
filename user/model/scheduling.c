/* Thread states and sched slices, from switches, wake-ups and migrations. */
#include "model/build_state.h"

/* Delivers what a thread sends over loopback, on top of that thread. */
#define SOFTIRQ_NET_RX 3
#define MAX_PLACEMENT_NS (50 * NS_PER_US)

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
    const struct cpu_track *state = builder_cpu(builder, cpu);
    struct track *holder = state ? state->holder : NULL;
    if (!holder)
        return;
    if (track_is_idle(holder))
        timeline_set_holder(builder, cpu, 0, NULL);
    else if (holder->exiting)
        timeline_end_thread(builder, holder, holder->seen_ns);
    else
        unreported_switch(builder, holder, cpu);
}

/* A thread is never on two CPUs. */
static void start_running(struct model_builder *builder, struct track *track, uint16_t cpu)
{
    if (builder_holder(builder, track->cpu) == track)
        unreported_evict(builder, track);
    displace_holder(builder, cpu);
    track->cpu = cpu;
    track->early_waking.time_ns = 0;
    syscalls_resume(track, builder->now_ns);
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
        if (builder_holder(builder, track->cpu) != track)
            unreported_switch(builder, track, cpu);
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

/*
 * A thread gets a CPU straight from a sleep, in a recording that has wake-ups. If not even the
 * start of a wake-up was seen, nothing shows that it waited for the CPU, and the sleep lasts until
 * now. If it is not the CPU that the thread was last moved to, its queue is not known.
 */
static void end_sleep_without_wakeup(struct model_builder *builder, struct track *track,
                                     uint16_t cpu)
{
    if (losses_explain(builder, track))
        return;
    const uint64_t woken_ns = vec_last(&track->thread.intervals)->woken_ns;
    if (is_other_cpu(track, cpu))
        track->cpu = CPU_UNKNOWN;
    if (woken_ns)
        timeline_set_state(builder, track, woken_ns, THREAD_RUNNABLE, 0);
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
        end_sleep_without_wakeup(builder, track, cpu);
    start_running(builder, track, cpu);
}

/* Squares what we believed with the fact that the thread was on the CPU until now. */
static void reconcile_leaver(struct model_builder *builder, struct track *track, uint16_t cpu)
{
    losses_settle(builder, track);
    if (runs_on(track, cpu) || run_from_start(builder, track, cpu))
        return;
    unreported_switch(builder, track, cpu);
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
                           (switch_flags & SWITCH_IO_WAIT ? INTERVAL_IO_WAIT : 0) |
                               (switch_flags & SWITCH_REFAULT ? INTERVAL_REFAULT : 0));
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

static void set_priority(struct model_builder *builder, struct track *track, uint16_t cpu,
                         int16_t priority, uint8_t policy, uint64_t since_ns)
{
    const bool has_changed = track->priority != priority || track->policy != policy;
    track->priority = priority;
    track->policy = policy;
    track->has_priority = true;
    if (!has_changed || builder_holder(builder, cpu) != track)
        return;
    vec_last(&track->thread.intervals)->priority = priority;
    timeline_set_holder(builder, cpu, since_ns, track);
}

void scheduling_priority(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_current(builder, event->tid, event->cpu);
    if (track_is_idle(track))
        return;
    scheduling_seen_running(builder, track, event->cpu);
    /* The recorder dates a change in the first tick of a slice just after the switch. */
    const struct sched_slice *slice = builder_holder(builder, event->cpu) == track
                                          ? vec_last(&builder_cpu(builder, event->cpu)->cpu.slices)
                                          : NULL;
    const bool is_whole_slice =
        !track->has_priority || (slice && builder->now_ns - slice->start_ns <= 1);
    set_priority(builder, track, event->cpu, event->priority.priority, event->priority.policy,
                 is_whole_slice ? 0 : builder->now_ns);
}

/*
 * For a recording with no EVENT_PRIORITY. A task that lowers its priority loses the CPU at once to
 * any that waits, so only a rise can have lasted; it is taken to cover the slice, with an unknown
 * policy.
 */
static void take_final_priority(struct model_builder *builder, struct track *track,
                                const struct event *event)
{
    const int16_t priority = event->sched_switch.priority;
    if (UNLIKELY(priority < track->priority || !track->has_priority))
        set_priority(builder, track, event->cpu, priority, 0, 0);
    track->priority = priority;
}

static void leave(struct model_builder *builder, const struct event *event)
{
    struct track *track = find_leaver(builder, event);
    const struct cpu_track *state = builder_cpu(builder, event->cpu);
    if (track_is_idle(track)) {
        if (builder_holder(builder, event->cpu))
            displace_holder(builder, event->cpu);
        if (state && !state->cpu.slices.count && !builder->lost_unplaced.losses.count)
            timeline_set_holder(builder, event->cpu, builder->model->start_ns, track);
    } else if (!unreported_take_back(builder, track, event->cpu)) {
        reconcile_leaver(builder, track, event->cpu);
        if (event->kind == EVENT_SWITCH)
            take_final_priority(builder, track, event);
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
    next->has_priority = true;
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

/* The kernel starts no wake-up for a thread that was woken and has not run since. */
static bool is_already_woken(const struct track *track)
{
    const struct interval *last = vec_last(&track->thread.intervals);
    if (track->state == THREAD_RUNNABLE)
        return !(last->flags & (INTERVAL_PREEMPTED | INTERVAL_OPEN_START));
    return state_is_blocked(track->state) && last->woken_ns > last->start_ns;
}

void scheduling_waking(struct model_builder *builder, const struct event *event)
{
    builder->model->has_wakeups = true;
    struct track *waker = identity_current(builder, event->waking.waker_tid, event->cpu);
    const struct waking waking = {
        .time_ns = builder->now_ns,
        .waker = waker->id,
        .cpu = event->cpu,
        .context_number = event->waking.context_number,
        .context = (uint8_t)min_u64(event->waking.context, CONTEXT_UNKNOWN),
    };
    struct track *track = identity_find(builder, event->tid);
    losses_settle(builder, track);
    if (track_is_idle(track))
        return;
    if (waking.context == CONTEXT_TASK)
        unreported_note_waker(waker, track);
    if (waking.context == CONTEXT_TASK ||
        (waking.context == CONTEXT_SOFTIRQ && waking.context_number == SOFTIRQ_NET_RX)) {
        waker->has_woken = true;
        waker->woke_other_ns = builder->now_ns;
    }
    if (UNLIKELY(is_already_woken(track)))
        unreported_switch(builder, track, track->cpu);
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
    /* To come to where we thought it was, it must have been elsewhere. And no sleeper is moved. */
    const uint64_t woken_ns = vec_last(&track->thread.intervals)->woken_ns;
    if (track->cpu == cpu || (state_is_blocked(track->state) && !woken_ns))
        losses_explain(builder, track);
    /* A wake-up picks its CPU at once, so a later move is from a run queue. */
    if (state_is_blocked(track->state) && woken_ns && builder->now_ns - woken_ns > MAX_PLACEMENT_NS)
        timeline_set_state(builder, track, woken_ns, THREAD_RUNNABLE, 0);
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

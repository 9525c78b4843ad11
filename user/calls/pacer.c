/*
 * Syscalls are paired by counting: the next one in PT is the next one in the model. That holds
 * however stale the stamps are. Time only checks the pairing, for either side may have lost some.
 */
#include "calls/pacer.h"

/* How far a stamp may be off, beyond being stale: estimates from cycle counts get corrected. */
#define CLOCK_SLACK_NS (10 * NS_PER_US)
/* PT stops up to 120 us after the switch is stamped. */
#define SWITCH_SLACK_NS (200 * NS_PER_US)
#define NEVER UINT64_MAX

static const struct syscall *next_syscall(struct pacer *pacer)
{
    for (; pacer->next_syscall < pacer->thread->syscalls.count; pacer->next_syscall++) {
        const struct syscall *syscall = &pacer->thread->syscalls.items[pacer->next_syscall];
        if (pacer->in_syscall || syscall->end_ns + CLOCK_SLACK_NS >= pacer->stamp_ns)
            return syscall;
    }
    return NULL;
}

static void pass_syscall(struct pacer *pacer)
{
    const struct syscall *syscall = &pacer->thread->syscalls.items[pacer->next_syscall++];
    pacer->floor_ns = max_u64(pacer->floor_ns, max_u64(syscall->end_ns, syscall->start_ns + 1));
    pacer->in_syscall = false;
}

/* Sets `next_syscall` by time alone, where counting has lost track. */
static void sync_syscalls(struct pacer *pacer, bool from_kernel)
{
    const uint64_t now_ns = max_u64(pacer->stamp_ns, pacer->floor_ns);
    const size_t begun = vec_count_up_to(&pacer->thread->syscalls, start_ns, now_ns);
    if (begun <= pacer->next_syscall)
        return;
    pacer->next_syscall = begun - 1;
    const struct syscall *last = &pacer->thread->syscalls.items[begun - 1];
    if (from_kernel || now_ns - last->start_ns >= sub_or_zero(last->end_ns, now_ns))
        pass_syscall(pacer);
}

/* Kernel code that is found running within a syscall belongs to it. */
static void sync_in_kernel(struct pacer *pacer)
{
    const struct thread *thread = pacer->thread;
    const struct syscall *syscall =
        thread_syscall_at(thread, max_u64(pacer->stamp_ns, pacer->floor_ns));
    if (syscall && syscall >= thread->syscalls.items + pacer->next_syscall) {
        pacer->next_syscall = (size_t)(syscall - thread->syscalls.items);
        pacer->in_syscall = true;
        return;
    }
    if (pacer->in_syscall)
        pass_syscall(pacer);
    sync_syscalls(pacer, true);
}

static bool may_be_on_cpu(const struct interval *interval)
{
    return interval->state == THREAD_RUNNING || interval->state == THREAD_UNKNOWN;
}

static uint64_t next_on_cpu_ns(const struct thread *thread, const struct interval *interval)
{
    for (; interval <= vec_last(&thread->intervals); interval++)
        if (may_be_on_cpu(interval))
            return interval->start_ns;
    return NEVER;
}

/* NEVER if it is before `floor_ns`. */
static uint64_t last_on_cpu_ns(const struct thread *thread, const struct interval *interval,
                               uint64_t floor_ns)
{
    for (; interval > thread->intervals.items && interval->start_ns > floor_ns; interval--)
        if (may_be_on_cpu(interval - 1))
            return interval->start_ns - 1;
    return NEVER;
}

/* The nearest time to `at_ns` when the thread ran, which is a later one if it has just resumed. */
static uint64_t move_on_cpu(const struct pacer *pacer, uint64_t at_ns, uint64_t limit_ns,
                            bool resumed)
{
    const struct interval *interval = thread_interval_at(pacer->thread, at_ns);
    if (!interval || may_be_on_cpu(interval))
        return at_ns;
    const uint64_t before_ns = last_on_cpu_ns(pacer->thread, interval, pacer->floor_ns);
    const uint64_t after_ns = next_on_cpu_ns(pacer->thread, interval);
    if (after_ns == NEVER || after_ns > limit_ns)
        return before_ns == NEVER ? at_ns : before_ns;
    if (before_ns == NEVER || resumed)
        return after_ns;
    return at_ns - before_ns <= max_u64(SWITCH_SLACK_NS, after_ns - at_ns) ? before_ns : after_ns;
}

/* Gives the nearest time at which the thread ran, and caches the bounds of that interval. */
static uint64_t find_on_cpu(struct pacer *pacer, uint64_t at_ns, uint64_t limit_ns)
{
    if (LIKELY(pacer->on_cpu_from_ns <= at_ns && at_ns < pacer->on_cpu_until_ns))
        return at_ns;
    const struct thread *thread = pacer->thread;
    at_ns = move_on_cpu(pacer, at_ns, limit_ns, false);
    const struct interval *interval = thread_interval_at(thread, at_ns);
    pacer->on_cpu_from_ns = interval ? interval->start_ns : at_ns;
    if (interval)
        pacer->on_cpu_until_ns = interval_end_ns(thread, interval);
    else
        pacer->on_cpu_until_ns = at_ns < thread->start_ns ? thread->start_ns : NEVER;
    return at_ns;
}

/* The latest time that the waiting steps may get. Steps in the kernel stay within their syscall. */
static uint64_t find_limit(struct pacer *pacer)
{
    /* The way out of the kernel may take long after a syscall's end: a preemption comes there. */
    if (pacer->in_syscall && next_syscall(pacer)->end_ns + SWITCH_SLACK_NS < pacer->stamp_ns)
        pass_syscall(pacer);
    const struct syscall *syscall = next_syscall(pacer);
    if (!syscall)
        return NEVER;
    if (!pacer->in_syscall)
        return max_u64(syscall->start_ns, pacer->floor_ns);
    pacer->floor_ns = max_u64(pacer->floor_ns, syscall->start_ns + 1);
    return max_u64(sub_or_zero(syscall->end_ns, 1), pacer->floor_ns);
}

static void switch_in(struct pacer *pacer)
{
    const uint64_t limit_ns = find_limit(pacer);
    const uint64_t at_ns = max_u64(pacer->floor_ns, min_u64(pacer->stamp_ns, limit_ns));
    const uint64_t moved_ns = move_on_cpu(pacer, at_ns, limit_ns, true);
    if (moved_ns > at_ns)
        pacer->floor_ns = moved_ns;
}

/* Spreads steps that no syscall and no resumption lies between. */
static void spread_steps(struct pacer *pacer, struct step *steps, size_t count, uint64_t until_ns)
{
    uint64_t later_instants = 0;
    for (size_t i = 0; i < count; i++) {
        later_instants += i && !steps[i].joined;
        if (steps[i].kind == STEP_GAP || steps[i].kind == STEP_LOST || steps[i].kind == STEP_AWAY)
            until_ns = 0; /* the next stamp is from after the gap or absence */
    }
    uint64_t limit_ns = find_limit(pacer);
    uint64_t from_ns = min_u64(max_u64(pacer->stamp_ns, pacer->floor_ns), limit_ns);
    from_ns = find_on_cpu(pacer, from_ns, limit_ns);
    limit_ns = min_u64(limit_ns, max_u64(pacer->on_cpu_until_ns - 1, from_ns));

    /* Where the stamps leave no room, a nanosecond each still shows the order. */
    until_ns = min_u64(max_u64(until_ns, from_ns + later_instants + 1), limit_ns);
    if (until_ns - from_ns <= later_instants && later_instants)
        from_ns = max_u64(sub_or_zero(until_ns, later_instants + 1),
                          max_u64(pacer->floor_ns, pacer->on_cpu_from_ns));
    const uint64_t stride_ns = max_u64((until_ns - from_ns) / (later_instants + 1), 1);
    for (size_t i = 0; i < count; i++) {
        if (i && !steps[i].joined)
            from_ns = min_u64(from_ns + stride_ns, until_ns);
        steps[i].time_ns = from_ns;
    }
    pacer->floor_ns = from_ns;
    pacer_pass_on(pacer, steps, count);
}

static void follow_guide(struct pacer *pacer, const struct step *step, uint64_t until_ns)
{
    if (step->kind == STEP_SYNC_KERNEL) {
        sync_in_kernel(pacer);
        return;
    }
    if (pacer->in_syscall && step->kind != STEP_SWITCH_IN)
        pass_syscall(pacer);
    if (step->kind == STEP_SYNC) {
        sync_syscalls(pacer, step < vec_last(&pacer->steps) && step[1].kind == STEP_RESUME);
    } else if (step->kind == STEP_SYSCALL) {
        const struct syscall *syscall = next_syscall(pacer);
        pacer->in_syscall = syscall && sub_or_zero(syscall->start_ns, CLOCK_SLACK_NS) <= until_ns;
    } else {
        switch_in(pacer);
    }
}

void pacer_flush(struct pacer *pacer, uint64_t until_ns)
{
    struct step *steps = pacer->steps.items;
    const size_t count = pacer->steps.count;
    pacer_pass_on(pacer, steps, pacer->timed_count);
    for (size_t first = pacer->timed_count, end = first; first < count; first = ++end) {
        while (end < count && steps[end].kind < STEP_SYNC)
            end++;
        if (end > first)
            spread_steps(pacer, steps + first, end - first, until_ns == NEVER ? 0 : until_ns);
        if (end < count)
            follow_guide(pacer, &steps[end], until_ns);
    }
    pacer->steps.count = pacer->timed_count = pacer->joined_count = 0;
    pacer->stamp_ns = until_ns;
    pacer->quiet_until_ns = 0;
    if (pacer->on_cpu_until_ns && pacer->on_cpu_from_ns <= max_u64(until_ns, pacer->floor_ns))
        pacer->quiet_until_ns = min_u64(find_limit(pacer), pacer->on_cpu_until_ns - 1);
}

void pacer_shrink(struct pacer *pacer)
{
    struct step *steps = pacer->steps.items;
    if (!steps)
        return;
    pacer_pass_on(pacer, steps, pacer->timed_count);
    const size_t count = pacer->steps.count - pacer->timed_count;
    memmove(steps, steps + pacer->timed_count, count * sizeof(*steps));
    pacer->steps.items = xreallocarray(steps, count, sizeof(*steps));
    pacer->steps.count = pacer->steps.capacity = count;
    pacer->timed_count = 0;
}

void pacer_fini(struct pacer *pacer)
{
    pacer_flush(pacer, NEVER);
    vec_fini(&pacer->steps);
}

/*
 * A user stack cannot change during a syscall or a wait, so a sample taken in one holds for all of
 * it. A tick in user mode holds until the thread is seen to do something else. From there to the
 * next sample only the callers that both samples share are shown. The merger ends those too at a
 * syscall or a probe that has no sample.
 */
#include "spans/sample_plan.h"

/* A tick that is missing for longer than this was not merely late. */
#define HOLD_PERIODS 2

/* For how long one sample is shown. */
struct sample_extent {
    const struct stack *user;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t kernel_start_ns;
    uint64_t kernel_end_ns;
    bool in_call; /* the innermost function called the kernel, and is taken to end with that */
    bool is_partial;
    bool is_known;                 /* the user stack cannot have changed from start_ns to end_ns */
    const struct syscall *syscall; /* that the sample was taken in, or NULL */
};

struct planner {
    const struct thread *thread;
    uint64_t hold_ns;
    struct sample_plan plan;
    struct sample_extent last;
    size_t last_opening; /* the index of the change that began `last` */
};

static uint32_t depth_of(const struct stack *stack)
{
    return stack ? stack->depth : 0;
}

/* A wait lasts from a switch-out to the next switch-in, and its stack may be taken at either. */
static bool find_wait(const struct thread *thread, uint64_t at_ns, struct sample_extent *extent)
{
    const struct interval *first = thread_interval_at(thread, at_ns);
    if (!first || !interval_is_off_cpu(first))
        first = at_ns ? thread_interval_at(thread, at_ns - 1) : NULL;
    if (!first || !interval_is_off_cpu(first))
        return false;
    const struct interval *last = first;
    while (first > thread->intervals.items && interval_is_off_cpu(first - 1))
        first--;
    while (last < vec_last(&thread->intervals) && interval_is_off_cpu(last + 1))
        last++;
    extent->start_ns = extent->kernel_start_ns = first->start_ns;
    extent->end_ns = extent->kernel_end_ns = interval_end_ns(thread, last);
    return state_is_blocked(first->state);
}

/* The first time after `at_ns` and before `limit_ns` that the thread is seen elsewhere. */
static uint64_t next_exact_ns(const struct thread *thread, uint64_t at_ns, uint64_t limit_ns)
{
    const size_t syscall = vec_count_up_to(&thread->syscalls, start_ns, at_ns);
    const size_t probe = vec_count_up_to(&thread->probes, start_ns, at_ns);
    if (syscall < thread->syscalls.count)
        limit_ns = min_u64(limit_ns, thread->syscalls.items[syscall].start_ns);
    if (probe < thread->probes.count)
        limit_ns = min_u64(limit_ns, thread->probes.items[probe].start_ns);
    for (size_t i = vec_count_up_to(&thread->intervals, start_ns, at_ns);
         i < thread->intervals.count && thread->intervals.items[i].start_ns < limit_ns; i++)
        if (state_is_blocked(thread->intervals.items[i].state))
            return thread->intervals.items[i].start_ns;
    return limit_ns;
}

/* `next_ns` is when the next sample was taken. */
static struct sample_extent extent_of(const struct planner *planner, const struct sample *sample,
                                      uint64_t next_ns)
{
    const struct thread *thread = planner->thread;
    const uint64_t at_ns = sample->time_ns;
    const uint64_t held_ns = at_ns + min_u64(planner->hold_ns, sub_or_zero(next_ns, at_ns));
    const bool is_wait = sample->kind == SAMPLE_WAIT;
    struct sample_extent extent = {.user = sample->user,
                                   .start_ns = at_ns,
                                   .end_ns = at_ns,
                                   .kernel_start_ns = at_ns,
                                   .kernel_end_ns = held_ns,
                                   .is_partial = sample->user && sample->flags & SAMPLE_PARTIAL};
    extent.in_call = is_wait && find_wait(thread, at_ns, &extent);
    const struct syscall *syscall = thread_syscall_at(thread, at_ns);
    if (!syscall && is_wait && extent.start_ns == extent.end_ns && at_ns)
        syscall = thread_syscall_at(thread, at_ns - 1);

    if (sample->kind == SAMPLE_TICK && !syscall)
        extent.end_ns = extent.kernel_end_ns = next_exact_ns(thread, at_ns, held_ns);
    else if (!is_wait)
        extent.kernel_end_ns = next_exact_ns(thread, at_ns, held_ns);
    extent.is_known = syscall || is_wait;
    extent.syscall = syscall;
    if (syscall) {
        extent.in_call = true;
        extent.start_ns = syscall->start_ns;
        extent.end_ns = syscall->end_ns;
        /* An edge at the very start or end of a syscall would lie outside it. */
        extent.kernel_start_ns = max_u64(extent.kernel_start_ns, syscall->start_ns + 1);
    }
    extent.kernel_end_ns =
        min_u64(extent.kernel_end_ns, syscall ? syscall->end_ns - 1 : extent.end_ns);
    return extent;
}

/* Overrules whatever was planned from that time on. */
static void show(struct sample_plan *plan, struct stack_change change)
{
    while (plan->count && vec_last(plan)->time_ns >= change.time_ns)
        plan->count--;
    *vec_add(plan) = change;
}

static const struct stack *lasting_frames(const struct sample_extent *extent)
{
    return extent->in_call && extent->user ? extent->user->caller : extent->user;
}

static const struct stack *shared_callers(const struct stack *a, const struct stack *b)
{
    while (a && b && a != b) {
        if (a->depth > b->depth)
            a = a->caller;
        else
            b = b->caller;
    }
    return a == b ? a : NULL;
}

static struct stack_change change_to(const struct sample_extent *extent, uint64_t time_ns)
{
    return (struct stack_change){.time_ns = time_ns,
                                 .user = extent->user,
                                 .syscall = extent->syscall,
                                 .inferred_depth = extent->is_known ? 0 : ALL_INFERRED,
                                 .is_partial = extent->is_partial};
}

/* Samples of one syscall differ only in how far they could be unwound, so all get the best. */
static void share_user_stack(struct planner *planner, struct sample_extent *extent)
{
    const struct sample_extent *last = &planner->last;
    const bool is_better = last->user && extent->user && last->is_partial != extent->is_partial
                               ? last->is_partial
                               : depth_of(extent->user) > depth_of(last->user);
    if (!is_better) {
        extent->user = last->user;
        extent->is_partial = last->is_partial;
    }
    for (size_t i = planner->last_opening; is_better && i < planner->plan.count; i++) {
        planner->plan.items[i].user = extent->user;
        planner->plan.items[i].is_partial = extent->is_partial;
    }
}

/* Keeps the frames that the last sample shares with the next one, and ends the others. */
static void end_last(struct planner *planner, const struct sample_extent *next)
{
    const struct sample_extent *last = &planner->last;
    const bool touches = last->end_ns >= next->start_ns;
    const struct stack *kept = NULL;
    if (last->is_partial == next->is_partial)
        kept = touches ? shared_callers(last->user, next->user)
                       : shared_callers(lasting_frames(last), lasting_frames(next));
    if (last->is_known)
        planner->plan.items[planner->last_opening].inferred_depth = depth_of(kept);
    if (!touches)
        show(&planner->plan, (struct stack_change){.time_ns = last->end_ns,
                                                   .user = kept,
                                                   .is_partial = kept && last->is_partial,
                                                   .only_ends = true});
}

static void add_sample(struct planner *planner, const struct sample *sample, uint64_t next_ns)
{
    struct sample_plan *plan = &planner->plan;
    struct sample_extent extent = extent_of(planner, sample, next_ns);
    if (plan->count && planner->last.start_ns == extent.start_ns &&
        planner->last.syscall == extent.syscall) {
        share_user_stack(planner, &extent);
    } else {
        if (plan->count)
            end_last(planner, &extent);
        show(plan, change_to(&extent, extent.start_ns));
        planner->last_opening = plan->count - 1;
    }
    if (sample->kernel && extent.kernel_start_ns < extent.kernel_end_ns) {
        struct stack_change begin = change_to(&extent, extent.kernel_start_ns);
        struct stack_change end = change_to(&extent, extent.kernel_end_ns);
        begin.kernel = sample->kernel;
        begin.inferred_depth = sample->kind == SAMPLE_WAIT ? 0 : ALL_INFERRED;
        end.only_ends = true;
        show(plan, begin);
        show(plan, end);
    }
    planner->last = extent;
}

static size_t next_shown(const struct thread *thread, size_t index)
{
    for (; index < thread->samples.count; index++) {
        const struct sample *sample = &thread->samples.items[index];
        if (sample->kind != SAMPLE_MARK && (sample->user || sample->kernel))
            break;
    }
    return index;
}

/* A file of samples ends with its last one, which would then have no length. */
static uint64_t last_sample_end_ns(const struct model *model, const struct thread *thread,
                                   const struct sample *sample)
{
    if (sample->time_ns < thread->end_ns || thread->died)
        return thread->end_ns;
    return sample->time_ns + max_u64(min_u64(model->sample_period_ns, NS_PER_S), 1);
}

struct sample_plan sample_plan_of_thread(const struct model *model, const struct thread *thread)
{
    const uint64_t hold_ns = model->sample_period_ns * HOLD_PERIODS;
    struct planner planner = {.thread = thread, .hold_ns = hold_ns ? hold_ns : UINT64_MAX};
    for (size_t i = next_shown(thread, 0), next; i < thread->samples.count; i = next) {
        next = next_shown(thread, i + 1);
        add_sample(&planner, &thread->samples.items[i],
                   next < thread->samples.count
                       ? thread->samples.items[next].time_ns
                       : last_sample_end_ns(model, thread, &thread->samples.items[i]));
    }
    if (planner.plan.count)
        show(&planner.plan,
             (struct stack_change){.time_ns = planner.last.end_ns, .only_ends = true});
    return planner.plan;
}

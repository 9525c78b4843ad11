/*
 * A user stack cannot change during a syscall or a wait, so a sample taken in one holds for all of
 * it. A tick in user mode holds until the thread is seen to do something else. From there to the
 * next sample only the callers that both samples share are shown.
 */
#include "spans/sample_plan.h"

/* A tick that is missing for longer than this was not merely late. */
#define HOLD_PERIODS 2

/* What one sample proves. */
struct sighting {
    const struct stack *user;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t kernel_start_ns;
    uint64_t kernel_end_ns;
    bool in_call; /* of the kernel, which the innermost function made and does not outlast */
};

struct planner {
    const struct thread *thread;
    uint64_t hold_ns;
    struct sample_plan plan;
    struct sighting last;
    size_t last_opening; /* the showing that began it */
};

static uint32_t depth_of(const struct stack *stack)
{
    return stack ? stack->depth : 0;
}

static bool is_waiting(const struct interval *interval)
{
    return interval->state != THREAD_RUNNING && interval->state != THREAD_UNKNOWN;
}

/* A wait lasts from a switch-out to the next switch-in, and its stack may be taken at either. */
static bool find_wait(const struct thread *thread, uint64_t at_ns, struct sighting *sighting)
{
    const struct interval *first = thread_interval_at(thread, at_ns);
    if (!first || !is_waiting(first))
        first = at_ns ? thread_interval_at(thread, at_ns - 1) : NULL;
    if (!first || !is_waiting(first))
        return false;
    const struct interval *last = first;
    while (first > thread->intervals.items && is_waiting(first - 1))
        first--;
    while (last < vec_last(&thread->intervals) && is_waiting(last + 1))
        last++;
    sighting->start_ns = sighting->kernel_start_ns = first->start_ns;
    sighting->end_ns = sighting->kernel_end_ns = interval_end_ns(thread, last);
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
static struct sighting sight(const struct planner *planner, const struct sample *sample,
                             uint64_t next_ns)
{
    const struct thread *thread = planner->thread;
    const uint64_t at_ns = sample->time_ns;
    const uint64_t held_ns = at_ns + min_u64(planner->hold_ns, sub_or_zero(next_ns, at_ns));
    const bool is_wait = sample->kind == SAMPLE_WAIT;
    struct sighting sighting = {sample->user, at_ns, at_ns, at_ns, held_ns, false};
    sighting.in_call = is_wait && find_wait(thread, at_ns, &sighting);
    const struct syscall *syscall = thread_syscall_at(thread, at_ns);
    if (!syscall && is_wait && sighting.start_ns == sighting.end_ns && at_ns)
        syscall = thread_syscall_at(thread, at_ns - 1);

    if (sample->kind == SAMPLE_TICK && !syscall)
        sighting.end_ns = sighting.kernel_end_ns = next_exact_ns(thread, at_ns, held_ns);
    else if (!is_wait)
        sighting.kernel_end_ns = next_exact_ns(thread, at_ns, held_ns);
    if (syscall) {
        sighting.in_call = true;
        sighting.start_ns = syscall->start_ns;
        sighting.end_ns = syscall->end_ns;
        /* An edge at the very start or end of a syscall would lie outside it. */
        sighting.kernel_start_ns = max_u64(sighting.kernel_start_ns, syscall->start_ns + 1);
    }
    sighting.kernel_end_ns =
        min_u64(sighting.kernel_end_ns, syscall ? syscall->end_ns - 1 : sighting.end_ns);
    return sighting;
}

/* Overrules whatever was planned from that time on. */
static void show(struct sample_plan *plan, struct showing showing)
{
    while (plan->count && vec_last(plan)->time_ns >= showing.time_ns)
        plan->count--;
    *vec_add(plan) = showing;
}

static const struct stack *lasting_frames(const struct sighting *sighting)
{
    return sighting->in_call && sighting->user ? sighting->user->caller : sighting->user;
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

static void add_sample(struct planner *planner, const struct sample *sample, uint64_t next_ns)
{
    struct sample_plan *plan = &planner->plan;
    struct sighting sighting = sight(planner, sample, next_ns);
    const struct sighting *last = &planner->last;
    if (plan->count && last->start_ns == sighting.start_ns) {
        /* Samples of one syscall differ only in how far they could be unwound. */
        if (depth_of(sighting.user) <= depth_of(last->user))
            sighting.user = last->user;
        for (size_t i = planner->last_opening; sighting.user != last->user && i < plan->count; i++)
            plan->items[i].user = sighting.user;
    } else {
        if (plan->count && last->end_ns < sighting.start_ns)
            show(plan, (struct showing){
                           .time_ns = last->end_ns,
                           .user = shared_callers(lasting_frames(last), lasting_frames(&sighting)),
                           .only_ends = true});
        show(plan, (struct showing){.time_ns = sighting.start_ns, .user = sighting.user});
        planner->last_opening = plan->count - 1;
    }
    if (sample->kernel && sighting.kernel_start_ns < sighting.kernel_end_ns) {
        show(plan,
             (struct showing){sighting.kernel_start_ns, sighting.user, sample->kernel, false});
        show(plan, (struct showing){sighting.kernel_end_ns, sighting.user, NULL, true});
    }
    planner->last = sighting;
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

struct sample_plan sample_plan_of_thread(const struct model *model, const struct thread *thread)
{
    const uint64_t hold_ns = model->sample_period_ns * HOLD_PERIODS;
    struct planner planner = {.thread = thread, .hold_ns = hold_ns ? hold_ns : UINT64_MAX};
    for (size_t i = next_shown(thread, 0), next; i < thread->samples.count; i = next) {
        next = next_shown(thread, i + 1);
        add_sample(&planner, &thread->samples.items[i],
                   next < thread->samples.count ? thread->samples.items[next].time_ns
                                                : thread->end_ns);
    }
    if (planner.plan.count)
        show(&planner.plan, (struct showing){.time_ns = planner.last.end_ns, .only_ends = true});
    return planner.plan;
}

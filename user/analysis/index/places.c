#include "analysis/index/places.h"

#include "runtimes/frames.h"

#define MAX_VOTES 64
#define MAX_LOOKS 32
#define TELLING_SAMPLES 8
/* A stack from further off says little about the moment. */
#define NEAR_NS (10 * NS_PER_MS)
/* A stack is taken just after its wake-up or trigger is stamped. */
#define STAMP_SLACK_NS (200 * NS_PER_US)

#define KIND(kind) (1U << (kind))

static struct code_place place_of(const struct sample *sample)
{
    if (!sample)
        return (struct code_place){0};
    return (struct code_place){sample->user, sample->kernel,
                               sample->user && sample->flags & SAMPLE_PARTIAL, false};
}

static struct code_place with_user_stack(struct code_place place, struct code_place donor,
                                         bool is_inferred)
{
    return (struct code_place){donor.user, place.kernel, donor.is_partial,
                               donor.user && is_inferred};
}

/* Among the samples of those kinds within the window. */
static const struct sample *nearest_sample(const struct thread *thread, uint32_t kinds,
                                           uint64_t at_ns, struct window window)
{
    const size_t after = vec_first_from(&thread->samples, time_ns, at_ns);
    const size_t end = min_u64(after + MAX_LOOKS, thread->samples.count);
    const struct sample *best = NULL;
    uint64_t best_ns = UINT64_MAX;
    for (size_t i = sub_or_zero(after, MAX_LOOKS); i < end; i++) {
        const struct sample *sample = &thread->samples.items[i];
        if (sample->time_ns >= window.end_ns)
            break;
        const uint64_t off_ns = i < after ? at_ns - sample->time_ns : sample->time_ns - at_ns;
        if (kinds & KIND(sample->kind) && sample->time_ns >= window.start_ns && off_ns < best_ns) {
            best = sample;
            best_ns = off_ns;
        }
    }
    return best;
}

static struct code_place nearest(const struct thread *thread, uint32_t kinds, uint64_t at_ns,
                                 struct window window)
{
    return place_of(nearest_sample(thread, kinds, at_ns, window));
}

static struct window around(struct window window, uint64_t margin_ns)
{
    return (struct window){sub_or_zero(window.start_ns, margin_ns), window.end_ns + margin_ns};
}

/* Where a guess may come from: not from before an exec that precedes the window, or after one. */
static struct window near(const struct model_index *index, const struct thread *thread,
                          struct window window)
{
    struct window found = around(window, NEAR_NS);
    const size_t after = vec_first_from(&thread->syscalls, start_ns, window.start_ns);
    for (size_t i = sub_or_zero(after, MAX_LOOKS);
         i < min_u64(after + MAX_LOOKS, thread->syscalls.count); i++) {
        const struct syscall *call = &thread->syscalls.items[i];
        if (index_roles(index, call) & ROLE_EXEC && i < after)
            found.start_ns = max_u64(found.start_ns, call->end_ns);
        else if (index_roles(index, call) & ROLE_EXEC)
            found.end_ns = min_u64(found.end_ns, call->start_ns);
    }
    return found;
}

/* From the switch-out to the end of this interval. A frozen sleeper changes state without running.
 */
static struct window time_off_cpu(const struct thread *thread, const struct interval *interval)
{
    const struct interval *first = interval;
    while (first > thread->intervals.items && interval_is_off_cpu(first - 1) &&
           (first->state == THREAD_RUNNABLE || first->state == THREAD_FROZEN))
        first--;
    return (struct window){first->start_ns,
                           max_u64(interval_end_ns(thread, interval), first->start_ns + 1)};
}

struct code_place place_sampled_at_wait(const struct thread *thread,
                                        const struct interval *interval)
{
    if (!thread->samples.count)
        return (struct code_place){0};
    const struct window off = time_off_cpu(thread, interval);
    const struct code_place place = nearest(thread, KIND(SAMPLE_WAIT), off.start_ns, off);
    const struct syscall *call = place.user ? NULL : thread_syscall_at(thread, off.start_ns);
    if (!call)
        return place;
    /* The user stack stays the same throughout a syscall; the kernel's, among waits of one kind. */
    const struct sample *sample =
        nearest_sample(thread, KIND(SAMPLE_WAIT), off.start_ns, syscall_window(call));
    const struct interval *other = sample ? thread_interval_at(thread, sample->time_ns) : NULL;
    const bool is_alike =
        other && other->state == interval->state && other->flags == interval->flags;
    return is_alike && !place.kernel ? place_of(sample)
                                     : with_user_stack(place, place_of(sample), false);
}

struct code_place place_made_exact(const struct model_index *index, const struct thread *thread,
                                   uint64_t time_ns, struct code_place place)
{
    const struct stack *calls = exact_stack_at(index->exact, thread, time_ns);
    return calls ? (struct code_place){calls, place.kernel, !frames_reach_entry(calls), false}
                 : place;
}

struct code_place place_of_wait(const struct model_index *index, const struct thread *thread,
                                const struct interval *interval)
{
    /* No call begins or ends while a thread is off its CPU, so the middle is safe from clock error.
     */
    const struct code_place place =
        place_made_exact(index, thread, window_middle_ns(interval_window(thread, interval)),
                         place_sampled_at_wait(thread, interval));
    if (place.user || !thread->samples.count)
        return place;
    const struct pause_poll *poll = pause_poll_at(index, thread, interval->start_ns);
    if (poll && poll->stack)
        return (struct code_place){poll->stack, place.kernel, !frames_reach_entry(poll->stack),
                                   false};
    const struct window off = time_off_cpu(thread, interval);
    const struct syscall *call = thread_syscall_at(thread, off.start_ns);
    if (call)
        return with_user_stack(
            place, nearest(thread, KIND(SAMPLE_TICK), off.start_ns, syscall_window(call)), false);
    if (place.kernel)
        return place;
    return with_user_stack(
        place, nearest(thread, KIND(SAMPLE_TICK), off.start_ns, near(index, thread, off)), true);
}

struct vote {
    const struct sample *sample;
    const struct stack *stack;
    const struct stack *own;
    size_t count;
};

/* Ticks scatter over the library calls of one function, so that function is elected first. */
static const struct sample *elect(const struct vote *votes, size_t count)
{
    const struct sample *winner = NULL;
    size_t best = 0;
    for (size_t i = 0; i < count; i++) {
        size_t score = votes[i].count;
        for (size_t j = 0; j < count; j++)
            score += votes[j].own == votes[i].own ? votes[j].count * MAX_VOTES : 0;
        if (score > best) {
            best = score;
            winner = votes[i].sample;
        }
    }
    return winner;
}

/* Among the ticks that have all of `flags`. Gives the number of different stacks. */
static size_t count_votes(const struct thread *thread, struct window window, uint8_t flags,
                          struct vote votes[MAX_VOTES])
{
    const size_t first = vec_first_from(&thread->samples, time_ns, window.start_ns);
    const size_t count =
        sub_or_zero(vec_first_from(&thread->samples, time_ns, window.end_ns), first);
    const size_t looks = min_u64(count, MAX_VOTES);
    size_t stacks = 0;
    for (size_t i = 0; i < looks; i++) {
        const struct sample *sample = &thread->samples.items[first + i * count / looks];
        const struct stack *stack = sample->user ? sample->user : sample->kernel;
        if (sample->kind != SAMPLE_TICK || !stack || flags & ~sample->flags)
            continue;
        size_t known = 0;
        while (known < stacks && votes[known].stack != stack)
            known++;
        if (known == stacks)
            votes[stacks++] = (struct vote){sample, stack, frames_own(stack), 0};
        votes[known].count++;
    }
    return stacks;
}

struct code_place place_of_ticks(const struct thread *thread, struct window window)
{
    struct vote votes[MAX_VOTES];
    return place_of(elect(votes, count_votes(thread, window, 0, votes)));
}

struct code_place place_of_ticks_with_gil(const struct thread *thread, struct window window)
{
    struct vote votes[MAX_VOTES];
    return place_of(elect(votes, count_votes(thread, window, SAMPLE_HOLDS_GIL, votes)));
}

static bool nearly_all_pass_through(const struct vote *votes, size_t count,
                                    const struct stack *frame)
{
    size_t all = 0, through = 0;
    for (size_t i = 0; i < count; i++) {
        const struct stack *stack = votes[i].stack;
        while (stack->depth > frame->depth)
            stack = stack->caller;
        all += votes[i].count;
        through += stack == frame ? votes[i].count : 0;
    }
    return through >= all - all / 5;
}

const struct stack *place_common_caller(const struct thread *thread, struct window window,
                                        struct code_place place)
{
    struct vote votes[MAX_VOTES];
    const size_t count = count_votes(thread, window, 0, votes);
    const struct stack *own = frames_own(place.user), *frame = own;
    while (frame && !nearly_all_pass_through(votes, count, frame))
        frame = frame->caller;
    frame = frames_own(frame);
    const bool has_name = frame && !(frame->function->flags & FUNCTION_UNNAMED);
    return has_name && frame != own && !frames_are_startup(frame->caller) ? frame : NULL;
}

struct code_place place_of_waking(const struct thread *thread, uint64_t woken_ns)
{
    const struct window moment = around((struct window){woken_ns, woken_ns}, STAMP_SLACK_NS);
    return nearest(thread, KIND(SAMPLE_WAKE), woken_ns, moment);
}

struct code_place place_of_mark(const struct thread *thread, uint64_t time_ns)
{
    const struct window moment = around((struct window){time_ns, time_ns}, STAMP_SLACK_NS);
    return nearest(thread, KIND(SAMPLE_MARK), time_ns, moment);
}

struct code_place place_of_running(const struct model_index *index, const struct thread *thread,
                                   struct window window)
{
    const uint64_t middle_ns = window_middle_ns(window);
    struct code_place place = place_of_ticks(thread, window);
    if (!place.user)
        place = place_made_exact(index, thread, middle_ns, place);
    if (place.user || place.kernel)
        return place;
    place = nearest(thread, KIND(SAMPLE_TICK), middle_ns, near(index, thread, window));
    if (!place.user)
        place = nearest(thread, KIND(SAMPLE_WAKE) | KIND(SAMPLE_MARK), middle_ns, window);
    return with_user_stack((struct code_place){0}, place, true);
}

struct code_place place_of_holder(const struct model_index *index, const struct thread *thread,
                                  struct window window, uint64_t woken_ns)
{
    const struct interval *middle = thread_interval_at(thread, window_middle_ns(window));
    const bool mostly_slept =
        middle && state_is_blocked(middle->state) &&
        is_most_of(window_ns(window_clip(interval_window(thread, middle), window)),
                   window_ns(window));
    struct code_place place =
        mostly_slept ? place_of_wait(index, thread, middle) : place_of_ticks(thread, window);
    if (!place.user && !mostly_slept)
        place = place_made_exact(index, thread, window_middle_ns(window), place);
    if ((place.user && !place.is_inferred) || (thread->is_kernel_thread && place.kernel))
        return place;
    /* The function that released the lock had held it. */
    const struct code_place release = place_of_waking(thread, woken_ns);
    return release.user || release.kernel ? release : place;
}

/* Its last few tell, as its first may be from before an exec. */
static bool has_stack_that(const struct model_index *index, const struct thread *thread,
                           bool (*test)(const struct stack *stack))
{
    for (size_t i = sub_or_zero(thread->samples.count, TELLING_SAMPLES); i < thread->samples.count;
         i++)
        if (index_stack_is(index, thread->samples.items[i].user, test))
            return true;
    return false;
}

bool thread_runs_goroutines(const struct model_index *index, const struct thread *thread)
{
    return has_stack_that(index, thread, frames_run_goroutines);
}

bool thread_is_background(const struct model_index *index, const struct thread *thread)
{
    return has_stack_that(index, thread, frames_are_background);
}

bool thread_keeps_house(const struct model_index *index, const struct thread *thread)
{
    return has_stack_that(index, thread, frames_are_housekeeping);
}

struct report_place place_for_report(const struct thread *thread, struct code_place place,
                                     const char *syscall)
{
    const struct stack *stack = thread->is_kernel_thread && !place.user ? place.kernel : place.user;
    const struct function *function = stack ? frames_own(stack)->function : NULL;
    /* An address in no known code tells a reader nothing. */
    if (function && function->flags & FUNCTION_UNNAMED && !*function->module)
        function = NULL;
    return (struct report_place){.syscall = syscall,
                                 .stack = stack,
                                 .kernel_stack = place.kernel,
                                 .function = function,
                                 .is_partial = place.is_partial,
                                 .is_inferred = place.is_inferred};
}

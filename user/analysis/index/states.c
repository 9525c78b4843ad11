#include "analysis/index/states.h"

#define MAX_GAP_LOOKS 64

struct state_times state_times_within(const struct thread *thread, struct window window)
{
    struct state_times times = {0};
    for (size_t i = vec_index_at(&thread->intervals, start_ns, window.start_ns);
         i < thread->intervals.count && thread->intervals.items[i].start_ns < window.end_ns; i++) {
        const struct interval *interval = &thread->intervals.items[i];
        const uint64_t length_ns =
            window_ns(window_clip(interval_window(thread, interval), window));
        if (interval->state == THREAD_RUNNING)
            times.running_ns += length_ns;
        else if (interval->state == THREAD_RUNNABLE)
            times.runnable_ns += length_ns;
        else if (state_is_blocked(interval->state))
            times.blocked_ns += length_ns;
    }
    times.unknown_ns = window_ns(window) - times.running_ns - times.runnable_ns - times.blocked_ns;
    return times;
}

struct state_times state_times_of_life(const struct thread *thread)
{
    struct state_times times =
        state_times_within(thread, (struct window){thread->start_ns, thread->end_ns});
    const struct forgotten *forgotten = &thread->forgotten;
    times.running_ns += forgotten->running_ns;
    times.runnable_ns += forgotten->runnable_ns;
    times.blocked_ns += forgotten->blocked_ns;
    times.unknown_ns -= forgotten->running_ns + forgotten->runnable_ns + forgotten->blocked_ns;
    return times;
}

struct queue_wait queue_wait_around(const struct thread *thread, const struct interval *runnable)
{
    const struct interval *first = runnable;
    while (first > thread->intervals.items && first[-1].state == THREAD_RUNNABLE)
        first--;
    struct queue_wait wait = {.thread = thread,
                              .ready_ns = first->start_ns,
                              .start_ns = first->start_ns,
                              .first = first,
                              .next = first,
                              .preempted = first->flags & INTERVAL_PREEMPTED};
    if (first > thread->intervals.items && state_is_blocked(first[-1].state))
        wait.ready_ns = sleep_window(thread, first - 1).end_ns;
    uint64_t longest_ns = 0;
    for (; wait.next < intervals_end(thread) && wait.next->state == THREAD_RUNNABLE; wait.next++) {
        const struct window part = interval_window(thread, wait.next);
        wait.end_ns = part.end_ns;
        if (window_ns(part) >= longest_ns) {
            longest_ns = window_ns(part);
            wait.cpu = wait.next->cpu;
        }
    }
    return wait;
}

uint64_t loss_end_ns(const struct model *model, struct window window)
{
    const size_t begun = vec_first_from(&model->gaps, start_ns, window.end_ns);
    uint64_t end_ns = 0;
    for (size_t i = sub_or_zero(begun, MAX_GAP_LOOKS); i < begun; i++) {
        const struct gap *gap = &model->gaps.items[i];
        const bool hides_switches = gap->what == LOST_KERNEL_EVENTS || gap->what == LOST_SIDEBAND;
        if (hides_switches && gap->end_ns >= window.start_ns)
            end_ns = max_u64(end_ns, gap->end_ns);
    }
    return end_ns;
}

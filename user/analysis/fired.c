#include "analysis/fired.h"

static const struct stall *main_stall(const struct fired *fired, const struct stalls *stalls)
{
    const struct stall *best = NULL;
    uint64_t best_ns = 0;
    vec_foreach(stall, stalls) {
        const uint64_t share_ns =
            stall->thread == fired->thread
                ? window_share(stall->duration_ns, stall_window(stall), fired->window)
                : 0;
        if (share_ns > best_ns) {
            best = stall;
            best_ns = share_ns;
        }
    }
    return best;
}

void fired_init(struct fired *fired, const struct trigger *trigger, const struct ledger *ledger,
                const struct stalls *stalls)
{
    const struct window window = {trigger->time_ns - trigger->duration_ns, trigger->time_ns};
    *fired = (struct fired){.trigger = trigger, .window = window};
    if (trigger->thread == THREAD_NONE)
        return;
    const struct thread *thread = &ledger->model->threads.items[trigger->thread];
    fired->thread = thread;
    fired->during = totals_within(thread, window);
    /* What was timed may have begun before the recording. */
    fired->during.unknown_ns =
        sub_or_zero(window_ns(window), fired->during.running_ns + fired->during.runnable_ns +
                                           fired->during.blocked_ns);

    const struct syscall *call = thread_syscall_at(thread, window_middle_ns(window));
    if (call && is_most_of(window_ns(window_clip(syscall_window(call), window)), window_ns(window)))
        fired->syscall = call;

    const struct interval *middle = thread_interval_at(thread, window_middle_ns(window));
    const struct place marked = place_of_mark(thread, trigger->time_ns);
    if (marked.user && (!trigger->duration_ns || trigger->has_indicator))
        fired->place = marked;
    else if (middle && middle->state != THREAD_RUNNING &&
             !is_most_of(fired->during.running_ns, window_ns(window)))
        fired->place = place_near_wait(thread, middle);
    else
        fired->place = place_of_running(thread, window);

    const struct stall *stall = main_stall(fired, stalls);
    if (stall)
        explain(&fired->explanation, ledger, stall, EFFORT_FULL);
}

void fired_fini(struct fired *fired)
{
    explanation_fini(&fired->explanation);
}

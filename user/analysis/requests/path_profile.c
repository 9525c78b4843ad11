/*
 * A step on a CPU is shared among its ticks. Most steps of a quick request have none, and take a
 * nearby tick that fell into a request of the same kind. That is a guess about the one request, but
 * a fair sample of them all.
 */
#include "analysis/requests/path_profile.h"

#define MAX_TICKS 64
#define MAX_LOOKS 32

static bool fell_into_kind(const struct thread *thread, const struct sample *tick,
                           const struct request_kind *kind, bool is_server)
{
    if (tick->kind != SAMPLE_TICK || !is_server)
        return tick->kind == SAMPLE_TICK;
    const size_t next = vec_first_from(&thread->requests, window.end_ns, tick->time_ns);
    const struct request *request =
        next < thread->requests.count ? &thread->requests.items[next] : NULL;
    return request && request->window.start_ns <= tick->time_ns &&
           request->endpoint == kind->endpoint &&
           window_ns(request->window) >= kind->durations.start_ns &&
           window_ns(request->window) < kind->durations.end_ns;
}

/* Only earlier ticks serve, since every model of a series has those. */
static struct code_place borrow_place(const struct path_step *step, size_t after,
                                      const struct request_kind *kind)
{
    const struct thread *thread = step->longest.thread;
    const bool is_server = thread == kind->server && step->cause != CAUSE_QUEUED;
    for (size_t i = after; i > sub_or_zero(after, MAX_LOOKS); i--) {
        const struct sample *tick = &thread->samples.items[i - 1];
        if (fell_into_kind(thread, tick, kind, is_server))
            return (struct code_place){tick->user, tick->kernel, .is_inferred = true};
    }
    return (struct code_place){0};
}

static void add_run(struct profile_tally *tally, const struct model_index *index,
                    struct spent_time spent, const struct path_step *step,
                    const struct request_kind *kind)
{
    const struct thread *thread = spent.thread;
    const size_t first = vec_first_from(&thread->samples, time_ns, step->window.start_ns);
    const size_t count =
        sub_or_zero(vec_first_from(&thread->samples, time_ns, step->window.end_ns), first);
    const size_t looks = min_u64(count, MAX_TICKS);
    const struct sample *ticks[MAX_TICKS];
    size_t found = 0;
    for (size_t i = 0; i < looks; i++) {
        ticks[found] = &thread->samples.items[first + i * count / looks];
        found += ticks[found]->kind == SAMPLE_TICK;
    }
    if (!found) {
        spent.place = place_made_exact(index, thread, window_pick_ns(step->window),
                                       borrow_place(step, first, kind));
        spent.count = spent.place.user && !spent.place.is_inferred;
        profile_tally_add(tally, spent);
    }
    const struct window whole = {0, spent.time_ns};
    for (size_t i = 0; i < found; i++) {
        spent.place = (struct code_place){.user = ticks[i]->user, .kernel = ticks[i]->kernel};
        spent.time_ns = window_ns(window_nth(whole, i, found));
        profile_tally_add(tally, spent);
    }
}

void path_profile_add(struct profile_tally *tally, const struct model_index *index,
                      const struct path_steps *steps, const struct request_kind *kind)
{
    uint64_t duration_ns = 0, passed_ns = 0, added_ns = 0;
    vec_foreach(step, &steps->list)
        duration_ns += window_ns(step->window);
    vec_foreach(step, &steps->list) {
        passed_ns += window_ns(step->window);
        struct spent_time spent = {.thread = step->longest.thread,
                                   .cause = cause_name(step->cause),
                                   .is_on_cpu = step_is_on_cpu(step),
                                   .time_ns = scale_u64(kind->weight_ns, passed_ns, duration_ns) -
                                              added_ns,
                                   .count = 1};
        added_ns += spent.time_ns;
        if (spent.is_on_cpu) {
            add_run(tally, index, spent, step, kind);
            continue;
        }
        spent.place = step_place(index, step);
        spent.call = step->kind == STEP_PARKED
                         ? NULL
                         : thread_syscall_at(spent.thread, window_middle_ns(step->window));
        profile_tally_add(tally, spent);
    }
}

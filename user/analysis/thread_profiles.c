/*
 * Each target's time by cause and stack, which adds up to its totals.
 *
 * A thread's running time is shared equally among its ticks. Both are known for the whole recording
 * from the lessons, so a tick's worth does not depend on where windows are cut. A wait counts in
 * the model that owns its end, under the thread's own cause: it is not handed over to the waker.
 */
#include "analysis/context.h"
#include "analysis/index/exact_stacks.h"
#include "analysis/profile_tally.h"
#include "runtimes/frames.h"

/* Intel PT's calls are looked at so many times in all, at even steps of running time. */
#define PT_MOMENTS 20000
#define LEAST_PT_STEP_NS 100

struct thread_profiler {
    struct analysis *analysis;
    const struct model_index *index;
    struct model_index sampled; /* the same without Intel PT, which is asked only where it pays */
    uint64_t pt_step_ns;        /* 0 if it is not asked at all */
    struct profile_tally tally;
    struct path path;
};

/* ---- On a CPU ---- */

static bool is_own_tick(const struct model *model, const struct sample *sample)
{
    return sample->kind == SAMPLE_TICK && model_owns(model, sample->time_ns);
}

static void count_ticks(struct thread_ticks *ticks, const struct model *model,
                        const struct thread *thread)
{
    vec_foreach(sample, &thread->samples) {
        if (!is_own_tick(model, sample))
            continue;
        ticks->first_ns = ticks->count++ ? ticks->first_ns : sample->time_ns;
        ticks->has_kernel |= sample->kernel != NULL;
    }
    if (model_is_last(model))
        ticks->running_ns = state_times_of_life(thread).running_ns;
}

void thread_profiles_learn(const struct model_index *index)
{
    struct lessons *lessons = index->lessons;
    while (lessons->ticks.count < index->model->threads.count)
        *vec_add(&lessons->ticks) = (struct thread_ticks){0};
    vec_foreach(thread, &index->model->threads)
        count_ticks(&lessons->ticks.items[index_id_of(index, thread)], index->model, thread);
}

static struct thread_ticks ticks_of(const struct model_index *index, const struct thread *thread)
{
    struct thread_ticks ticks = {0};
    if (index_id_of(index, thread) < index->lessons->ticks.count)
        return index->lessons->ticks.items[index_id_of(index, thread)];
    count_ticks(&ticks, index->model, thread);
    return ticks;
}

/*
 * What all its ticks stand for. A thread that runs in short bursts may get fewer than its due, but
 * without privileges, the missing ones are those in the kernel. A recording without switches has
 * only the ticks to go by.
 */
static uint64_t sampled_ns(const struct model *model, struct thread_ticks ticks)
{
    const uint64_t period_ns = min_u64(model->sample_period_ns, NS_PER_S);
    if (!ticks.running_ns && !model->counts.switches)
        return ticks.count * (period_ns ? period_ns : NS_PER_MS);
    if (ticks.has_kernel && period_ns)
        return min_u64(ticks.running_ns, (2 * ticks.count + 2) * period_ns);
    const bool are_enough = ticks.running_ns <= (ticks.count + ticks.count / 4 + 2) * period_ns;
    return ticks.count && (are_enough || !period_ns) ? ticks.running_ns : ticks.count * period_ns;
}

static void add_running(struct thread_profiler *profiler, const struct thread *thread,
                        struct code_place place, uint64_t time_ns)
{
    profile_tally_add(&profiler->tally, (struct spent_time){.thread = thread,
                                                            .cause = cause_name(CAUSE_RUNNING),
                                                            .place = place,
                                                            .is_on_cpu = true,
                                                            .time_ns = time_ns,
                                                            .count = place.user || place.kernel});
}

static void add_ticks(struct thread_profiler *profiler, const struct thread *thread,
                      struct thread_ticks ticks, uint64_t all_ns)
{
    uint64_t odd_ns = all_ns % ticks.count; /* goes to the first */
    vec_foreach(sample, &thread->samples) {
        if (!is_own_tick(profiler->index->model, sample))
            continue;
        const uint64_t time_ns =
            all_ns / ticks.count + (sample->time_ns == ticks.first_ns ? odd_ns : 0);
        odd_ns = 0;
        add_running(profiler, thread,
                    (struct code_place){.user = sample->user, .kernel = sample->kernel}, time_ns);
        series_add(&profiler->analysis->report->cpu_series,
                   (struct rank){time_ns, sample->time_ns, thread->tid});
    }
}

/* A moment is drawn from each step, so that no loop of the program keeps time with them. */
static void add_pt_moments(struct thread_profiler *profiler, const struct thread *thread,
                           uint64_t running_ns)
{
    const uint64_t count = (running_ns + profiler->pt_step_ns - 1) / profiler->pt_step_ns;
    const struct interval *interval = thread->intervals.items;
    uint64_t passed_ns = 0; /* the running time before that interval */
    for (uint64_t i = 0; i < count; i++) {
        const struct window step = window_nth((struct window){0, running_ns}, i, count);
        const uint64_t drawn_ns = window_pick_ns(step);
        for (; interval < vec_last(&thread->intervals); interval++) {
            const uint64_t length_ns = interval->state == THREAD_RUNNING
                                           ? window_ns(interval_window(thread, interval))
                                           : 0;
            if (drawn_ns < passed_ns + length_ns)
                break;
            passed_ns += length_ns;
        }
        add_running(profiler, thread,
                    place_made_exact(profiler->index, thread,
                                     interval->start_ns + drawn_ns - passed_ns,
                                     (struct code_place){0}),
                    window_ns(step));
    }
}

/* Without switches, a thread is known to run only where its branches show it in user mode. */
static void add_pt_moments_of_life(struct thread_profiler *profiler, const struct thread *thread)
{
    const struct window life = {thread->start_ns, thread->end_ns};
    const uint64_t count = (window_ns(life) + profiler->pt_step_ns - 1) / profiler->pt_step_ns;
    for (uint64_t i = 0; i < count; i++) {
        const struct window step = window_nth(life, i, count);
        const struct stack *calls =
            exact_stack_in_user_mode_at(profiler->index->exact, thread, window_pick_ns(step));
        if (calls)
            add_running(profiler, thread,
                        (struct code_place){calls, .is_partial = !frames_reach_entry(calls)},
                        window_ns(step));
    }
}

static void add_cpu_time(struct thread_profiler *profiler, const struct thread *thread)
{
    const struct model *model = profiler->index->model;
    const struct thread_ticks ticks = ticks_of(profiler->index, thread);
    const uint64_t all_ns = sampled_ns(model, ticks);
    if (ticks.count)
        add_ticks(profiler, thread, ticks, all_ns);
    if (!ticks.count && profiler->pt_step_ns && !ticks.running_ns && !model->counts.switches)
        add_pt_moments_of_life(profiler, thread);
    else if (!ticks.count && profiler->pt_step_ns)
        add_pt_moments(profiler, thread, ticks.running_ns);
    else if (model_is_last(model) && ticks.running_ns > all_ns)
        add_running(profiler, thread, (struct code_place){0}, ticks.running_ns - all_ns);
}

/* ---- Waiting ---- */

static bool holds_up_request(const struct model_index *index, const struct spent_time *wait,
                             struct window sleep)
{
    const struct thread *thread = wait->thread;
    const size_t next = vec_first_from(&thread->requests, window.end_ns, sleep.end_ns);
    return next < thread->requests.count &&
           thread->requests.items[next].window.start_ns <= sleep.start_ns &&
           !index_stack_is(index, wait->place.user, frames_are_idle) &&
           !thread_runs_goroutines(index, thread);
}

static bool is_idleness(struct thread_profiler *profiler, const struct spent_time *wait,
                        struct window sleep, struct sleep_class class)
{
    const struct model_index *index = profiler->index;
    if (class.need >= NEED_REPLY || holds_up_request(index, wait, sleep))
        return class.cause == CAUSE_IDLE;
    if (class.cause == CAUSE_UNKNOWN && !index->model->has_wakeups)
        return index_stack_is(index, wait->place.user, frames_are_idle);
    if (class.need == NEED_NONE || !class.has_waker)
        return true;
    attribute(&profiler->analysis->attributor, wait->thread, sleep,
              (struct attribute_options){.effort = EFFORT_BRIEF}, &profiler->path);
    return !profiler->path.segments.count || profiler->path.segments.items->cause == CAUSE_IDLE;
}

static void add_sleep(struct thread_profiler *profiler, struct spent_time wait,
                      const struct interval *interval)
{
    const struct window sleep = sleep_window(wait.thread, interval);
    const struct sleep_class class =
        sleep_class_of(&profiler->analysis->attributor.sleeps, wait.thread, interval);
    wait.is_idle = is_idleness(profiler, &wait, sleep, class);
    wait.cause = wait.is_idle                         ? cause_name(CAUSE_IDLE)
                 : class.cause == CAUSE_WAKER_DELAYED ? "other_thread"
                                                      : cause_name(class.cause);
    const uint64_t whole_ns = wait.time_ns;
    wait.time_ns = min_u64(window_ns(sleep), whole_ns);
    wait.count = wait.time_ns > 0;
    profile_tally_add(&profiler->tally, wait);

    /* The wait for a CPU begins with the wake-up, and is counted when it ends. */
    wait.is_idle = false;
    wait.cause = cause_name(CAUSE_WAKEUP_LATENCY);
    wait.time_ns = whole_ns - wait.time_ns;
    wait.count = 0;
    if (wait.time_ns)
        profile_tally_add(&profiler->tally, wait);
}

static void add_queue_wait(struct thread_profiler *profiler, struct spent_time wait,
                           struct window window)
{
    const struct path *path = &profiler->path;
    attribute(&profiler->analysis->attributor, wait.thread, window,
              (struct attribute_options){.effort = EFFORT_BRIEF}, &profiler->path);
    bool is_counted[CAUSES] = {0};
    vec_foreach(segment, &path->segments) {
        const enum cause cause =
            segment->link ? path_link(path, path_link(path, segment->link)->first)->sleep.cause
                          : segment->cause;
        wait.cause = cause_name(cause);
        wait.time_ns = window_ns(segment->window);
        wait.count = !is_counted[cause];
        is_counted[cause] = true;
        profile_tally_add(&profiler->tally, wait);
    }
}

static void add_waits(struct thread_profiler *profiler, const struct thread *thread)
{
    const struct model_index *index = profiler->index;
    vec_foreach(interval, &thread->intervals) {
        const struct window window = window_clip(interval_window(thread, interval),
                                                 (struct window){thread->start_ns, thread->end_ns});
        if (!interval_is_off_cpu(interval) || !window_ns(window) ||
            !model_owns(index->model, window.end_ns))
            continue;
        const bool asks_pt = profiler->pt_step_ns && window_ns(window) >= index->min_piece_ns;
        const struct spent_time wait = {
            .thread = thread,
            .place = place_of_wait(asks_pt ? index : &profiler->sampled, thread, interval),
            .call = thread_syscall_at(thread, window.start_ns),
            .time_ns = window_ns(window)};
        if (interval->state == THREAD_RUNNABLE)
            add_queue_wait(profiler, wait, window);
        else
            add_sleep(profiler, wait, interval);
    }
}

static uint64_t pt_step_ns(const struct analysis *analysis)
{
    if (!analysis->profiles_calls)
        return 0;
    const struct model *model = analysis->index.model;
    uint64_t looked_at_ns = 0;
    vec_foreach(thread, &model->threads)
        if (thread->is_target)
            looked_at_ns += model->counts.switches ? state_times_of_life(thread).running_ns
                                                   : thread->end_ns - thread->start_ns;
    return max_u64(looked_at_ns / PT_MOMENTS, LEAST_PT_STEP_NS);
}

void thread_profiles_add(struct analysis *analysis)
{
    struct report *report = analysis->report;
    struct thread_profiler profiler = {analysis, &analysis->index, analysis->index,
                                       .pt_step_ns = pt_step_ns(analysis)};
    profiler.sampled.exact = NULL;
    vec_foreach(thread, &analysis->index.covered) {
        if (!thread->is_target)
            continue;
        add_cpu_time(&profiler, thread);
        if (!analysis->options.is_for_text_only)
            add_waits(&profiler, thread);
        profile_tally_move(&profiler.tally, &report->profile, &report->store, false);
    }
    path_fini(&profiler.path);
}

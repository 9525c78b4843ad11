/* The thread was stopped by a signal, held by a debugger, or frozen with its cgroup. */
#include "analysis/causes/cause.h"

#include <string.h>

/* A stop rouses a sleeper, who may then wait for a CPU, run, and be queued once more. */
#define MAX_STEPS_FROM_SLEEP 8

static bool is_stopped(const struct interval *interval)
{
    return interval->state == THREAD_STOPPED || interval->state == THREAD_TRACED ||
           interval->state == THREAD_FROZEN;
}

/* Without a record of it, the state still tells the kind. */
static struct stop stop_of(const struct thread *thread, const struct interval *interval)
{
    const size_t index = vec_first_from(&thread->stops, time_ns, interval->start_ns);
    if (index < thread->stops.count &&
        thread->stops.items[index].time_ns < interval_end_ns(thread, interval))
        return thread->stops.items[index];
    return (struct stop){.by = THREAD_NONE,
                         .kind = interval->state == THREAD_FROZEN   ? STOP_FREEZER
                                 : interval->state == THREAD_TRACED ? STOP_PTRACE
                                                                    : STOP_SIGNAL};
}

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    (void)index;
    return is_stopped(sleep->interval);
}

/* Whether the thread does next to nothing between the stop and a sleep, in that direction. */
static bool borders_on_sleep(const struct model_index *index, const struct sleep *stop,
                             ptrdiff_t step)
{
    const struct thread *thread = stop->thread;
    uint64_t ran_ns = 0;
    ptrdiff_t at = stop->interval - thread->intervals.items;
    for (uint32_t steps = 0; steps < MAX_STEPS_FROM_SLEEP; steps++) {
        at += step;
        if (at < 0 || (size_t)at >= thread->intervals.count)
            return true;
        const struct interval *interval = &thread->intervals.items[at];
        if (interval->state == THREAD_SLEEPING)
            return true;
        ran_ns +=
            interval->state == THREAD_RUNNING ? window_ns(interval_window(thread, interval)) : 0;
        if (ran_ns >= index->min_piece_ns)
            return false;
    }
    return false;
}

static bool main_thread_is_stopped(const struct model_index *index, const struct sleep *stop)
{
    const uint64_t at_ns = window_middle_ns(stop->window);
    const thread_id id = model_find_thread(index->model, stop->thread->pid, at_ns);
    const struct interval *interval =
        id == THREAD_NONE ? NULL : thread_interval_at(index_thread(index, id), at_ns);
    return interval && is_stopped(interval);
}

/*
 * A stop usually takes a whole process. Its main thread always reports it, and the others only if
 * they had something to do. The tracer holds a command that it launches until all is set up.
 */
static bool is_harmless(const struct model_index *index, const struct sleep *sleep)
{
    const thread_id by = stop_of(sleep->thread, sleep->interval).by;
    if (by != THREAD_NONE && index_thread(index, by)->is_tracer)
        return true;
    return sleep->thread->tid != sleep->thread->pid && main_thread_is_stopped(index, sleep) &&
           borders_on_sleep(index, sleep, -1) && borders_on_sleep(index, sleep, 1);
}

static void blame_stopper(struct blame *blame, const struct segment *segment)
{
    const thread_id by = stop_of(segment->thread, segment->interval).by;
    if (by != THREAD_NONE && index_thread(blame->index, by) != segment->thread)
        blame_charge(blame, &(struct culprit){.thread = index_thread(blame->index, by),
                                              .share_ns = window_ns(segment->window),
                                              .window = segment->window,
                                              .role = CULPRIT_ACTED});
}

static void describe(struct story *story, const struct cause_view *view)
{
    static const char *const kinds[] = {
        [STOP_SIGNAL] = "signal", [STOP_PTRACE] = "ptrace", [STOP_FREEZER] = "freezer"};
    const struct stop stop = stop_of(view->segment->thread, view->segment->interval);
    const char *signal = stop.kind == STOP_SIGNAL && stop.signal ? sigabbrev_np(stop.signal) : NULL;
    story_name(story, "stopped_by", kinds[stop.kind]);
    if (signal)
        phrase_add(&story->text, "SIG%s", signal);
    else
        phrase_add(&story->text, "%s",
                   stop.kind == STOP_SIGNAL   ? "a signal"
                   : stop.kind == STOP_PTRACE ? "ptrace"
                                              : "its cgroup's freezer");
    if (view->culprit_count) {
        phrase_add(&story->text, stop.kind == STOP_SIGNAL ? " from " : ", used by ");
        phrase_task(&story->text, view->shown->task);
    }
    phrase_add(&story->summary, "was stopped by %s", story->text.text);
    story_say(story, "stopped_by", "stopped by");
}

static void advise(struct story *story, const struct cause_view *view)
{
    const struct thread *thread = view->segment->thread;
    const struct thread *by = view->culprit_count ? view->culprits->thread : NULL;
    if (by)
        story_advise(story, "keep %s from stopping %s", story_name_apart(story, by, thread),
                     story_name_apart(story, thread, by));
}

const struct cause_rules stopped_rules = {
    .name = "stopped",
    .meaning = "it was stopped from outside",
    .is_stall = true,
    .claims_sleep = claims_sleep,
    .is_harmless = is_harmless,
    .blame = blame_stopper,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){{"stopped_by", false}, {NULL, false}},
};

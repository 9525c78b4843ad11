/*
 * The thread was runnable while its cgroup's CPU quota was spent. The kernel counts how long that
 * lasted, but not when; it is taken to be the start of the wait.
 */
#include "analysis/causes/run_queue.h"
#include "base/function_name.h"
#include "base/text.h"

#include <string.h>

/* The recorder reports a throttle as the wait ends, or just after. NULL if there was none. */
static const struct throttle *throttle_of(const struct queue_wait *wait)
{
    const struct thread *thread = wait->thread;
    const size_t index = vec_count_up_to(&thread->throttles, end_ns, wait->start_ns);
    if (index == thread->throttles.count)
        return NULL;
    const struct throttle *throttle = &thread->throttles.items[index];
    uint64_t latest_ns = wait->end_ns;
    if (wait->next == intervals_end(thread))
        latest_ns = UINT64_MAX;
    else if (wait->next->state == THREAD_RUNNING)
        latest_ns = interval_end_ns(thread, wait->next);
    return throttle->end_ns <= latest_ns && throttle->throttled_ns ? throttle : NULL;
}

static struct window held_window(const struct queue_wait *wait, const struct throttle *throttle)
{
    const uint64_t length_ns = min_u64(throttle->throttled_ns, window_ns(queue_wait_window(wait)));
    return (struct window){wait->ready_ns, wait->ready_ns + length_ns};
}

static bool claims_within(const struct model_index *index, const struct segment *rest,
                          struct claim *claim)
{
    (void)index;
    if (rest->interval->state != THREAD_RUNNABLE || !rest->thread->throttles.count)
        return false;
    const struct queue_wait wait = queue_wait_around(rest->thread, rest->interval);
    const struct throttle *throttle = throttle_of(&wait);
    if (!throttle)
        return false;
    claim->taken = window_clip(held_window(&wait, throttle), rest->window);
    claim->resume_ns = claim->taken.end_ns;
    return window_ns(claim->taken);
}

/*
 * The recording gives only a thread's innermost and outermost quota. A thread with the same
 * innermost one as the held thread is under every quota that the held thread is under.
 */
static bool shares_quota(const struct thread *thread, const struct thread *held, uint32_t group)
{
    const uint32_t *groups = thread->quota_groups;
    return thread == held || (groups[0] && groups[0] == held->quota_groups[0]) ||
           (group && (groups[0] == group || groups[1] == group));
}

/*
 * Gives the CPU time spent from the quota in the period before the throttling. With that total
 * already known, it shares the segment out among those who spent it.
 */
static uint64_t walk_spenders(struct blame *blame, const struct segment *segment, uint64_t total_ns)
{
    const struct queue_wait wait = queue_wait_around(segment->thread, segment->interval);
    const struct throttle *throttle = throttle_of(&wait);
    const struct window period = {sub_or_zero(wait.ready_ns, throttle->period_ns), wait.ready_ns};
    uint64_t spent_ns = 0;
    for (size_t cpu = 0; cpu < blame->index->model->cpus.count; cpu++)
        for (struct slice_walk walk = blame_walk(blame, segment, (uint16_t)cpu, period);
             slice_walk_next(&walk);) {
            if (!slice_is_task(walk.slice) ||
                !shares_quota(index_thread(blame->index, walk.slice->thread), wait.thread,
                              throttle->group))
                continue;
            spent_ns += window_ns(walk.part);
            blame_charge_slice(
                blame, &walk,
                scale_u64(window_ns(segment->window), window_ns(walk.part), total_ns));
        }
    return spent_ns;
}

static void blame_spenders(struct blame *blame, const struct segment *segment)
{
    walk_spenders(blame, segment, walk_spenders(blame, segment, 0));
}

static const struct throttle *throttle_in(const struct cause_view *view)
{
    const struct queue_wait wait =
        queue_wait_around(view->segment->thread, view->segment->interval);
    return throttle_of(&wait);
}

/* Whether the largest spender took more than all the others. */
static bool spent_most(const struct cause_view *view)
{
    uint64_t total_ns = 0;
    for (size_t i = 0; i < view->culprit_count; i++)
        total_ns += view->culprits[i].share_ns;
    return is_most_of(view->culprits->share_ns, total_ns);
}

static void describe(struct story *story, const struct cause_view *view)
{
    const struct throttle *throttle = throttle_in(view);
    run_queue_facts(story, view);
    story_number(story, "throttled_ns", (int64_t)view->share_ns);
    story_name(story, "cgroup", throttle->cgroup);
    story_number(story, "quota_ns", (int64_t)throttle->quota_ns);
    story_number(story, "period_ns", (int64_t)throttle->period_ns);

    phrase_add(&story->text, "%s per %s", text_duration(throttle->quota_ns).text,
               text_duration(throttle->period_ns).text);
    phrase_add(&story->summary, "ran out of its CPU quota of %s", story->text.text);
    if (view->culprit_count && view->culprits->thread == view->segment->thread &&
        spent_most(view)) {
        phrase_add(&story->summary, ", which it spent itself");
        phrase_place(&story->summary, &view->shown->place);
    } else if (view->culprit_count) {
        phrase_add(&story->summary, ", spent by ");
        story_summarise_culprits(story, view);
    }
    phrase_add(&story->text, " for ");
    phrase_name(&story->text, *throttle->cgroup ? throttle->cgroup : "its cgroup", STORY_COLUMNS);
    phrase_add(&story->text, "; throttled for %s", text_duration(view->share_ns).text);
    story_say(story, "quota", "quota");
    story_culprits(story, view, "spent by");
}

static void advise(struct story *story, const struct cause_view *view)
{
    const struct throttle *throttle = throttle_in(view);
    story_advise(story, "raise the quota above %s per %s", text_duration(throttle->quota_ns).text,
                 text_duration(throttle->period_ns).text);
    if (!view->culprit_count)
        return;
    const struct thread *spender = view->culprits->thread, *held = view->segment->thread;
    const struct report_place *place = &view->shown->place;
    /* Another process of the same program does the same service's work. */
    const struct process *processes = view->index->model->processes.items;
    if (strcmp(processes[spender->process].name, processes[held->process].name) != 0)
        story_advise(story, "move %s to another cgroup", story_name_apart(story, spender, held));
    else if (place->function && !place->is_inferred &&
             (spender->pid == held->pid || spent_most(view)))
        story_advise(story, "spend less CPU time in %s",
                     text_function(place->function->name, STORY_COLUMNS / 2).text);
}

const struct cause_rules throttled_rules = {
    .name = "throttled",
    .meaning = "its cgroup's CPU quota ran out",
    .is_stall = true,
    .may_blame_itself = true,
    .claims_within = claims_within,
    .blame = blame_spenders,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){RUN_QUEUE_FACTS,
                                       {"throttled_ns", false},
                                       {"cgroup", false},
                                       {"quota_ns", false},
                                       {"period_ns", false},
                                       {NULL, false}},
};

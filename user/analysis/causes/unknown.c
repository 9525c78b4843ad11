/* No other cause has the evidence that it needs. The segment says what is missing. */
#include "analysis/causes/in_kernel.h"
#include "analysis/causes/run_queue.h"

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    (void)index;
    (void)sleep;
    return true;
}

static bool claims_slice(const struct model_index *index, const struct sched_slice *slice)
{
    (void)index;
    (void)slice;
    return true;
}

/* Where the input cannot tell a waker from a task that an interrupt happened to hit. */
static void blame_supposed_waker(struct blame *blame, const struct segment *segment)
{
    const struct interval *sleep = segment->interval;
    if (segment->missing == MISSING_KERNEL_STACK && sleep->context == CONTEXT_TASK &&
        sleep->waker != THREAD_NONE && sleep->waker != THREAD_IDLE_TASK &&
        index_thread(blame->index, sleep->waker) != segment->thread)
        blame_charge(blame, &(struct culprit){.thread = index_thread(blame->index, sleep->waker),
                                              .share_ns = window_ns(segment->window),
                                              .window = segment->window,
                                              .role = CULPRIT_ACTED});
}

static const char *missing_text(enum missing missing)
{
    static const char *const texts[] = {
        [MISSING_NOTHING] = "why it waited",
        [MISSING_LOST_EVENTS] = "what happened, as scheduler events were lost",
        [MISSING_OTHER_TASKS] = "who had the CPU",
        [MISSING_QUOTA] = "why it stayed queued on an idle CPU, with no CPU quota",
        [MISSING_STATE] = "the thread's state",
        [MISSING_WAKER] = "who or what ended the sleep",
        [MISSING_KERNEL_STACK] = "what it waited for in the kernel, which needs a kernel stack",
        [MISSING_TIME] = "the end of a chain of wake-ups that was too long to follow",
        [MISSING_HISTORY] = "its early part, which is further back than the analysis keeps",
    };
    return texts[missing];
}

static void describe(struct story *story, const struct cause_view *view)
{
    const struct interval *interval = view->segment->interval;
    const char *missing = missing_text(view->segment->missing);
    const bool is_queued = interval && interval->state == THREAD_RUNNABLE;
    const bool is_supposed = view->culprit_count && view->culprits->role == CULPRIT_ACTED;
    story->is_unproven = view->segment->missing == MISSING_LOST_EVENTS && !is_queued;
    if (is_queued)
        run_queue_facts(story, view);
    else if (interval)
        in_kernel_describe(story, view);
    phrase_add(&story->summary, is_queued            ? "waited for a CPU"
                                : story->is_unproven ? "may have waited"
                                                     : "waited");
    if (view->culprit_count) {
        phrase_add(&story->summary, " until ");
        phrase_task(&story->summary, view->shown->task);
        phrase_add(&story->summary, is_supposed ? " or an interrupt woke it" : " woke it");
    }
    phrase_add(&story->summary, "; the %s does not show %s",
               view->segment->missing == MISSING_HISTORY ? "report" : "recording", missing);
    story_culprits(story, view, "ended by");
    if (is_supposed)
        story_guess(story, "that it was that task, and not an interrupt on its CPU");
    else if (story->is_unproven)
        story_guess(story, "that it was held up for all of that time");
    story_name(story, "missing", missing);
    phrase_add(&story->text, "%s", missing);
    story_say(story, "missing", "missing");
}

static void advise(struct story *story, const struct cause_view *view)
{
    if (!view->index->model->has_wakeups && view->segment->missing != MISSING_LOST_EVENTS)
        story_advise(story, "record with hybridtrace --kernel");
}

const struct cause_rules unknown_rules = {
    .name = "unknown",
    .meaning = "the recording does not show why",
    .hands_over = true,
    .claims_sleep = claims_sleep,
    .claims_slice = claims_slice,
    .blame = blame_supposed_waker,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){{"missing", false}, {NULL, false}},
};

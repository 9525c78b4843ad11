/* The thread waited for CPython's global interpreter lock. index/gils.h knows who held it. */
#include "analysis/causes/gil.h"

#include "runtimes/frames.h"
#include "runtimes/python/frames.h"

/* How long a waiter runs between two sleeps: after a release that it missed, or after a timeout. */
#define LONGEST_RETRY_NS (100 * NS_PER_US)
#define LONGEST_TIMED_RETRY_NS NS_PER_MS
#define MAX_MIGRATIONS 4

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    return sleep->interval->state == THREAD_SLEEPING &&
           (gil_is_waited_for_in(index, sleep->thread, sleep->call) ||
            index_stack_is(index, sleep->place.user, python_frames_take_gil));
}

static bool continues(const struct model_index *index, const struct segment *last,
                      const struct segment *next)
{
    (void)index;
    const struct window between = {last->window.end_ns, next->window.start_ns};
    return state_times_within(last->thread, between).running_ns <
           (last->interval->context == CONTEXT_TASK ? LONGEST_RETRY_NS : LONGEST_TIMED_RETRY_NS);
}

/* Where the holder is unknown it gives NULL, and `until_ns` is when the next is known. */
static const struct thread *holder_at(const struct model_index *index, const struct thread *waiter,
                                      uint64_t at_ns, uint64_t *until_ns)
{
    const struct gil_tenure *tenure = gil_tenure_from(index, waiter, at_ns);
    if (!tenure)
        return NULL;
    const bool has_begun = tenure->start_ns <= at_ns;
    *until_ns = min_u64(*until_ns, has_begun ? tenure->end_ns : tenure->start_ns);
    return has_begun && tenure->thread != waiter ? tenure->thread : NULL;
}

static const struct thread *held_first_by(const struct model_index *index,
                                          const struct segment *sleep, uint64_t *until_ns)
{
    *until_ns = sleep_window(sleep->thread, sleep->interval).end_ns;
    return holder_at(index, sleep->thread, sleep->window.start_ns, until_ns);
}

const struct thread *gil_claim_runnable(const struct model_index *index, struct segment *piece)
{
    const struct thread *thread = piece->thread;
    const struct interval *sleep = piece->interval;
    if (!index->gils.count || !sleep || sleep->state != THREAD_RUNNABLE)
        return NULL;
    for (uint32_t looks = 0; looks < MAX_MIGRATIONS && sleep > thread->intervals.items &&
                             sleep->state == THREAD_RUNNABLE;
         looks++)
        sleep--;
    if (sleep->state != THREAD_SLEEPING || sleep->context == CONTEXT_TASK ||
        !gil_is_waited_for_in(index, thread, thread_syscall_at(thread, sleep->start_ns)))
        return NULL;
    const struct thread *holder =
        holder_at(index, thread, piece->window.start_ns, &piece->window.end_ns);
    piece->observed = piece->window;
    if (holder) {
        piece->interval = sleep;
        piece->cause = CAUSE_GIL;
        piece->is_stall = true;
    }
    return holder;
}

static void describe(struct story *story, const struct cause_view *view)
{
    phrase_add(&story->summary, "waited for the GIL");
    if (view->culprit_count) {
        phrase_add(&story->summary, ", held by ");
        story_summarise_culprits(story, view);
    }
    story_culprits(story, view, "held by");
}

static void advise(struct story *story, const struct cause_view *view)
{
    const struct report_place *place = view->culprit_count ? &view->shown->place : NULL;
    if (place && place->function && !place->is_inferred && !function_is_runtime(place->function))
        story_advise(story, "move the work of %.100s to another process", place->function->name);
    else
        story_advise(story, "use more processes and fewer threads");
}

const struct cause_rules gil_rules = {
    .name = "gil",
    .meaning = "it waited for the GIL",
    .is_stall = true,
    .hands_over = true,
    .claims_sleep = claims_sleep,
    .continues = continues,
    .held_first_by = held_first_by,
    .describe = describe,
    .advise = advise,
};

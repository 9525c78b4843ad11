/* The thread waited for a lock. Whoever woke it had held the lock. */
#include "analysis/causes/in_kernel.h"
#include "analysis/index/kernel_frames.h"
#include "analysis/index/locks.h"
#include "runtimes/frames.h"

/* How long a woken waiter takes to find the lock taken and sleep again. */
#define LONGEST_RETRY_NS (50 * NS_PER_US)

static bool is_shown(const struct model_index *index, const struct thread *thread,
                     const struct syscall *call, struct code_place place)
{
    return index_roles(index, call) & ROLE_LOCK || lock_key(index, thread, call) ||
           index_stack_is(index, place.user, frames_take_lock) ||
           index_stack_is(index, place.kernel, kernel_takes_lock);
}

/* A process seldom ends another's uninterruptible sleep, other than by unlocking. */
static bool is_likely(const struct model_index *index, const struct sleep *sleep)
{
    return sleep_is_uninterruptible(sleep) && sleep->waker && !sleep->waker->is_kernel_thread &&
           !index->model->lacks_wake_context && !(sleep->roles & ROLE_SPAWN) &&
           !kernel_wait_function(sleep->place.kernel);
}

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    return is_shown(index, sleep->thread, sleep->call, sleep->place) || is_likely(index, sleep);
}

/*
 * A waiter that is woken may find the lock taken again. Had it got the lock, it would have made
 * a syscall to wake the next waiter before it could wait once more.
 */
static bool continues(const struct model_index *index, const struct segment *last,
                      const struct segment *next)
{
    const struct thread *thread = last->thread;
    const struct syscall *before = thread_syscall_at(thread, last->interval->start_ns);
    const struct syscall *after = thread_syscall_at(thread, next->interval->start_ns);
    /* Where that syscall would not be recorded, its wake-up or the time with the lock shows. */
    if (before && after && after->flags & SYSCALL_WAITS_ONLY &&
        (after->flags & SYSCALL_AFTER_WAKING ||
         after->start_ns - before->end_ns >= LONGEST_RETRY_NS))
        return false;
    return before && after == before + 1 && lock_key(index, thread, before) &&
           lock_key(index, thread, before) == lock_key(index, thread, after);
}

static void describe(struct story *story, const struct cause_view *view)
{
    const struct segment *segment = view->segment;
    const bool is_sure = is_shown(view->index, segment->thread,
                                  thread_syscall_at(segment->thread, segment->interval->start_ns),
                                  place_sampled_at_wait(segment->thread, segment->interval));
    phrase_add(&story->summary, "%swaited for a lock", is_sure ? "" : "probably ");
    if (view->culprit_count) {
        phrase_add(&story->summary, " held by ");
        story_summarise_culprits(story, view);
    }
    story_culprits(story, view, "held by");
    in_kernel_describe(story, view);
    if (!is_sure)
        story_guess(story, "that it was a lock; there is no kernel stack to say so");
}

static void advise(struct story *story, const struct cause_view *view)
{
    if (!view->culprit_count || view->culprits->thread->is_kernel_thread)
        return;
    const char *holder = story_name_apart(story, view->culprits->thread, view->segment->thread);
    const struct report_place *place = &view->shown->place;
    if (place->function && !place->is_inferred)
        story_advise(story, "have %s hold the lock for less time in %.100s", holder,
                     place->function->name);
    else
        story_advise(story, "have %s hold the lock for less time", holder);
}

const struct cause_rules lock_wait_rules = {
    .name = "lock_wait",
    .meaning = "it waited for a lock",
    .is_stall = true,
    .hands_over = true,
    .claims_sleep = claims_sleep,
    .continues = continues,
    .describe = describe,
    .advise = advise,
    .facts = in_kernel_facts,
};

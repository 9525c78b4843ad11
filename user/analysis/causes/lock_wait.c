/* The thread slept for a lock, which whoever woke it had held; or it spun for one of the kernel's.
 */
#include "analysis/causes/in_kernel.h"
#include "analysis/causes/kernel_lock.h"
#include "analysis/index/kernel_frames.h"
#include "analysis/index/locks.h"
#include "base/function_name.h"
#include "runtimes/frames.h"

/* How long a woken waiter takes to find the lock taken and sleep again. */
#define LONGEST_RETRY_NS (50 * NS_PER_US)
#define LONGEST_RESUMING_NS (500 * NS_PER_US)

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
    return is_shown(index, sleep->thread, sleep->call, sleep->place) || is_likely(index, sleep) ||
           kernel_lock_slept_for(index, sleep->thread, sleep->interval);
}

/* HotSpot waits for a monitor in sleeps that time out. */
static bool is_resumed(const struct segment *last, const struct segment *next)
{
    const struct thread *thread = last->thread;
    if (last->interval->state != THREAD_SLEEPING || last->interval->context == CONTEXT_TASK)
        return false;
    const struct stack *place = place_sampled_at_wait(thread, last->interval).user;
    const struct window between = {last->window.end_ns, next->window.start_ns};
    return place && place == place_sampled_at_wait(thread, next->interval).user &&
           state_times_within(thread, between).running_ns <= LONGEST_RESUMING_NS;
}

/*
 * A waiter that is woken may find the lock taken again. Had it got the lock, it would have made
 * a syscall to wake the next waiter before it could wait once more.
 */
static bool continues(const struct model_index *index, const struct segment *last,
                      const struct segment *next)
{
    if (is_resumed(last, next))
        return true;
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

/* A sleep is handed to the holder, and comes here only if none is known. */
static void blame_holder(struct blame *blame, const struct segment *segment)
{
    if (segment->interval->state == THREAD_RUNNING)
        kernel_lock_blame_spin(blame, segment);
    else if (segment->link)
        blame_charge(blame, &(struct culprit){.thread = segment->thread,
                                              .share_ns = window_ns(segment->window),
                                              .window = segment->window,
                                              .interval = segment->interval,
                                              .role = CULPRIT_STALLED});
}

static void describe(struct story *story, const struct cause_view *view)
{
    const struct segment *segment = view->segment;
    const struct kernel_lock *lock = kernel_lock_of(view->index, segment);
    const bool spun = segment->interval->state == THREAD_RUNNING;
    const bool is_sure = spun || lock ||
                         is_shown(view->index, segment->thread,
                                  thread_syscall_at(segment->thread, segment->interval->start_ns),
                                  place_sampled_at_wait(segment->thread, segment->interval));
    phrase_add(&story->summary, "%s%s for %s", is_sure ? "" : "probably ", spun ? "spun" : "waited",
               lock ? lock->phrase : "a lock");
    if (view->culprit_count) {
        phrase_add(&story->summary, "%s held by ", spun ? ", probably" : lock ? "," : "");
        story_summarise_culprits(story, view);
    }
    kernel_lock_say(story, view->index, segment);
    story_culprits(story, view, "held by");
    if (lock) {
        story_name(story, "kernel_lock", lock->name);
        kernel_lock_say_holding(story, view, lock);
    }
    in_kernel_describe(story, view);
    if (spun && view->culprit_count)
        story_guess(story, "who held it; no other thread on a CPU had taken such a lock");
    if (!is_sure)
        story_guess(story, "that it was a lock; there is no kernel stack to say so");
}

static void advise_holder(struct story *story, const struct cause_view *view)
{
    if (!view->culprit_count || view->culprits->thread->is_kernel_thread)
        return;
    const char *holder = story_name_apart(story, view->culprits->thread, view->segment->thread);
    const struct report_place *place = &view->shown->place;
    if (place->function && !place->is_inferred)
        story_advise(story, "have %s hold the lock for less time in %s", holder,
                     text_function(place->function->name, STORY_COLUMNS / 2).text);
    else
        story_advise(story, "have %s hold the lock for less time", holder);
}

static void advise(struct story *story, const struct cause_view *view)
{
    const struct kernel_lock *lock = kernel_lock_of(view->index, view->segment);
    advise_holder(story, view);
    if (lock && lock->remedy)
        story_advise(story, "%s", lock->remedy);
}

const struct cause_rules lock_wait_rules = {
    .name = "lock_wait",
    .meaning = "it waited for a lock",
    .is_stall = true,
    .hands_over = true,
    .claims_sleep = claims_sleep,
    .claims_within = kernel_lock_claims_spin,
    .continues = continues,
    .blame = blame_holder,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){IN_KERNEL_FACTS, {"kernel_lock", false}, {NULL, false}},
};

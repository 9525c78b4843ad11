#include "analysis/causes/memory_limit.h"

#include "analysis/index/kernel_frames.h"

/* The kernel tries to reclaim just before it sleeps, and never sleeps for less than 10 ms. */
#define RECLAIM_TO_SLEEP_NS (200 * NS_PER_US)
#define LEAST_THROTTLE_NS (8 * NS_PER_MS)
/* A cgroup that was at its limit this near in time is taken to have evicted the thread's pages. */
#define FULL_FOR_NS NS_PER_S
#define MAX_LOOKS 8

struct held_sleep {
    const struct limit_hold *hold; /* NULL if no limit is known to be behind it */
    enum limit_effect effect;
};

static uint64_t distance_ns(const struct limit_hold *hold, uint64_t at_ns)
{
    return sub_or_zero(at_ns, hold->window.end_ns) + sub_or_zero(hold->window.start_ns, at_ns);
}

static const struct limit_hold *nearest_hold(const struct thread *thread, uint64_t at_ns,
                                             bool only_high)
{
    const size_t after = vec_count_up_to(&thread->limits, window.end_ns, at_ns);
    const struct limit_hold *nearest = NULL;
    for (size_t i = sub_or_zero(after, MAX_LOOKS);
         i < min_u64(after + MAX_LOOKS, thread->limits.count); i++) {
        const struct limit_hold *hold = &thread->limits.items[i];
        const bool fits = only_high ? hold->setting == SETTING_MEMORY_HIGH
                                    : limit_infos[hold->setting].kind == LIMIT_KIND_MEMORY;
        if (fits && (!nearest || distance_ns(hold, at_ns) < distance_ns(nearest, at_ns)))
            nearest = hold;
    }
    return nearest;
}

static bool is_over_high(const struct stack *kernel)
{
    static const char *const names[] = {"handle_over_high", NULL};
    static const char *const reclaim[] = {"try_to_free_", NULL};
    return stack_find(kernel, UINT32_MAX, names) && !stack_find(kernel, UINT32_MAX, reclaim);
}

static struct held_sleep held_sleep_of(const struct model_index *index, const struct thread *thread,
                                       const struct interval *sleep)
{
    const struct window window = sleep_window(thread, sleep);
    if (!thread->limits.count || sleep->state != THREAD_UNINTERRUPTIBLE)
        return (struct held_sleep){0};
    if (sleep->flags & INTERVAL_IO_WAIT) {
        const struct limit_hold *hold =
            sleep->flags & INTERVAL_REFAULT ? nearest_hold(thread, window.start_ns, false) : NULL;
        return (struct held_sleep){hold && distance_ns(hold, window.start_ns) <= FULL_FOR_NS ? hold
                                                                                             : NULL,
                                   EFFECT_REFAULTED};
    }
    const struct limit_hold *hold = nearest_hold(thread, window.start_ns, true);
    if (!hold)
        return (struct held_sleep){0};
    const struct stack *kernel = place_sampled_at_wait(thread, sleep).kernel;
    const bool is_throttled =
        kernel_wait_function(kernel)
            ? index_stack_is(index, kernel, is_over_high)
            : sleep->context != CONTEXT_TASK && window_ns(window) >= LEAST_THROTTLE_NS &&
                  hold->effect == EFFECT_RECLAIMED && hold->window.end_ns <= window.start_ns &&
                  distance_ns(hold, window.start_ns) <= RECLAIM_TO_SLEEP_NS;
    return (struct held_sleep){is_throttled ? hold : NULL, EFFECT_THROTTLED};
}

bool memory_limit_claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    return held_sleep_of(index, sleep->thread, sleep->interval).hold;
}

static struct limit_share share_of_interval(const struct cause_view *view,
                                            const struct interval *interval)
{
    const struct thread *thread = view->segment->thread;
    const struct window window =
        window_clip(state_is_blocked(interval->state) ? sleep_window(thread, interval)
                                                      : interval_window(thread, interval),
                    view->extent);
    const struct held_sleep sleep = held_sleep_of(view->index, thread, interval);
    if (!sleep.hold)
        return limit_within(thread, window, LIMIT_KIND_MEMORY);
    struct limit_share share = {.hold = sleep.hold, .held_ns = window_ns(window)};
    share.effect_ns[sleep.effect] = share.held_ns;
    return share;
}

struct limit_share memory_limit_behind(const struct cause_view *view)
{
    const struct thread *thread = view->segment->thread;
    if (!thread->limits.count)
        return (struct limit_share){0};
    struct limit_share sums[LIMIT_SETTINGS] = {0};
    const struct limit_share *longest = sums;
    for (size_t i = vec_index_at(&thread->intervals, start_ns, view->extent.start_ns);
         i < thread->intervals.count && thread->intervals.items[i].start_ns < view->extent.end_ns;
         i++) {
        const struct interval *interval = &thread->intervals.items[i];
        if (interval->state == THREAD_RUNNABLE)
            continue;
        const struct limit_share share = share_of_interval(view, interval);
        if (!share.hold)
            continue;
        struct limit_share *sum = &sums[share.hold->setting];
        sum->hold = share.hold;
        sum->held_ns += share.held_ns;
        for (enum limit_effect effect = 0; effect < LIMIT_EFFECTS; effect++)
            sum->effect_ns[effect] += share.effect_ns[effect];
        if (sum->held_ns > longest->held_ns)
            longest = sum;
    }
    return limit_explains(longest, view) ? *longest : (struct limit_share){0};
}

void memory_limit_describe(struct story *story, const struct limit_share *limit)
{
    static const char *const deeds[LIMIT_EFFECTS] = {
        [EFFECT_THROTTLED] = "was put to sleep for passing",
        [EFFECT_RECLAIMED] = "had to reclaim memory at",
        [EFFECT_MAJOR_FAULTS] = "read in pages that were probably evicted at",
        [EFFECT_REFAULTED] = "read pages again that were evicted at",
    };
    const enum limit_effect effect = limit_main_effect(limit);
    phrase_add(&story->summary, "%s its cgroup's ", deeds[effect]);
    phrase_limit(&story->summary, limit->hold);
    limit_describe(story, limit);
    if (effect == EFFECT_MAJOR_FAULTS)
        story_guess(story, "that the limit had evicted them; they may never have been read before");
}

void memory_limit_advise(struct story *story, const struct limit_share *limit)
{
    const enum limit_effect effect = limit_main_effect(limit);
    limit_advise(story, limit);
    if (effect == EFFECT_MAJOR_FAULTS || effect == EFFECT_REFAULTED)
        story_advise(story, "leave more of it to the page cache");
    else if (effect == EFFECT_RECLAIMED)
        story_advise(story, "use less memory in that cgroup, page cache included");
    else
        story_advise(story, "use less memory in that cgroup");
}

/* The thread slept until its time was up. */
#include "analysis/causes/cause.h"

#define SOFTIRQ_TIMER 1
#define SOFTIRQ_HRTIMER 8

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    (void)index;
    const struct interval *interval = sleep->interval;
    const bool is_soft_timer =
        interval->context == CONTEXT_SOFTIRQ &&
        (interval->context_number == SOFTIRQ_TIMER || interval->context_number == SOFTIRQ_HRTIMER);
    return !sleep_is_uninterruptible(sleep) &&
           (interval->context == CONTEXT_TIMER || is_soft_timer || sleep->roles & ROLE_TIMER ||
            syscall_timed_out(sleep->roles, sleep->call));
}

static void describe(struct story *story, const struct cause_view *view)
{
    (void)view;
    phrase_add(&story->summary, "slept until a timer ran out");
}

const struct cause_rules timer_rules = {
    .name = "timer",
    .meaning = "it slept on a timer",
    .claims_sleep = claims_sleep,
    .describe = describe,
};

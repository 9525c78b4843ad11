/*
 * The thread slept until another woke it. The sleep itself is no stall, so it is handed over; a
 * part gets this cause where that other thread, or one that it waited for, was stalled.
 */
#include "analysis/causes/cause.h"

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    (void)index;
    return sleep->waker && !sleep_is_uninterruptible(sleep);
}

const struct cause_rules waker_delayed_rules = {
    .name = "waker_delayed",
    .meaning = "the thread it waited for was stalled",
    .hands_over = true,
    .claims_sleep = claims_sleep,
};

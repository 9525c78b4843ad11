/* The thread slept until a packet arrived. */
#include "analysis/causes/cause.h"

#define SOFTIRQ_NET_RX 3

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    (void)index;
    return !sleep_is_uninterruptible(sleep) && sleep->interval->context == CONTEXT_SOFTIRQ &&
           sleep->interval->context_number == SOFTIRQ_NET_RX;
}

static void describe(struct story *story, const struct cause_view *view)
{
    (void)view;
    phrase_add(&story->summary, "waited for a peer on the network");
}

const struct cause_rules remote_rules = {
    .name = "remote",
    .meaning = "it waited for the network",
    .claims_sleep = claims_sleep,
    .describe = describe,
};

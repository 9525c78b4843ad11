/* The thread slept, and no work was waiting on that. analysis/idleness.h decides it. */
#include "analysis/causes/cause.h"

static void describe(struct story *story, const struct cause_view *view)
{
    (void)view;
    phrase_add(&story->summary, "waited for work");
}

const struct cause_rules idle_rules = {
    .name = "idle",
    .meaning = "it had nothing to do",
    .describe = describe,
};

/* The thread was on a CPU, and nothing else claims the time. */
#include "analysis/causes/cause.h"

static void describe(struct story *story, const struct cause_view *view)
{
    const struct thread *thread = view->segment->thread;
    const struct report_place place =
        place_for_report(thread, place_of_ticks(thread, view->extent), NULL);
    phrase_add(&story->summary, "ran");
    phrase_place(&story->summary, &place);
}

const struct cause_rules running_rules = {
    .name = "running",
    .meaning = "it ran",
    .describe = describe,
};

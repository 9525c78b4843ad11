/*
 * The tracer itself had the thread's CPU. That says nothing about the target, so
 * it is no stall, and the report gives the sum in one line.
 */
#include "analysis/causes/cause.h"

static bool claims_slice(const struct model_index *index, const struct sched_slice *slice)
{
    return slice_is_task(slice) && index_thread(index, slice->thread)->is_tracer;
}

static void describe(struct story *story, const struct cause_view *view)
{
    (void)view;
    phrase_add(&story->summary, "waited for the tracer");
}

const struct cause_rules tracer_rules = {
    .name = "tracer",
    .meaning = "the tracer was in its way",
    .claims_slice = claims_slice,
    .describe = describe,
};

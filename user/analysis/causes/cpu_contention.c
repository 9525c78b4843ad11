/* The thread was runnable while ordinary tasks had its CPU. */
#include "analysis/causes/run_queue.h"

static bool claims_slice(const struct model_index *index, const struct sched_slice *slice)
{
    (void)index;
    return slice_is_task(slice);
}

static void advise(struct story *story, const struct cause_view *view)
{
    if (!runners_advise(story, view) && run_queue_priority(view) > REAL_TIME_PRIORITIES)
        story_advise(story, "raise the priority of %s",
                     story_name_apart(story, view->segment->thread, view->culprits->thread));
}

const struct cause_rules cpu_contention_rules = {
    .name = "cpu_contention",
    .meaning = "others had its CPU",
    .is_stall = true,
    .claims_slice = claims_slice,
    .blame = runners_blame,
    .describe = runners_describe,
    .advise = advise,
    .facts = runner_facts,
};

/* The thread was runnable while a FIFO, RR or deadline task had its CPU. */
#include "analysis/causes/run_queue.h"

static bool claims_slice(const struct model_index *index, const struct sched_slice *slice)
{
    (void)index;
    return slice_is_task(slice) && slice->priority < REAL_TIME_PRIORITIES;
}

static void advise(struct story *story, const struct cause_view *view)
{
    if (!runners_advise(story, view) && view->culprits->priority > 0)
        story_advise(story, "give %s a real-time priority above %d",
                     story_name_apart(story, view->segment->thread, view->culprits->thread),
                     REAL_TIME_PRIORITIES - 1 - view->culprits->priority);
}

const struct cause_rules rt_preemption_rules = {
    .name = "rt_preemption",
    .meaning = "a real-time task had its CPU",
    .is_stall = true,
    .claims_slice = claims_slice,
    .blame = runners_blame,
    .describe = runners_describe,
    .advise = advise,
    .facts = runner_facts,
};

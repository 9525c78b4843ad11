/* The thread was runnable, and its CPU was idle. */
#include "analysis/causes/run_queue.h"
#include "base/text.h"

static bool claims_slice(const struct model_index *index, const struct sched_slice *slice)
{
    (void)index;
    return slice->thread == THREAD_IDLE_TASK;
}

static uint64_t stolen_ns(const struct cause_view *view)
{
    return cpu_stolen_ns(view->index->model, view->segment->interval->cpu, view->segment->window);
}

static void describe(struct story *story, const struct cause_view *view)
{
    const uint16_t cpu = run_queue_facts(story, view);
    phrase_add(&story->summary, "waited for the idle CPU %u to start it", cpu);
    phrase_add(&story->text, "nothing");
    if (stolen_ns(view)) {
        const struct short_text stolen = text_duration(stolen_ns(view));
        phrase_add(&story->summary, ", and the hypervisor took %s", stolen.text);
        phrase_add(&story->text, "; the hypervisor took %s", stolen.text);
        story_number(story, "steal_ns", (int64_t)stolen_ns(view));
    }
    run_queue_say_ran(story, "cpu_ran", cpu);
}

static void advise(struct story *story, const struct cause_view *view)
{
    if (is_most_of(stolen_ns(view), view->share_ns))
        story_advise(story, "ask for dedicated CPUs: the hypervisor ran something else");
}

const struct cause_rules wakeup_latency_rules = {
    .name = "wakeup_latency",
    .meaning = "an idle CPU was slow to start it",
    .is_stall = true,
    .claims_slice = claims_slice,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){RUN_QUEUE_FACTS, {"steal_ns", false}, {NULL, false}},
};

/* The thread slept uninterruptibly, and its kernel stack shows neither a lock nor I/O. */
#include "analysis/causes/in_kernel.h"
#include "analysis/index/kernel_frames.h"

static bool names_the_wait(const struct stack *kernel)
{
    return kernel_wait_function(kernel) != NULL;
}

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    return sleep_is_uninterruptible(sleep) &&
           index_stack_is(index, sleep->place.kernel, names_the_wait);
}

static void describe(struct story *story, const struct cause_view *view)
{
    phrase_add(&story->summary, "waited in the kernel's ");
    phrase_name(&story->summary, in_kernel_function(view->segment), STORY_COLUMNS / 2);
    if (view->culprit_count) {
        phrase_add(&story->summary, " for ");
        story_summarise_culprits(story, view);
    }
    in_kernel_describe(story, view);
    story_culprits(story, view, "ended by");
}

const struct cause_rules kernel_wait_rules = {
    .name = "kernel_wait",
    .meaning = "it waited inside the kernel",
    .is_stall = true,
    .hands_over = true,
    .claims_sleep = claims_sleep,
    .describe = describe,
    .facts = in_kernel_facts,
};

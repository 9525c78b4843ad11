/* The critical path of a launched command that serves no requests: its whole life. */
#include "analysis/context.h"
#include "analysis/requests/narration.h"

void command_add(struct analysis *analysis)
{
    const struct model_index *index = &analysis->index;
    if (index->lessons->endpoints.count || index->model->triggers.count)
        return;
    vec_foreach(thread, &index->covered) {
        const struct window life = {thread->launched_ns, thread->end_ns};
        if (!thread->launched_ns || !window_ns(life) || !model_is_last(index->model))
            continue;
        struct path_steps steps = {0};
        legs_of_command(index, thread, life, &steps.legs);
        steps_find(&steps, &analysis->attributor, EFFORT_FULL);
        if (steps.list.count)
            analysis->report->command =
                narrate_command(&analysis->explainer, &analysis->report->store, &steps, thread);
        steps_fini(&steps);
    }
}

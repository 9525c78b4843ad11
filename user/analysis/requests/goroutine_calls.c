/* A probed call of a goroutine moves between threads as a request does, and is told like one. */
#include "analysis/context.h"
#include "analysis/requests/narration.h"

const struct finding *goroutine_call_explain(struct analysis *analysis, const struct thread *thread,
                                             const struct loose_call *call)
{
    struct path_steps steps = {0};
    legs_of_goroutine_call(&analysis->attributor, thread, call, &steps.legs);
    steps_find(&steps, &analysis->attributor, EFFORT_FULL);
    const struct finding *finding =
        narrate_call(&analysis->explainer, &analysis->report->store, &steps, thread);
    steps_fini(&steps);
    return finding;
}

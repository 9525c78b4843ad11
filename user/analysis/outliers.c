#include "analysis/outliers.h"

#include "arch/x86_64/syscall.h"
#include "runtimes/frames.h"

#include <inttypes.h>

/* Those of one program's processes are alike if they are known to be in the same function. */
void outliers_add(struct outliers *outliers, const struct outlier *outlier)
{
    const struct thread *thread = outlier->thread;
    if (thread_was_absent(thread, outlier->window))
        return;
    const struct process *process =
        &outliers->analysis->index.model->processes.items[thread->process];
    const struct stack *own = outlier->place.is_inferred ? NULL : frames_own(outlier->place.user);
    const struct syscall *call = outlier->call;
    char scratch[SYSCALL_NAME_BYTES];
    char *key = xasprintf("%s\n%" PRIu32 "\n%s\n%s", process->name, own ? 0 : thread->tid,
                          own ? own->function->name : "",
                          call ? syscall_name(call->abi, call->number, scratch) : "");
    struct finding_group *group =
        groups_count(outliers->groups, store_text(&outliers->analysis->report->store, key),
                     (struct rank){outlier->duration_ns, outlier->window.start_ns, thread->tid});
    free(key);
    if (group) {
        group->origin = outliers->leaders.count;
        *vec_add(&outliers->leaders) = *outlier;
    }
}

void outliers_finish(struct outliers *outliers,
                     const struct finding *(*explain)(struct analysis *, const struct outlier *))
{
    groups_rank(outliers->groups);
    for (size_t i = 0; i < min_u64(outliers->groups->count,
                                   report_explained_groups(&outliers->analysis->options));
         i++) {
        struct finding_group *group = &outliers->groups->items[i];
        group->longest = explain(outliers->analysis, &outliers->leaders.items[group->origin]);
    }
    vec_fini(&outliers->leaders);
}

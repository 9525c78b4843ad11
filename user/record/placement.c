#include "record/placement.h"

#include "base/threads.h"
#include "record/perf/proc.h"

static void remove_cpus_of(uint32_t tid, cpu_set_t *cpus)
{
    cpu_set_t used;
    if (sched_getaffinity((pid_t)tid, sizeof(used), &used) != 0)
        return;
    CPU_AND(&used, &used, cpus);
    CPU_XOR(cpus, cpus, &used);
}

cpu_set_t placement_other_cpus(const struct target *target, const cpu_set_t *allowed)
{
    cpu_set_t others = *allowed;
    struct id_list tids = {0};
    for (size_t i = 0; i < target->pids.count && CPU_COUNT(&others); i++) {
        /* The leader mostly settles it, and spares us a list of thousands. */
        remove_cpus_of(target->pids.items[i], &others);
        if (CPU_COUNT(&others))
            proc_list_threads(target->pids.items[i], &tids);
    }
    for (size_t i = 0; i < tids.count && CPU_COUNT(&others); i++)
        remove_cpus_of(tids.items[i], &others);
    vec_fini(&tids);
    return CPU_COUNT(&others) ? others : *allowed;
}

void placement_give_way(const struct target *target)
{
    cpu_set_t allowed;
    if (target_has_ended(target) && !target->is_outlived)
        return;
    thread_become_background();
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        return;
    const cpu_set_t others = placement_other_cpus(target, &allowed);
    sched_setaffinity(0, sizeof(others), &others);
}

/* What `attribute` works out once for a whole recording. */
#include "analysis/attribute.h"

/* A short recording can afford to be exact, however crowded it is. */
#define FREE_STEPS 500000
#define STEPS_PER_INTERVAL 4
#define LEAST_STEPS 32
#define FREE_LOOKS 200000
#define LOOKS_PER_SLICE 2
#define LEAST_LOOKS 4

static enum cause cause_of_slice(const struct model_index *index, const struct sched_slice *slice)
{
    enum cause cause = 0;
    while (!cause_table[cause]->claims_slice || !cause_table[cause]->claims_slice(index, slice))
        cause++;
    return cause;
}

static void find_phases(struct cpu_phases *found, const struct model_index *index,
                        const struct cpu *cpu)
{
    *vec_add(&found->phases) = (struct cpu_phase){0, CAUSE_UNKNOWN};
    for (size_t i = 0; cpu && i < cpu->slices.count; i++) {
        const enum cause cause = cause_of_slice(index, &cpu->slices.items[i]);
        if (cause != vec_last(&found->phases)->cause)
            *vec_add(&found->phases) = (struct cpu_phase){cpu->slices.items[i].start_ns, cause};
    }
}

static void set_budgets(struct attributor *attributor)
{
    const struct model_index *index = attributor->index;
    size_t intervals = 0, slices = 0, waits = 1;
    vec_foreach(cpu, &index->model->cpus)
        slices += cpu->slices.count;
    vec_foreach(thread, &index->model->threads) {
        intervals += thread->intervals.count;
        for (size_t i = 0; thread->is_target && i < thread->intervals.count; i++) {
            const struct interval *interval = &thread->intervals.items[i];
            const bool may_stall =
                interval->state == THREAD_RUNNABLE ||
                (state_is_blocked(interval->state) &&
                 sleep_class_of(&attributor->sleeps, thread, interval).need != NEED_NONE);
            waits += may_stall &&
                     window_ns(interval_window(thread, interval)) >= index->min_stall_ns / 2;
        }
    }
    const size_t steps = STEPS_PER_INTERVAL * intervals + FREE_STEPS;
    attributor->step_budget[EFFORT_FULL] = steps;
    attributor->step_budget[EFFORT_BRIEF] = max_u64(steps / waits, LEAST_STEPS);
    attributor->slice_budget =
        max_u64((LOOKS_PER_SLICE * slices + FREE_LOOKS) / waits, LEAST_LOOKS);
}

void attributor_init(struct attributor *attributor, const struct model_index *index)
{
    const size_t cpus = index->model->cpus.count;
    *attributor =
        (struct attributor){.index = index, .cpus = xcalloc(cpus + 1, sizeof(*attributor->cpus))};
    for (size_t cpu = 0; cpu <= cpus; cpu++)
        find_phases(&attributor->cpus[cpu], index, index_cpu(index, cpu)->slices.cpu);
    sleeps_init(&attributor->sleeps, index);
    set_budgets(attributor);
}

void attributor_fini(struct attributor *attributor)
{
    for (size_t cpu = 0; cpu <= attributor->index->model->cpus.count; cpu++)
        vec_fini(&attributor->cpus[cpu].phases);
    free(attributor->cpus);
    sleeps_fini(&attributor->sleeps);
}

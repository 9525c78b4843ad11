/* What `attribute` works out once for a whole recording. */
#include "analysis/attribute.h"

/* A short recording can afford to be exact, however crowded it is. */
#define FREE_STEPS 500000
#define STEPS_PER_INTERVAL 4
#define LEAST_STEPS 32
#define FREE_LOOKS 20000
#define SLICES_PER_LOOK 2
#define LEAST_LOOKS 2

static enum cause cause_of_slice(const struct model_index *index, const struct sched_slice *slice)
{
    enum cause cause = 0;
    while (!cause_table[cause]->claims_slice || !cause_table[cause]->claims_slice(index, slice))
        cause++;
    return cause;
}

/* Most slices are never waited through, so each phase is found when it is first asked for. */
struct cpu_phase attributor_phase_at(const struct attributor *attributor, uint16_t cpu,
                                     uint64_t at_ns)
{
    const struct model_index *index = attributor->index;
    const struct slice_index *known = &index_cpu(index, cpu)->slices;
    const size_t count = known->cpu ? known->cpu->slices.count : 0;
    const size_t begun = count ? slice_index_begun(known, at_ns) : 0;
    if (!begun)
        return (struct cpu_phase){CAUSE_UNKNOWN,
                                  count ? known->cpu->slices.items->start_ns : UINT64_MAX};
    const struct sched_slice *slices = known->cpu->slices.items;
    const enum cause cause = cause_of_slice(index, &slices[begun - 1]);
    uint32_t *ends = attributor->phase_ends[cpu];
    if (!ends[begun - 1]) {
        size_t last = begun - 1;
        while (!ends[last] && last + 1 < count && cause_of_slice(index, &slices[last + 1]) == cause)
            last++;
        const uint32_t end = ends[last] ? ends[last] : (uint32_t)(last + 1);
        for (size_t i = begun - 1; i <= last; i++)
            ends[i] = end;
    }
    return (struct cpu_phase){cause, ends[begun - 1] < count ? slices[ends[begun - 1]].start_ns
                                                             : UINT64_MAX};
}

void attributor_count_work(const struct attributor *attributor, struct workload *work)
{
    const struct model_index *index = attributor->index;
    const struct window owned = model_owned(index->model);
    vec_foreach(cpu, &index->model->cpus)
        work->slices += vec_first_from(&cpu->slices, start_ns, owned.end_ns) -
                        vec_first_from(&cpu->slices, start_ns, owned.start_ns);
    vec_foreach(thread, &index->model->threads) {
        work->intervals += vec_first_from(&thread->intervals, start_ns, owned.end_ns) -
                           vec_first_from(&thread->intervals, start_ns, owned.start_ns);
        for (size_t i = 0; thread->is_target && i < thread->intervals.count; i++) {
            const struct interval *interval = &thread->intervals.items[i];
            const struct window window = interval_window(thread, interval);
            if (window_ns(window) < index->min_stall_ns / 2 ||
                !model_owns(index->model, window.end_ns))
                continue;
            work->waits +=
                interval->state == THREAD_RUNNABLE ||
                (state_is_blocked(interval->state) &&
                 sleep_class_of(&attributor->sleeps, thread, interval).need != NEED_NONE);
        }
    }
}

static void set_budgets(struct attributor *attributor)
{
    struct workload work = attributor->index->lessons->workload;
    if (!work.intervals)
        attributor_count_work(attributor, &work);
    const size_t intervals = work.intervals, slices = work.slices, waits = work.waits + 1;
    const size_t steps = STEPS_PER_INTERVAL * intervals + FREE_STEPS;
    attributor->step_budget[EFFORT_FULL] = steps;
    attributor->step_budget[EFFORT_BRIEF] = max_u64(steps / waits, LEAST_STEPS);
    attributor->slice_budget =
        max_u64((slices / SLICES_PER_LOOK + FREE_LOOKS) / waits, LEAST_LOOKS);
}

void attributor_init(struct attributor *attributor, const struct model_index *index)
{
    const size_t cpus = index->model->cpus.count;
    *attributor = (struct attributor){
        .index = index, .phase_ends = xcalloc(cpus + 1, sizeof(*attributor->phase_ends))};
    for (size_t cpu = 0; cpu < cpus; cpu++)
        attributor->phase_ends[cpu] =
            xcalloc(index->model->cpus.items[cpu].slices.count + 1, sizeof(uint32_t));
    sleeps_init(&attributor->sleeps, index);
    set_budgets(attributor);
}

void attributor_fini(struct attributor *attributor)
{
    for (size_t cpu = 0; cpu <= attributor->index->model->cpus.count; cpu++)
        free(attributor->phase_ends[cpu]);
    free(attributor->phase_ends);
    sleeps_fini(&attributor->sleeps);
}

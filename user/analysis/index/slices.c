#include "analysis/index/slices.h"

/* Steal time is reported just after the switch that ends its slice. */
#define STEAL_SLACK_NS (50 * NS_PER_US)
#define IDLE_SLICE_LIMIT 4096
#define SLICES_PER_SLOT 4

void slice_index_init(struct slice_index *index, const struct model *model, const struct cpu *cpu)
{
    const size_t slots = cpu->slices.count / SLICES_PER_SLOT + 1;
    const uint64_t start_ns = cpu->slices.count ? cpu->slices.items->start_ns : model->start_ns;
    *index = (struct slice_index){
        .model = model, .cpu = cpu, .slot_ns = sub_or_zero(model->end_ns, start_ns) / slots + 1};
    for (size_t slot = 0, slice = 0; slot < slots; slot++) {
        while (slice < cpu->slices.count &&
               sub_or_zero(cpu->slices.items[slice].start_ns, start_ns) < slot * index->slot_ns)
            slice++;
        *vec_add(&index->earlier) = slice;
    }
    *vec_add(&index->earlier) = cpu->slices.count;
}

void slice_index_fini(struct slice_index *index)
{
    vec_fini(&index->earlier);
}

size_t slice_index_begun(const struct slice_index *index, uint64_t at_ns)
{
    if (!index->cpu || !index->cpu->slices.count)
        return 0;
    const size_t slot =
        min_u64(sub_or_zero(at_ns, index->cpu->slices.items->start_ns) / index->slot_ns,
                index->earlier.count - 2);
    const size_t *earlier = &index->earlier.items[slot];
    size_t begun = earlier[0];
    if (earlier[1] - begun <= 4 * SLICES_PER_SLOT) {
        while (begun < earlier[1] && index->cpu->slices.items[begun].start_ns <= at_ns)
            begun++;
        return begun;
    }
    return earlier[0] + count_keys_up_to(index->cpu->slices.items + earlier[0],
                                         earlier[1] - earlier[0], sizeof(struct sched_slice),
                                         offsetof(struct sched_slice, start_ns), at_ns);
}

struct slice_walk slice_walk_start(const struct slice_index *index, struct window window,
                                   size_t limit)
{
    struct slice_walk walk = {.index = index};
    if (!index->cpu || !index->cpu->slices.count)
        return walk;
    walk.window = window_clip(
        window, (struct window){index->cpu->slices.items[0].start_ns, index->model->end_ns});
    if (!window_ns(walk.window))
        return walk;
    walk.first = slice_index_begun(index, walk.window.start_ns) - 1;
    walk.count = slice_index_begun(index, walk.window.end_ns - 1) - walk.first;
    walk.steps = min_u64(walk.count, limit);
    return walk;
}

bool slice_walk_next(struct slice_walk *walk)
{
    if (walk->step == walk->steps)
        return false;
    const struct slice_index *index = walk->index;
    const struct sched_slice *slices = index->cpu->slices.items;
    const size_t step = walk->step++;
    if (walk->steps == walk->count) {
        walk->slice = &slices[walk->first + step];
        const uint64_t end_ns = sched_slice_end_ns(index->model, index->cpu, walk->slice);
        walk->part = window_clip((struct window){walk->slice->start_ns, end_ns}, walk->window);
        return true;
    }
    walk->part = window_nth(walk->window, step, walk->steps);
    walk->slice = &slices[slice_index_begun(index, window_pick_ns(walk->part)) - 1];
    return true;
}

const char *policy_name(uint8_t policy, int16_t priority)
{
    static const char *const names[] = {"SCHED_OTHER",    "SCHED_FIFO", "SCHED_RR",
                                        "SCHED_BATCH",    NULL,         "SCHED_IDLE",
                                        "SCHED_DEADLINE", "SCHED_EXT"};
    if (priority < 0)
        return "SCHED_DEADLINE";
    if (policy >= ARRAY_SIZE(names) || (!policy && priority < REAL_TIME_PRIORITIES))
        return NULL;
    return names[policy];
}

uint64_t cpu_idle_ns(const struct slice_index *index, struct window window)
{
    uint64_t idle_ns = 0;
    for (struct slice_walk walk = slice_walk_start(index, window, IDLE_SLICE_LIMIT);
         slice_walk_next(&walk);)
        idle_ns += walk.slice->thread == THREAD_IDLE_TASK ? window_ns(walk.part) : 0;
    return idle_ns;
}

uint64_t cpu_stolen_ns(const struct model *model, uint16_t cpu, struct window window)
{
    if (cpu >= model->cpus.count)
        return 0;
    const struct cpu *wanted = &model->cpus.items[cpu];
    const size_t end = vec_count_up_to(&wanted->steals, time_ns, window.end_ns + STEAL_SLACK_NS);
    uint64_t stolen_ns = 0;
    for (size_t i = vec_count_up_to(&wanted->steals, time_ns, window.start_ns); i < end; i++)
        stolen_ns += min_u64(wanted->steals.items[i].stolen_ns, window_ns(window));
    return min_u64(stolen_ns, window_ns(window));
}

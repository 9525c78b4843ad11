#include "analysis/index/index.h"

#include "analysis/index/kernel_locks.h"
#include "analysis/index/locks.h"

#define PIECES_PER_STALL 10

void index_init(struct model_index *index, const struct model *model, uint64_t min_stall_ns,
                struct lessons *lessons)
{
    *index = (struct model_index){
        .model = model,
        .covered = {model->threads.items, model->threads.count},
        .lessons = lessons ? lessons : &index->own_lessons,
        .min_stall_ns = max_u64(min_stall_ns, 1),
        .min_piece_ns = max_u64(min_u64(min_stall_ns, NS_PER_MS) / PIECES_PER_STALL, 1),
        .cpus = xcalloc(model->cpus.count + 1, sizeof(*index->cpus)),
        .faults = xcalloc(model->threads.count + 1, sizeof(*index->faults)),
        .spins = xcalloc(model->threads.count + 1, sizeof(*index->spins)),
        .roles = xcalloc(1, sizeof(*index->roles)),
        .stack_answers = xcalloc(1, sizeof(*index->stack_answers)),
    };
    for (size_t i = 0; i < model->cpus.count; i++) {
        struct cpu_index *cpu = &index->cpus[i];
        slice_index_init(&cpu->slices, model, &model->cpus.items[i]);
        vec_foreach(interrupts, &model->cpus.items[i].interrupts)
            storms_add(&cpu->interrupts, &interrupts->burst);
        storms_keep_heavy(&cpu->interrupts, index->min_piece_ns);
    }
    for (size_t i = 0; i < model->threads.count; i++) {
        storms_add_faults(&index->faults[i], &model->threads.items[i], index->min_stall_ns);
        kernel_lock_find_spins(index, &model->threads.items[i], &index->spins[i]);
    }
    disk_index_init(&index->disks, model);
    pause_index_init(index);
    locks_learn(index);
    gil_index_init(index);
}

void index_fini(struct model_index *index)
{
    for (size_t i = 0; i < index->model->cpus.count; i++) {
        slice_index_fini(&index->cpus[i].slices);
        vec_fini(&index->cpus[i].interrupts);
    }
    for (size_t i = 0; i < index->model->threads.count; i++) {
        vec_fini(&index->faults[i]);
        vec_fini(&index->spins[i]);
    }
    gil_index_fini(&index->gils);
    disk_index_fini(&index->disks);
    pause_index_fini(index);
    exact_stacks_free(index->exact);
    lessons_fini(&index->own_lessons);
    free(index->cpus);
    free(index->faults);
    free(index->spins);
    free(index->roles);
    map_fini(index->stack_answers);
    free(index->stack_answers);
}

bool index_stack_is(const struct model_index *index, const struct stack *stack,
                    bool (*test)(const struct stack *stack))
{
    if (!stack)
        return false;
    const uint64_t key = hash_u64((uintptr_t)test) + (uintptr_t)stack;
    if (!map_get(index->stack_answers, key))
        map_set(index->stack_answers, key, 1 + test(stack));
    return map_get(index->stack_answers, key) > 1;
}

/* A model, with what makes the analysis's questions about it cheap. */
#pragma once

#include "analysis/index/disk_requests.h"
#include "analysis/index/exact_stacks.h"
#include "analysis/index/gils.h"
#include "analysis/index/lessons.h"
#include "analysis/index/pauses.h"
#include "analysis/index/slices.h"
#include "analysis/index/states.h"
#include "analysis/index/storms.h"
#include "analysis/index/syscall_roles.h"

struct cpu_index {
    struct slice_index slices;
    struct storms interrupts; /* the heavy ones */
};

struct thread_range {
    const struct thread *items;
    size_t count;
};

struct model_index {
    const struct model *model;
    struct thread_range covered; /* the threads to report on; at first all */
    uint64_t min_stall_ns;
    uint64_t min_piece_ns;  /* a stall may be made of pieces this short */
    struct cpu_index *cpus; /* and one more, which is empty, for an unknown CPU */
    struct storms *faults;  /* by thread */
    struct storms *spins;   /* by thread: for a lock of the kernel */
    struct disk_index disks;
    struct pause_index pauses;
    struct gil_index gils;
    struct syscall_roles *roles;
    struct map *stack_answers;
    struct lessons *lessons;
    struct lessons own_lessons; /* of a model that is in no series */
    struct exact_stacks *exact; /* NULL without calls */
};

/* The model and the lessons, which may be NULL, are borrowed until index_fini. */
void index_init(struct model_index *index, const struct model *model, uint64_t min_stall_ns,
                struct lessons *lessons);
void index_fini(struct model_index *index);

/* test(stack), remembered, as matching names is slow. False for NULL. */
bool index_stack_is(const struct model_index *index, const struct stack *stack,
                    bool (*test)(const struct stack *stack));

static inline thread_id index_id_of(const struct model_index *index, const struct thread *thread)
{
    return (thread_id)(thread - index->model->threads.items);
}

static inline const struct thread *index_thread(const struct model_index *index, thread_id id)
{
    return &index->model->threads.items[id];
}

static inline const struct cpu_index *index_cpu(const struct model_index *index, size_t cpu)
{
    return &index->cpus[min_u64(cpu, index->model->cpus.count)];
}

static inline const struct storms *index_faults(const struct model_index *index,
                                                const struct thread *thread)
{
    return &index->faults[index_id_of(index, thread)];
}

static inline const struct storms *index_spins(const struct model_index *index,
                                               const struct thread *thread)
{
    return &index->spins[index_id_of(index, thread)];
}

static inline const struct storms *index_paused(const struct model_index *index,
                                                const struct thread *thread)
{
    return &index->pauses.spent[index_id_of(index, thread)];
}

static inline uint32_t index_roles(const struct model_index *index, const struct syscall *call)
{
    return syscall_roles_of(index->roles, call);
}

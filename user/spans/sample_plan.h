/* Which sampled stack is shown on a thread from when on. */
#pragma once

#include "model/model.h"

/* The stack that is shown from time_ns until the next change. Either part may be NULL. */
struct stack_change {
    uint64_t time_ns;
    const struct stack *user;
    const struct stack *kernel;
    const struct syscall *syscall; /* that the stack was taken in, or NULL */
    uint32_t inferred_depth; /* so many outermost frames are drawn for longer than they are known */
    bool is_partial;         /* `user` lacks its outermost frames */
    bool only_ends;          /* no sample was taken here, so frames may end but not begin */
};

#define ALL_INFERRED UINT32_MAX

/* In time order. Free it with vec_fini. */
struct sample_plan {
    struct stack_change *items;
    size_t count;
    size_t capacity;
};

struct sample_plan sample_plan_of_thread(const struct model *model, const struct thread *thread);

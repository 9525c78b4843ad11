/* Which sampled stack is shown on a thread from when on. */
#pragma once

#include "model/model.h"

/* From time_ns until the next showing. Either stack may be NULL. */
struct showing {
    uint64_t time_ns;
    const struct stack *user;
    const struct stack *kernel;
    bool only_ends; /* no sample was taken here, so frames may end but not begin */
};

/* In time order. Free it with vec_fini. */
struct sample_plan {
    struct showing *items;
    size_t count;
    size_t capacity;
};

struct sample_plan sample_plan_of_thread(const struct model *model, const struct thread *thread);

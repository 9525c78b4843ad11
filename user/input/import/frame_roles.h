/* What a frame's name says about the call chain that it is in. */
#pragma once

#include "base/vec.h"
#include "trace/function.h"

enum frame_role {
    FRAME_UNCLASSIFIED,
    FRAME_ORDINARY,
    FRAME_THREAD_ENTRY, /* a chain that reaches it lacks none of the program's own frames */
    FRAME_TRACING,      /* the kernel's code that took the stack at a tracepoint */
    FRAME_SOFTIRQ,
    FRAME_TIMER_INTERRUPT,
    FRAME_IPI,
    FRAME_INTERRUPT,
};

/* A cache. Zero-initialised is empty. */
struct frame_roles {
    VEC(uint8_t) by_index; /* enum frame_role, by function.index */
};

enum frame_role frame_roles_classify(struct frame_roles *roles, const struct function *function);

static inline enum frame_role frame_role_of(struct frame_roles *roles,
                                            const struct function *function)
{
    if (LIKELY(function->index < roles->by_index.count && roles->by_index.items[function->index]))
        return roles->by_index.items[function->index];
    return frame_roles_classify(roles, function);
}

void frame_roles_fini(struct frame_roles *roles);

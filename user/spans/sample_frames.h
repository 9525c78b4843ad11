/*
 * Sampled frames on a span stack. Only those above every other span can change, so exact spans are
 * never cut, and a frame that an open probe stands for is not drawn again.
 */
#pragma once

#include "spans/sample_plan.h"
#include "spans/span_stack.h"

struct sample_frames {
    struct span_stack *stack;
    struct function_table *functions;
    const struct function *missing_callers; /* the root of every partial stack; made on first use */
    VEC(const struct function *) levels;    /* the current sample, outermost first */
    size_t user_levels;
    size_t inferred_levels; /* so many get EDGE_STACK_INFERRED */
    bool is_partial;
};

void sample_frames_show(struct sample_frames *frames, const struct stack_change *change);
void sample_frames_end(struct sample_frames *frames);

/*
 * Shows the callers of a probe of `function` that is about to begin. They come from `inside`, a
 * stack that was sampled within the probe. If that is NULL or lacks the function, none are shown.
 */
void sample_frames_show_callers(struct sample_frames *frames, const struct function *function,
                                const struct stack_change *inside);

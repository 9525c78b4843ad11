/*
 * Sampled frames on a span stack. Only those above every other span can change, so exact spans are
 * never cut, and a frame that an open probe stands for is not drawn again.
 */
#pragma once

#include "spans/sample_plan.h"
#include "spans/span_stack.h"

struct sample_frames {
    struct span_stack *stack;
    VEC(const struct function *) levels; /* the sample at hand, outermost first */
    size_t user_levels;
};

void sample_frames_show(struct sample_frames *frames, const struct showing *showing);
void sample_frames_end(struct sample_frames *frames);

/*
 * Makes way for a probe of `function` that is about to begin. Its callers come from `inside`, a
 * user stack that is sampled within it, or NULL.
 */
void sample_frames_show_callers(struct sample_frames *frames, const struct function *function,
                                const struct stack *inside);

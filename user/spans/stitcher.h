/*
 * One sequence of spans for each thread from a series of models, within chosen periods only. A span
 * that crosses from one model to the next stays whole; one that crosses a period's edge is cut.
 */
#pragma once

#include "spans/spans.h"

/* In order, and neither empty nor touching. */
struct periods {
    VEC(struct window);
};

/* NULL stands for all of time. */
static inline bool periods_touch(const struct periods *periods, struct window window)
{
    if (!periods)
        return true;
    const size_t begun = vec_count_up_to(periods, start_ns, window.end_ns);
    return begun && periods->items[begun - 1].end_ns >= window.start_ns;
}

struct stitcher;

/* Borrows `periods`. The sink copies any syscall that it holds on to. */
struct stitcher *stitcher_new(const struct periods *periods, struct span_sink sink);
/* Takes each model in turn. */
void stitcher_add_model(struct stitcher *stitcher, const struct span_inputs *inputs);
void stitcher_free(struct stitcher *stitcher);

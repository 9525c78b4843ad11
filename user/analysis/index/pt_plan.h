/* Which times of a long PT trace are worth decoding. */
#pragma once

#include "spans/spans.h"

/* Zero-initialised is empty. */
struct pt_plan {
    VEC(struct pt_window) windows;
};

/* What it takes to know a thread's stack at that time. */
void pt_plan_add_stack(struct pt_plan *plan, const struct thread *thread, uint64_t at_ns);

/*
 * Adds the windows that `inputs` has, and narrows it to the plan, which it borrows. A short trace
 * is left whole.
 */
void pt_plan_apply(struct pt_plan *plan, struct span_inputs *inputs);
/* The trace is so short that all of it is decoded, whatever the plan. */
bool pt_plan_is_whole(const struct span_inputs *inputs);

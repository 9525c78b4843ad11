/*
 * The calls that were open at given moments, wherever Intel PT saw them. A trace is decoded only
 * once, so the questions are collected first, and answered while its spans go by.
 */
#pragma once

#include "spans/spans.h"

struct exact_stacks;

struct exact_stacks *exact_stacks_new(const struct model *model);
void exact_stacks_free(struct exact_stacks *stacks);

/*
 * Before the spans, this notes the question and gives NULL. Afterwards it gives the answer, which
 * is NULL where no calls were seen. Valid until exact_stacks_free.
 */
const struct stack *exact_stack_at(struct exact_stacks *stacks, const struct thread *thread,
                                   uint64_t time_ns);
/* The same, but also NULL while the thread was in the kernel, where it may have slept. */
const struct stack *exact_stack_in_user_mode_at(struct exact_stacks *stacks,
                                                const struct thread *thread, uint64_t time_ns);

/*
 * Like spans_generate, and answers the questions on the way. `next` gets every span too, and may be
 * NULL. Without it, or with windows in `inputs`, a long trace is decoded only in those and around
 * the moments asked for.
 */
void exact_stacks_generate(struct exact_stacks *stacks, const struct span_inputs *inputs,
                           const struct span_sink *next, struct call_counts *counts);
/* Ends the questions, and gives the sink that exact_stacks_generate would use. */
struct span_sink exact_stacks_sink(struct exact_stacks *stacks, const struct span_sink *next);

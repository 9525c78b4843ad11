/* The CPU's record of calls, against which it compresses returns to one bit. */
#pragma once

#include "pt/graph_view.h"

#define RETURN_STACK_DEPTH 64

/* What a return that misses the latest call does to the record, as after a longjmp. */
enum return_rule {
    RETURNS_POP,  /* drops the latest call, as Intel's manual and perf have it */
    RETURNS_KEEP, /* nothing, as libipt 2.0 has it */
};

/* Zero-initialised is empty. */
struct return_stack {
    uint32_t top;
    uint32_t count;
    enum return_rule rule;
    bool has_missed; /* a return went elsewhere than to the latest call, so the rule matters */
    bool contradicts_rule; /* a later return that `rule` would compress was not */
    uint64_t entries[RETURN_STACK_DEPTH];
    struct site calls[RETURN_STACK_DEPTH]; /* that left them; only the graph engine sets these */
};

static inline void return_stack_push(struct return_stack *stack, uint64_t entry)
{
    stack->entries[++stack->top % RETURN_STACK_DEPTH] = entry;
    stack->count += stack->count < RETURN_STACK_DEPTH;
}

/* For a compressed return. 0 if there is no call. */
static inline uint64_t return_stack_pop(struct return_stack *stack)
{
    if (UNLIKELY(!stack->count))
        return 0;
    stack->count--;
    return stack->entries[stack->top-- % RETURN_STACK_DEPTH];
}

/* 0 if there is no call. */
static inline uint64_t return_stack_top(const struct return_stack *stack)
{
    return stack->count ? stack->entries[stack->top % RETURN_STACK_DEPTH] : 0;
}

/* For a return that came with its address, which `hits` the latest call or not. */
static inline void return_stack_pass(struct return_stack *stack, bool hits)
{
    stack->contradicts_rule |= hits && stack->has_missed;
    stack->has_missed |= !hits && stack->count;
    if (hits || stack->rule == RETURNS_POP)
        return_stack_pop(stack);
}

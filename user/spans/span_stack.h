/*
 * The spans that are open on one thread. Whatever its callers ask for, the edges that leave it
 * nest properly, never go back in time, and stay within SPAN_DEPTH_LIMIT.
 */
#pragma once

#include "spans/spans.h"

#define SPAN_BATCH_EDGES 512
/* Leaves room for a syscall, and for a gap within it. */
#define FUNCTION_DEPTH_LIMIT (SPAN_DEPTH_LIMIT - 2)

struct open_span {
    struct span_edge begin;
    bool hidden;  /* too deep to draw */
    bool marked;  /* has the mark that stands for hidden spans above it */
    bool overdue; /* has ended, but stays open until the spans above it end */
};

struct span_stack {
    const struct span_sink *sink;
    thread_id thread;
    uint64_t now_ns; /* every edge gets this time; callers only ever raise it */
    VEC(struct open_span) open;
    size_t drawn_depth;
    size_t batch_count;
    struct span_edge batch[SPAN_BATCH_EDGES];
};

/* Ends what is still open, and passes the last batch on. */
void span_stack_fini(struct span_stack *stack);
void span_stack_flush(struct span_stack *stack);

/* Internal to span_stack_push. */
void span_stack_hide_top(struct span_stack *stack);

/*
 * Ends the innermost span of a category, if there is one. Spans above it are cut in two, unless a
 * syscall or a probe is among them: those stay whole, and this one ends as soon as they have.
 */
void span_stack_end(struct span_stack *stack, enum span_category category);

/*
 * The fast path for plain begins and ends of calls before `until_ns`, in time order. Stops at the
 * first edge of any other kind, and says how many it took.
 */
size_t span_stack_add_calls(struct span_stack *stack, const struct span_edge *edges, size_t count,
                            uint64_t until_ns);

/* Passes on an edge that opens nothing: a mark, or one of a pair with no time between them. */
static inline void span_stack_emit(struct span_stack *stack, struct span_edge edge)
{
    edge.time_ns = stack->now_ns;
    stack->batch[stack->batch_count++] = edge;
    if (UNLIKELY(stack->batch_count == SPAN_BATCH_EDGES))
        span_stack_flush(stack);
}

static inline void span_stack_push(struct span_stack *stack, struct span_edge begin)
{
    *vec_add(&stack->open) = (struct open_span){.begin = begin};
    if (UNLIKELY(stack->drawn_depth >= FUNCTION_DEPTH_LIMIT) &&
        (begin.category != SPAN_SYSCALL || stack->drawn_depth > FUNCTION_DEPTH_LIMIT)) {
        span_stack_hide_top(stack);
        return;
    }
    stack->drawn_depth++;
    span_stack_emit(stack, begin);
}

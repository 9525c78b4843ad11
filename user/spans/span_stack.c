#include "spans/span_stack.h"

void span_stack_flush(struct span_stack *stack)
{
    if (stack->batch_count)
        stack->sink->add(stack->sink->context, stack->thread, stack->batch, stack->batch_count);
    stack->batch_count = 0;
}

void span_stack_hide_top(struct span_stack *stack)
{
    struct open_span *top = vec_last(&stack->open);
    struct open_span *parent = top - 1;
    top->hidden = true;
    if (parent->hidden || parent->marked)
        return;
    parent->marked = true;
    span_stack_emit(stack, (struct span_edge){.kind = EDGE_MARK,
                                              .category = SPAN_GAP,
                                              .text = "deeper calls not shown"});
}

static inline void pop(struct span_stack *stack)
{
    const struct open_span *top = &stack->open.items[--stack->open.count];
    if (top->hidden)
        return;
    stack->drawn_depth--;
    span_stack_emit(stack, (struct span_edge){.kind = EDGE_END, .category = top->begin.category});
}

static bool stays_whole(const struct open_span *span)
{
    return span->begin.category == SPAN_SYSCALL || span->begin.category == SPAN_PROBE;
}

static void end_buried(struct span_stack *stack, size_t index)
{
    const size_t count = stack->open.count;
    for (size_t i = index + 1; i < count; i++) {
        if (stays_whole(&stack->open.items[i]) && !stack->open.items[i].overdue) {
            stack->open.items[index].overdue = true;
            return;
        }
    }
    while (stack->open.count > index)
        pop(stack);
    while (stack->open.count && vec_last(&stack->open)->overdue)
        pop(stack);
    /* Popped items are still in the array, and each is pushed to a slot below its own. */
    for (size_t i = index + 1; i < count; i++) {
        struct open_span again = stack->open.items[i];
        again.begin.flags |= EDGE_INFERRED;
        if (!again.overdue)
            span_stack_push(stack, again.begin);
    }
}

void span_stack_end(struct span_stack *stack, enum span_category category)
{
    for (size_t i = stack->open.count; i--;) {
        const struct open_span *span = &stack->open.items[i];
        if (span->begin.category != category || span->overdue)
            continue;
        if (i + 1 == stack->open.count && (!i || !span[-1].overdue))
            pop(stack);
        else
            end_buried(stack, i);
        return;
    }
}

/* Calls above this depth can end without regard for the spans below. */
static size_t depth_below_calls(const struct span_stack *stack)
{
    for (size_t depth = stack->open.count; depth; depth--) {
        const struct open_span *span = &stack->open.items[depth - 1];
        if (span->begin.category != SPAN_CALL || span->overdue)
            return depth + span->overdue;
    }
    return 0;
}

_Static_assert(SPAN_CALL == 0 && EDGE_BEGIN == 0 && EDGE_END == 1,
               "the loop below does sums with them");

/* Whether an edge begins or ends is as good as random, so the loop does not branch on that. */
size_t span_stack_add_calls(struct span_stack *stack, const struct span_edge *edges, size_t count,
                            uint64_t until_ns)
{
    size_t depth = stack->open.count;
    if (depth != stack->drawn_depth || depth >= FUNCTION_DEPTH_LIMIT ||
        edges->time_ns < stack->now_ns || edges->time_ns >= until_ns)
        return 0;
    const size_t lowest = depth_below_calls(stack);
    uint16_t begins[FUNCTION_DEPTH_LIMIT + 1] = {0}; /* edges by depth, from `kept` on */
    count = min_u64(count, UINT16_MAX);
    size_t kept = depth;
    size_t taken = 0;
    for (; taken < count; taken++) {
        const struct span_edge *edge = &edges[taken];
        const size_t kind = edge->kind | (size_t)edge->category << 8;
        const size_t next_depth = depth + 1 - 2 * kind;
        if (kind > EDGE_END || edge->time_ns >= until_ns ||
            next_depth - lowest > FUNCTION_DEPTH_LIMIT - lowest)
            break;
        begins[depth] = (uint16_t)taken; /* an end lands above the top */
        depth = next_depth;
        kept = min_u64(kept, depth);
    }
    if (!taken)
        return 0;
    for (stack->open.count = kept; kept < depth; kept++)
        *vec_add(&stack->open) = (struct open_span){.begin = edges[begins[kept]]};
    stack->drawn_depth = depth;
    stack->now_ns = edges[taken - 1].time_ns;
    span_stack_flush(stack);
    stack->sink->add(stack->sink->context, stack->thread, edges, taken);
    return taken;
}

void span_stack_fini(struct span_stack *stack)
{
    while (stack->open.count)
        pop(stack);
    span_stack_flush(stack);
    vec_fini(&stack->open);
}

/* Call stacks, interned as a tree: equal stacks are one pointer, and NULL is the empty one. */
#pragma once

#include "base/alloc.h"
#include "base/map.h"
#include "trace/function.h"

struct stack {
    const struct function *function; /* the innermost */
    const struct stack *caller;
    uint32_t depth; /* 1 without a caller */
};

/* Zero-initialised is empty. Not thread-safe. */
struct stack_table {
    struct arena nodes;
    struct map by_parts;
};

/* `caller` with `function` on top. Valid until stack_table_fini. */
const struct stack *stack_table_push(struct stack_table *table, const struct stack *caller,
                                     const struct function *function);
void stack_table_fini(struct stack_table *table);

/*
 * Among the innermost `depth` frames, the first whose name contains one of `parts`, a list that
 * ends with NULL. NULL if there is none.
 */
const struct stack *stack_find(const struct stack *stack, uint32_t depth, const char *const *parts);

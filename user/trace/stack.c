#include "trace/stack.h"

#include <string.h>

const struct stack *stack_table_push(struct stack_table *table, const struct stack *caller,
                                     const struct function *function)
{
    /* Different stacks with one hash take the following keys. */
    for (uint64_t key = hash_u64((uintptr_t)caller) ^ (uintptr_t)function;; key++) {
        struct stack *node = map_get_pointer(&table->by_parts, key);
        if (!node) {
            node = arena_alloc(&table->nodes, sizeof(*node));
            *node = (struct stack){function, caller, caller ? caller->depth + 1 : 1};
            map_set_pointer(&table->by_parts, key, node);
        }
        if (node->function == function && node->caller == caller)
            return node;
    }
}

void stack_table_fini(struct stack_table *table)
{
    arena_fini(&table->nodes);
    map_fini(&table->by_parts);
}

const struct stack *stack_find(const struct stack *stack, uint32_t depth, const char *const *parts)
{
    for (; stack && depth; stack = stack->caller, depth--)
        for (const char *const *part = parts; *part; part++)
            if (strstr(stack->function->name, *part))
                return stack;
    return NULL;
}

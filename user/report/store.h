/* The memory behind a report's pointers. Equal strings and equal stacks are stored once. */
#pragma once

#include "base/string_pool.h"
#include "trace/service.h"
#include "trace/stack.h"

struct report_store {
    struct arena arena;
    struct string_pool strings;
    struct function_table *functions;
    struct stack_table stacks;
    struct map copied_stacks;   /* by the original's address */
    struct map copied_services; /* likewise */
};

void store_init(struct report_store *store);
void store_fini(struct report_store *store);

/* Each gives a copy that lasts until store_fini, and NULL for NULL. */
const char *store_text(struct report_store *store, const char *text);
const struct function *store_function(struct report_store *store, const struct function *function);
const struct stack *store_stack(struct report_store *store, const struct stack *stack);
const struct service *store_service(struct report_store *store, const struct service *service);
/* `items` may be NULL if `count` is 0. */
void *store_items(struct report_store *store, const void *items, size_t count, size_t item_bytes);

/* An array in a store. vec_foreach can go through it. */
#define STORED(type)       \
    struct {               \
        const type *items; \
        size_t count;      \
    }

/* Makes `stored` a copy of an array or vector, and gives the items for the caller to adjust. */
#define store_array(store, stored, from) \
    ((stored)->count = (from)->count,    \
     (void *)((stored)->items =          \
                  store_items(store, (from)->items, (from)->count, sizeof(*(stored)->items))))

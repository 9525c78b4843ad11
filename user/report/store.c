#include "report/store.h"

#include "base/vec.h"

#include <string.h>

void store_init(struct report_store *store)
{
    *store = (struct report_store){.functions = function_table_new()};
}

void store_fini(struct report_store *store)
{
    map_fini(&store->copied_stacks);
    map_fini(&store->copied_services);
    stack_table_fini(&store->stacks);
    function_table_free(store->functions);
    string_pool_fini(&store->strings);
    arena_fini(&store->arena);
}

const char *store_text(struct report_store *store, const char *text)
{
    return text ? string_pool_add(&store->strings, text, strlen(text)) : NULL;
}

const struct function *store_function(struct report_store *store, const struct function *function)
{
    return function ? function_table_add(store->functions, function) : NULL;
}

const struct stack *store_stack(struct report_store *store, const struct stack *stack)
{
    VEC(const struct stack *) missing = {0};
    const struct stack *copy = NULL;
    for (; stack && !(copy = map_get_pointer(&store->copied_stacks, (uintptr_t)stack));
         stack = stack->caller)
        *vec_add(&missing) = stack;
    for (size_t i = missing.count; i--;) {
        copy = stack_table_push(&store->stacks, copy,
                                store_function(store, missing.items[i]->function));
        map_set_pointer(&store->copied_stacks, (uintptr_t)missing.items[i], copy);
    }
    vec_fini(&missing);
    return copy;
}

const struct service *store_service(struct report_store *store, const struct service *service)
{
    struct service *copy = map_get_pointer(&store->copied_services, (uintptr_t)service);
    if (copy || !service)
        return copy;
    copy = arena_alloc(&store->arena, sizeof(*copy));
    for (size_t part = 0; part < SERVICE_PARTS; part++)
        copy->parts[part] = store_text(store, service->parts[part]);
    map_set_pointer(&store->copied_services, (uintptr_t)service, copy);
    return copy;
}

void *store_items(struct report_store *store, const void *items, size_t count, size_t item_bytes)
{
    return count ? memcpy(arena_alloc(&store->arena, count * item_bytes), items, count * item_bytes)
                 : NULL;
}

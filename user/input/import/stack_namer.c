#include "input/import/stack_namer.h"

#include "symbols/module_parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct named_location {
    struct location location;
    size_t count;
    const struct function *functions[];
};

static const struct function *look_up(const struct recording *recording, struct location location)
{
    struct module *module = module_set_get(recording->modules, location.module);
    if (module)
        return module_function_at(module, location.offset).function;
    char name[32];
    snprintf(name, sizeof(name), "[unknown]+0x%" PRIx64, location.offset);
    return function_table_add(recording->functions,
                              &(struct function){.name = name, .flags = FUNCTION_UNNAMED});
}

static struct named_location *name_location(struct stack_namer *namer, struct location location)
{
    const struct function *functions[INLINED_DEPTH_LIMIT + 1];
    struct module *module = module_set_get(namer->recording->modules, location.module);
    size_t count = module ? module_inlined_at(module, location.offset, functions) : 0;
    functions[count++] = look_up(namer->recording, location);
    const size_t size_bytes = count * sizeof(const struct function *);
    struct named_location *named = arena_alloc(&namer->names, sizeof(*named) + size_bytes);
    *named = (struct named_location){location, count};
    memcpy(named->functions, functions, size_bytes);
    return named;
}

struct location_names stack_namer_names(struct stack_namer *namer, struct location location)
{
    /* Different locations with one hash take the following keys. */
    for (uint64_t key = hash_keyed(location.module) ^ location.offset;; key++) {
        struct named_location *known = map_get_pointer(&namer->by_location, key);
        if (!known) {
            known = name_location(namer, location);
            map_set_pointer(&namer->by_location, key, known);
        }
        if (known->location.module == location.module && known->location.offset == location.offset)
            return (struct location_names){known->functions, known->count};
    }
}

const struct function *stack_namer_function(struct stack_namer *namer, struct location location)
{
    const struct location_names names = stack_namer_names(namer, location);
    return names.functions[names.count - 1];
}

/* `at_tracepoint`: the innermost frames are those of the program that took the stack. */
static const struct stack *intern(struct stack_namer *namer, const struct location *frames,
                                  size_t count, bool at_tracepoint)
{
    const struct stack *stack = NULL;
    while (count--) {
        struct location_names names = stack_namer_names(namer, frames[count]);
        if (at_tracepoint && frame_role_of(&namer->roles, *names.functions) == FRAME_TRACING)
            break;
        while (names.count--)
            stack =
                stack_table_push(&namer->recording->stacks, stack, names.functions[names.count]);
    }
    return stack;
}

void stack_namer_name(struct stack_namer *namer, struct event *event)
{
    const struct location *frames = event->sample.frames;
    const size_t count = frames ? event->sample.frame_count : 0;
    const size_t kernel_count = min_u64(event->sample.kernel_count, count);
    if (!count)
        return;
    event->sample.kernel = intern(namer, frames, kernel_count, event->sample.kind != SAMPLE_TICK);
    event->sample.user = intern(namer, frames + kernel_count, count - kernel_count, false);
}

void stack_namer_fini(struct stack_namer *namer)
{
    map_fini(&namer->by_location);
    frame_roles_fini(&namer->roles);
    arena_fini(&namer->names);
}

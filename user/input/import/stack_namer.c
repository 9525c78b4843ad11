#include "input/import/stack_namer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct named_location {
    struct location location;
    const struct function *function;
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

const struct function *stack_namer_function(struct stack_namer *namer, struct location location)
{
    /* Different locations with one hash take the following keys. */
    for (uint64_t key = hash_keyed(location.module) ^ location.offset;; key++) {
        struct named_location *known = map_get_pointer(&namer->by_location, key);
        if (!known) {
            known = arena_alloc(&namer->names, sizeof(*known));
            *known = (struct named_location){location, look_up(namer->recording, location)};
            map_set_pointer(&namer->by_location, key, known);
        }
        if (known->location.module == location.module && known->location.offset == location.offset)
            return known->function;
    }
}

/* `at_tracepoint`: the innermost frames are those of the program that took the stack. */
static const struct stack *intern(struct stack_namer *namer, const struct location *frames,
                                  size_t count, bool at_tracepoint)
{
    const struct stack *stack = NULL;
    while (count--) {
        const struct function *function = stack_namer_function(namer, frames[count]);
        if (at_tracepoint && frame_role_of(&namer->roles, function) == FRAME_TRACING)
            break;
        stack = stack_table_push(&namer->recording->stacks, stack, function);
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

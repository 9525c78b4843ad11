#include "runtimes/runtime.h"

#include <string.h>

const struct runtime_frames *const runtime_frames_table[RUNTIMES] = {
#define RUNTIME(tag, folder) &folder##_frames,
#include "runtimes/table.inc"
#undef RUNTIME
};

const struct runtime_frames *runtime_of_function(const struct function *function)
{
    for (size_t i = 0; i < RUNTIMES && function->flags & FUNCTION_MANAGED; i++)
        if (strcmp(function->module, runtime_frames_table[i]->module) == 0)
            return runtime_frames_table[i];
    return NULL;
}

bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; prefixes && *prefixes; prefixes++)
        if (**prefixes == *text && strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

const struct work_queue *runtime_queue_of(const struct stack *stack)
{
    const struct work_queue *queue = NULL;
    for (size_t i = 0; i < RUNTIMES && stack && !queue; i++)
        if (runtime_frames_table[i]->queue_of)
            queue = runtime_frames_table[i]->queue_of(stack);
    return queue;
}

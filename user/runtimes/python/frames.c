#include "runtimes/python/frames.h"

#include "runtimes/pauses.h"
#include "runtimes/runtime.h"

#include <string.h>

/* Only the C library's frames lie within one that the reader makes up for a wait. */
#define WAIT_DEPTH 8

static bool is_python(const struct function *function)
{
    return runtime_of_function(function) == &python_frames;
}

/* "asyncio/events.py", for a file of the standard library; else NULL. */
static const char *standard_path(const char *file)
{
    const char *folder = strstr(file, "/lib/python3.");
    folder = folder ? folder : strstr(file, "/lib64/python3.");
    const char *path = folder ? strchr(strchr(folder, '.'), '/') : NULL;
    return path && !strstr(path, "-packages/") ? path + 1 : NULL;
}

static bool is_library(const struct function *function)
{
    /* The second is the frame that 3.13 puts around a call of __init__. */
    static const char *const made_up_files[] = {"<frozen ", "__init__", NULL};
    const char *file = function->file;
    return !file || !*file || (starts_with_any(file, made_up_files) && !strstr(file, ".py")) ||
           standard_path(file);
}

/* It is in a file of the standard library whose path begins so. */
static bool is_in(const struct function *function, const char *path)
{
    const char *own = is_python(function) && function->file ? standard_path(function->file) : NULL;
    return own && strncmp(own, path, strlen(path)) == 0;
}

/* Before 3.11 a method is named without its class. */
static bool is_method(const struct function *function, const char *name)
{
    const char *dot = strrchr(function->name, '.');
    return strcmp(dot ? dot + 1 : function->name, name) == 0;
}

/* The innermost Python frame, if it has that name. */
static const struct stack *waits_in(const struct stack *stack, const char *name)
{
    for (uint32_t depth = 0; stack && depth < WAIT_DEPTH; stack = stack->caller, depth++)
        if (is_python(stack->function))
            return strcmp(stack->function->name, name) == 0 ? stack : NULL;
    return NULL;
}

/*
 * For a stack without Python's frames. On Linux the interpreter's other locks are semaphores, so
 * its only timed wait for a condition is that in take_gil, which has no name in a stripped build.
 */
static bool takes_gil_natively(const struct stack *stack)
{
    static const char *const timed_waits[] = {"pthread_cond_timedwait", NULL};
    for (uint32_t depth = 0; stack && stack->caller && depth < WAIT_DEPTH;
         stack = stack->caller, depth++) {
        const struct function *caller = stack->caller->function;
        if (starts_with_any(caller->module, python_frames.native_modules))
            return stack_find(stack, 1, timed_waits) &&
                   (caller->flags & FUNCTION_UNNAMED || strstr(caller->name, "take_gil"));
    }
    return false;
}

bool python_frames_take_gil(const struct stack *stack)
{
    return waits_in(stack, PYTHON_GIL_FRAME) || takes_gil_natively(stack);
}

/* Conditions, and so queues, events and futures, sleep on a lock that nobody holds. Joins too. */
static bool takes_lock(const struct stack *stack)
{
    const struct stack *lock = waits_in(stack, PYTHON_LOCK_FRAME);
    if (!lock || !lock->caller)
        return false;
    const struct function *caller = lock->caller->function;
    if (is_in(caller, "threading.py"))
        return is_method(caller, "__enter__") || is_method(caller, "_acquire_restore");
    return is_python(caller) && strcmp(caller->name, PYTHON_UNKNOWN_FRAME) != 0;
}

/* A callback may run a loop of its own, whose polls are idleness again. */
static bool blocks_loop(const struct stack *stack)
{
    for (; stack; stack = stack->caller) {
        const struct function *function = stack->function;
        if (is_method(function, "_run_once") && is_python(function))
            return false;
        if (is_method(function, "_run") && is_in(function, "asyncio/events.py"))
            return true;
    }
    return false;
}

static const struct work_queue *queue_of(const struct stack *stack)
{
    static const struct work_queue loop = {
        .name = "the event loop", .remedy = "move that call to a thread with asyncio.to_thread"};
    return blocks_loop(stack) ? &loop : NULL;
}

const struct runtime_frames python_frames = {
    .module = "[python]",
    .is_library = is_library,
    .native_modules = (const char *const[]){"python3", "libpython3", NULL},
    .blocks_loop = blocks_loop,
    .takes_lock = takes_lock,
    .queue_of = queue_of,
};

const struct pause_rule python_pauses[] = {
    {PYTHON_COLLECTOR_FRAME, PAUSE_WORKS, "garbage collection",
     "call gc.freeze() once long-lived objects are made, or raise gc.set_threshold()"},
    {NULL, PAUSE_NONE, NULL, NULL},
};

/* What the frames of Node, V8 and libuv mean. */
#include "runtimes/frames.h"

#include "runtimes/runtime.h"

#include <string.h>

/* libc's frames within a wait of libuv's, at most. */
#define WAIT_DEPTH 8
/* Below a thread's own function lie clone and start_thread. */
#define THREAD_FUNCTION_DEPTH 3

static bool is_library(const struct function *function)
{
    return function->file && starts_with_any(function->file, (const char *const[]){"node:", NULL});
}

static bool is_javascript(const struct function *function)
{
    return runtime_of_function(function) == &v8_frames;
}

static const struct stack *innermost_javascript(const struct stack *stack)
{
    while (stack && !is_javascript(stack->function))
        stack = stack->caller;
    return stack;
}

/* The function of the pool's threads is static, so a stripped libuv has no name for it. */
static bool is_in_pool(const struct stack *stack)
{
    static const char *const libuv[] = {"libuv.so", NULL};
    static const char *const node[] = {"node", "libnode.so", NULL};
    while (stack && stack->depth > THREAD_FUNCTION_DEPTH)
        stack = stack->caller;
    return stack && stack->depth == THREAD_FUNCTION_DEPTH &&
           (starts_with_any(stack->function->module, libuv) ||
            (strcmp(stack->function->name, "worker") == 0 &&
             starts_with_any(stack->function->module, node))) &&
           frames_reach_entry(stack);
}

/* The threads that compile and collect in the background, and the one that keeps their timers. */
static bool is_housekeeping(const struct stack *stack)
{
    static const char *const tasks[] = {"node::(anonymous namespace)::PlatformWorkerThread",
                                        "node::WorkerThreadsTaskRunner::DelayedTaskScheduler",
                                        "node::TaskQueue<v8::Task>::BlockingPop",
                                        "v8::platform::DefaultJobWorker::Run",
                                        "v8::internal::OptimizingCompileDispatcher::CompileTask",
                                        NULL};
    for (; stack; stack = stack->caller)
        if (starts_with_any(stack->function->name, tasks))
            return true;
    return false;
}

static bool is_idle(const struct stack *stack)
{
    static const char *const waits[] = {"uv_cond_wait", "uv_sem_wait", NULL};
    const struct stack *wait = stack_find(stack, WAIT_DEPTH, waits);
    if (!wait)
        return false;
    return wait->depth == THREAD_FUNCTION_DEPTH + 1
               ? is_in_pool(wait) || function_is_runtime(wait->caller->function)
               : wait->depth == THREAD_FUNCTION_DEPTH + 2 && is_housekeeping(wait);
}

/* JavaScript gets work only by returning to its loop. A worker thread may wait with Atomics.wait.
 */
static bool blocks_loop(const struct stack *stack)
{
    static const char *const loop[] = {"uv_run", NULL};
    static const char *const worker[] = {"node::worker::Worker::Run", NULL};
    stack = innermost_javascript(stack);
    return stack_find(stack, UINT32_MAX, loop) && !stack_find(stack, UINT32_MAX, worker);
}

static const struct work_queue *queue_of(const struct stack *stack)
{
    static const struct work_queue pool = {
        "libuv's thread pool",
        "raise UV_THREADPOOL_SIZE: files, DNS, crypto and zlib share 4 threads by default", true};
    static const struct work_queue loop = {
        "the event loop", "move that work to a worker thread, or split it with setImmediate",
        false};
    return is_in_pool(stack) ? &pool : innermost_javascript(stack) ? &loop : NULL;
}

const struct runtime_frames v8_frames = {
    .module = "[v8]",
    .is_library = is_library,
    .native_modules = (const char *const[]){"libnode.so", "libuv.so", NULL},
    .native_names = (const char *const[]){"v8::", "node::", "Builtins_", "uv_",
                                          "cppgc::", "heap::base::", "unibrow::", "llhttp_", NULL},
    .is_housekeeping = is_housekeeping,
    .is_idle = is_idle,
    .blocks_loop = blocks_loop,
    .queue_of = queue_of,
};

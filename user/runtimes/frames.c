#include "runtimes/frames.h"

#include "base/function_name.h"
#include "runtimes/native_names.h"
#include "runtimes/runtime.h"

#include <string.h>

/* A lock's own frames lie this near to the innermost, and a condition's this near to those. */
#define LOCK_DEPTH 10
#define CONDITION_DEPTH 3

bool function_is_runtime(const struct function *function)
{
    static const char *const modules[] = {"libc.so",     "libc-",       "libm.so",  "libpthread",
                                          "libstdc++",   "libc++",      "libgcc_s", "librt.so",
                                          "ld-linux",    "ld-musl",     "[vdso]",   "linux-vdso",
                                          "libjemalloc", "libtcmalloc", NULL};
    static const char *const names[] = {"__",         "pthread_", "absl::Mutex",
                                        "futex_wait", "lll_",     NULL};
    /* Every wait of PostgreSQL ends in these, and their caller says what it is for. */
    static const char *const waits[] = {"WaitEventSetWait", "WaitLatch", "pg_usleep",
                                        "PGSemaphoreLock", NULL};
    if (function->flags & FUNCTION_MANAGED) {
        const struct runtime_frames *runtime = runtime_of_function(function);
        return runtime && runtime->is_library && runtime->is_library(function);
    }
    for (size_t i = 0; i < RUNTIMES; i++)
        if (starts_with_any(function->module, runtime_frames_table[i]->native_modules) ||
            starts_with_any(function->name, runtime_frames_table[i]->native_names) ||
            (runtime_frames_table[i]->is_native_library &&
             runtime_frames_table[i]->is_native_library(function)))
            return true;
    return function->flags & (FUNCTION_KERNEL | FUNCTION_PLT) ||
           function->role == FN_ROLE_PROGRAM_ENTRY || starts_with_any(function->module, modules) ||
           starts_with_any(function->name, names) || starts_with_any(function->name, waits) ||
           name_is_standard_library(function->name) ||
           (*function->module && name_is_of_static_libc(function->name));
}

const struct stack *frames_own(const struct stack *stack)
{
    const struct stack *unnamed = NULL, *library = NULL;
    for (const struct stack *frame = stack; frame; frame = frame->caller) {
        if (!(frame->function->flags & FUNCTION_MANAGED))
            continue;
        if (!function_is_runtime(frame->function))
            return frame;
        library = !library && frame->function->file ? frame : library;
    }
    for (const struct stack *frame = stack; frame; frame = frame->caller) {
        const bool is_named = !(frame->function->flags & FUNCTION_UNNAMED);
        if (function_is_runtime(frame->function))
            library = !library && is_named ? frame : library;
        else if (is_named)
            return frame;
        else if (!unnamed)
            unnamed = frame;
    }
    if (library && library->function->flags & FUNCTION_MANAGED)
        return library;
    const bool is_native = library && !(library->function->flags & FUNCTION_MANAGED);
    for (size_t i = 0; i < RUNTIMES && !unnamed && is_native; i++) {
        const struct runtime_frames *runtime = runtime_frames_table[i];
        const struct stack *telling = runtime->telling_frame ? runtime->telling_frame(stack) : NULL;
        if (telling)
            return telling;
    }
    return unnamed ? unnamed : library ? library : stack;
}

/* In a stripped program _start has no name, but the function that it calls has. */
bool frames_are_startup(const struct stack *stack)
{
    static const char *const starters[] = {"__libc_start_", "libc_start_main",
                                           "std::rt::lang_start", NULL};
    for (; stack && function_is_runtime(stack->function); stack = stack->caller)
        if (starts_with_any(stack->function->name, starters))
            return true;
    return !stack;
}

bool frames_are_only_in(const struct stack *stack, const char *const *keepers)
{
    bool has_keeper = false;
    for (const struct stack *frame = stack; frame; frame = frame->caller) {
        const bool is_keeper = starts_with_any(frame->function->module, keepers);
        if (!is_keeper && !function_is_runtime(frame->function))
            return false;
        has_keeper |= is_keeper;
    }
    return has_keeper && frames_reach_entry(stack);
}

bool frames_are_housekeeping(const struct stack *stack)
{
    static const char *const allocators[] = {"libjemalloc", NULL};
    for (size_t i = 0; i < RUNTIMES && stack; i++)
        if (runtime_frames_table[i]->is_housekeeping &&
            runtime_frames_table[i]->is_housekeeping(stack))
            return true;
    return frames_are_only_in(stack, allocators);
}

bool frames_are_idle(const struct stack *stack)
{
    for (size_t i = 0; i < RUNTIMES && stack; i++)
        if (runtime_frames_table[i]->is_idle && runtime_frames_table[i]->is_idle(stack))
            return true;
    return false;
}

bool frames_block_loop(const struct stack *stack)
{
    for (size_t i = 0; i < RUNTIMES && stack; i++)
        if (runtime_frames_table[i]->blocks_loop && runtime_frames_table[i]->blocks_loop(stack))
            return true;
    return false;
}

bool frames_run_goroutines(const struct stack *stack)
{
    for (size_t i = 0; i < RUNTIMES && stack; i++)
        if (runtime_frames_table[i]->runs_goroutines &&
            runtime_frames_table[i]->runs_goroutines(stack))
            return true;
    return false;
}

/* As stack_find, but `parts` may be NULL. */
static bool has_any(const struct stack *stack, uint32_t depth, const char *const *parts)
{
    return parts && stack_find(stack, depth, parts);
}

bool frames_are_background(const struct stack *stack)
{
    for (size_t i = 0; i < RUNTIMES; i++)
        if (has_any(stack, UINT32_MAX, runtime_frames_table[i]->background))
            return true;
    return false;
}

const struct function *frames_parked_function(const struct stack *stack)
{
    while (stack && !(stack->function->flags & FUNCTION_MANAGED))
        stack = stack->caller;
    const struct runtime_frames *runtime = stack ? runtime_of_function(stack->function) : NULL;
    return runtime && runtime->parks_threads_apart ? frames_own(stack)->function : NULL;
}

/* Neither a template's arguments nor the way of mangling may decide. */
static bool is_named_with(const struct stack *frame, const char *const *parts)
{
    const struct plain_name name = function_name_plain(frame->function->name);
    for (; *parts; parts++)
        if (strstr(name.text, *parts))
            return true;
    return false;
}

/* A standard library wraps a lock in any number of inlined calls, which add no distance. */
static uint32_t distance_across(const struct stack *frame)
{
    return !name_is_standard_library(frame->function->name);
}

static bool is_lock(const struct stack *frame)
{
    static const char *const locks[] = {
        /* C and C++ */
        "pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock",
        "pthread_rwlock_", "lll_lock_wait", "mtx_lock", "mtx_timedlock", "mutex::lock",
        "mutex::try_lock_", "Mutex::Lock", "g_mutex_lock",
        /* Rust */
        "Mutex::lock", "lock_contended", "read_contended", "write_contended", "RawRwLock::lock",
        /* PostgreSQL */
        "ProcSleep", "LWLockAcquire", NULL};
    for (size_t i = 0; i < RUNTIMES; i++)
        if (has_any(frame, 1, runtime_frames_table[i]->locks))
            return true;
    return is_named_with(frame, locks);
}

static bool is_under_condition(const struct stack *lock)
{
    static const char *const conditions[] = {"pthread_cond_",
                                             "cnd_wait",
                                             "cnd_timedwait",
                                             "condition_variable",
                                             "Condvar",
                                             "CondVar",
                                             "pthread_join",
                                             "pthread_clockjoin",
                                             "thread::join",
                                             "Thread::join",
                                             NULL};
    for (size_t i = 0; i < RUNTIMES; i++)
        if (has_any(lock, 1 + CONDITION_DEPTH, runtime_frames_table[i]->conditions))
            return true;
    for (uint32_t depth = 0; lock && depth <= CONDITION_DEPTH; lock = lock->caller) {
        if (is_named_with(lock, conditions))
            return true;
        depth += distance_across(lock);
    }
    return false;
}

bool frames_take_lock(const struct stack *stack)
{
    for (size_t i = 0; i < RUNTIMES && stack; i++)
        if (runtime_frames_table[i]->takes_lock && runtime_frames_table[i]->takes_lock(stack))
            return true;
    /* A lock may be built on a condition variable, and a condition variable retakes its lock. */
    for (uint32_t depth = 0; stack && depth < LOCK_DEPTH; stack = stack->caller) {
        if (is_lock(stack))
            return !is_under_condition(stack);
        depth += distance_across(stack);
    }
    return false;
}

bool frames_reach_entry(const struct stack *stack)
{
    static const char *const entries[] = {"__libc_start_", "__clone", "clone3", "start_thread",
                                          NULL};
    while (stack && stack->caller)
        stack = stack->caller;
    for (size_t i = 0; i < RUNTIMES; i++)
        if (has_any(stack, 1, runtime_frames_table[i]->entries))
            return true;
    return stack &&
           (stack->function->role == FN_ROLE_PROGRAM_ENTRY || stack_find(stack, 1, entries));
}

#include "runtimes/frames.h"

#include <string.h>

/* A lock's own frames lie this near to the innermost, and a condition's this near to those. */
#define LOCK_DEPTH 10
#define CONDITION_DEPTH 3

/* The list ends with NULL. */
static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (**prefixes == *text && strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

bool function_is_runtime(const struct function *function)
{
    static const char *const modules[] = {"libc.so",     "libc-",       "libm.so",  "libpthread",
                                          "libstdc++",   "libc++",      "libgcc_s", "librt.so",
                                          "ld-linux",    "ld-musl",     "[vdso]",   "linux-vdso",
                                          "libjemalloc", "libtcmalloc", NULL};
    static const char *const names[] = {"__",         "pthread_", "std::",       "<std::",
                                        "core::",     "<core::",  "parking_lot", "runtime.",
                                        "sync.",      "syscall.", "internal/",   "absl::Mutex",
                                        "futex_wait", "lll_",     NULL};
    /* Every wait of PostgreSQL ends in these, and their caller says what it is for. */
    static const char *const waits[] = {"WaitEventSetWait", "WaitLatch", "pg_usleep",
                                        "PGSemaphoreLock", NULL};
    return function->flags & (FUNCTION_KERNEL | FUNCTION_PLT) ||
           function->role == FN_ROLE_PROGRAM_ENTRY || starts_with_any(function->module, modules) ||
           starts_with_any(function->name, names) || starts_with_any(function->name, waits);
}

const struct stack *frames_own(const struct stack *stack)
{
    const struct stack *unnamed = NULL, *library = NULL;
    for (const struct stack *frame = stack; frame; frame = frame->caller) {
        const bool is_named = !(frame->function->flags & FUNCTION_UNNAMED);
        if (function_is_runtime(frame->function))
            library = !library && is_named ? frame : library;
        else if (is_named)
            return frame;
        else if (!unnamed)
            unnamed = frame;
    }
    return unnamed ? unnamed : library ? library : stack;
}

/* In a stripped program _start has no name, but the function that it calls has. */
bool frames_are_startup(const struct stack *stack)
{
    for (; stack && function_is_runtime(stack->function); stack = stack->caller)
        if (strstr(stack->function->name, "__libc_start_") == stack->function->name)
            return true;
    return !stack;
}

bool frames_are_housekeeping(const struct stack *stack)
{
    static const char *const keepers[] = {"libjvm.so", "libjemalloc", NULL};
    static const char *const go_monitor[] = {"runtime.sysmon", NULL};
    if (stack_find(stack, UINT32_MAX, go_monitor))
        return true;
    bool has_keeper = false;
    for (const struct stack *frame = stack; frame; frame = frame->caller) {
        const bool is_keeper = starts_with_any(frame->function->module, keepers);
        if (!is_keeper && !function_is_runtime(frame->function))
            return false;
        has_keeper |= is_keeper;
    }
    return has_keeper && frames_reach_entry(stack);
}

bool frames_take_lock(const struct stack *stack)
{
    static const char *const locks[] = {
        /* C and C++ */
        "pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock",
        "pthread_rwlock_", "lll_lock_wait", "mtx_lock", "mtx_timedlock", "mutex::lock",
        "mutex::try_lock_", "Mutex::Lock", "g_mutex_lock",
        /* Rust */
        "Mutex::lock", "lock_contended", "read_contended", "write_contended", "RawRwLock::lock",
        /* PostgreSQL */
        "ProcSleep", "LWLockAcquire",
        /* Go and Java */
        "sync.(*Mutex).", "sync.(*RWMutex).", "runtime.lock2", "ObjectMonitor::enter", NULL};
    static const char *const conditions[] = {"pthread_cond_",
                                             "cnd_wait",
                                             "cnd_timedwait",
                                             "condition_variable",
                                             "Condvar",
                                             "CondVar",
                                             "sync.(*Cond)",
                                             "pthread_join",
                                             "pthread_clockjoin",
                                             "thread::join",
                                             "Thread::join",
                                             "ObjectMonitor::wait",
                                             NULL};
    const struct stack *lock = stack_find(stack, LOCK_DEPTH, locks);
    /* A lock may be built on a condition variable, and a condition variable retakes its lock. */
    return lock && !stack_find(lock, 1 + CONDITION_DEPTH, conditions);
}

bool frames_reach_entry(const struct stack *stack)
{
    static const char *const entries[] = {"__libc_start_", "__clone",        "clone3",
                                          "start_thread",  "runtime.goexit", NULL};
    while (stack && stack->caller)
        stack = stack->caller;
    return stack &&
           (stack->function->role == FN_ROLE_PROGRAM_ENTRY || stack_find(stack, 1, entries));
}

#include "runtimes/frames.h"

#include "runtimes/runtime.h"

#include <string.h>

static const char *const modules[] = {
    "libjvm.so",    "libjli.so",    "libjava.so",   "libnio.so",     "libnet.so", "libzip.so",
    "libjimage.so", "libverify.so", "libextnet.so", "libmanagement", NULL};

static const char *const background[] = {"CompileBroker::compiler_thread_loop",
                                         "VMThread::run",
                                         "VMThread::loop",
                                         "GangWorker::",
                                         "WorkerThread::run",
                                         "ConcurrentGCThread::run",
                                         "WatcherThread::run",
                                         "NMethodSweeper::sweeper_loop",
                                         "ServiceThread::service_thread_entry",
                                         "MonitorDeflationThread::",
                                         NULL};

static bool is_library(const struct function *function)
{
    static const char *const packages[] = {"java/",    "javax/",  "jdk/",   "sun/",
                                           "com/sun/", "kotlin/", "scala/", NULL};
    return !function->file || starts_with_any(function->file, packages);
}

static bool is_java(const struct stack *frame)
{
    return runtime_of_function(frame->function) == &jvm_frames;
}

/* Among the frames above the application's innermost. */
static const struct stack *find_in_library(const struct stack *stack, const char *const *prefixes)
{
    for (; stack && function_is_runtime(stack->function); stack = stack->caller)
        if (is_java(stack) && starts_with_any(stack->function->name, prefixes))
            return stack;
    return NULL;
}

/* Queues, futures and conditions park in the same way, and have no lock among their callers. */
static bool takes_lock(const struct stack *stack)
{
    static const char *const parks[] = {"LockSupport.park", NULL};
    static const char *const locks[] = {"ReentrantLock", "ReentrantReadWriteLock", "StampedLock",
                                        NULL};
    return find_in_library(find_in_library(stack, parks), locks);
}

/* A compiler, a collector or the like: HotSpot started the thread, and it runs no Java. */
static bool is_housekeeping(const struct stack *stack)
{
    static const char *const hotspot[] = {"libjvm.so", NULL};
    if (!frames_are_only_in(stack, hotspot))
        return false;
    for (; stack; stack = stack->caller)
        if (is_java(stack) || strcmp(stack->function->module, "libjli.so") == 0)
            return false;
    return true;
}

/* HotSpot's innermost that does more than wait, or hand work out. */
static const struct stack *telling_frame(const struct stack *stack)
{
    static const char *const plumbing[] = {"os::",
                                           "Platform",
                                           "Posix",
                                           "Monitor::",
                                           "Mutex::",
                                           "WorkGang::",
                                           "GangTaskDispatcher::",
                                           "WorkerThreads::",
                                           "WorkerTaskDispatcher::",
                                           NULL};
    for (; stack; stack = stack->caller)
        if (strcmp(stack->function->module, "libjvm.so") == 0 &&
            !(stack->function->flags & FUNCTION_UNNAMED) &&
            !starts_with_any(stack->function->name, plumbing))
            return stack;
    return NULL;
}

static bool is_idle(const struct stack *stack)
{
    static const char *const waits[] = {
        "ThreadPoolExecutor.getTask", "ForkJoinPool.awaitWork",
        "TimerThread.mainLoop",       "Reference.waitForReferencePendingList",
        "ReferenceQueue.remove",      NULL};
    return find_in_library(stack, waits) || is_housekeeping(stack);
}

const struct runtime_frames jvm_frames = {
    .module = "[jvm]",
    .is_library = is_library,
    .native_modules = modules,
    .locks = (const char *const[]){"ObjectMonitor::enter", NULL},
    .conditions = (const char *const[]){"ObjectMonitor::wait", NULL},
    .background = background,
    .parks_threads_apart = true,
    .takes_lock = takes_lock,
    .is_housekeeping = is_housekeeping,
    .telling_frame = telling_frame,
    .is_idle = is_idle,
};

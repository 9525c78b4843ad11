/* Java's locks, HotSpot's own threads, and its safepoints. */
#include "runtimes/frames.h"
#include "tests/support/plot.h"

enum {
    CHECKOUT = 7,
    REPRICER,
    BROWSE
};

#define PARKED "pthread_cond_wait<Parker::park<LockSupport.park<AbstractQueuedSynchronizer.acquire<"
#define IN_LOCK PARKED "ReentrantLock.lock<Shop.lookUp"
#define IN_MONITOR "pthread_cond_timedwait<ObjectMonitor::enter<Shop.lookUp"

/* A name with a dot is Java's, and the library's unless its class is Shop. One with "::" is
 * libjvm's. */
static const struct stack *as_java(struct plot *plot, const struct stack *stack)
{
    const struct stack *java = NULL;
    for (uint32_t depth = 1; stack && depth <= stack->depth; depth++) {
        const struct stack *frame = stack;
        while (frame->depth > depth)
            frame = frame->caller;
        struct function function = {.name = frame->function->name, .module = "libc.so.6"};
        if (strstr(function.name, "::"))
            function.module = "libjvm.so";
        if (strchr(function.name, '.'))
            function = (struct function){
                .name = function.name,
                .module = "[jvm]",
                .file = strstr(function.name, "Shop.") ? "Shop.java" : "java/util/Any.java",
                .flags = FUNCTION_MANAGED};
        java =
            stack_table_push(&plot->stacks, java, function_table_add(plot->functions, &function));
    }
    return java;
}

static const struct stack *java_stack(struct plot *plot, const char *frames)
{
    return as_java(plot, plot_stack(plot, frames));
}

static void sample(struct plot *plot, enum sample_kind kind, uint64_t at_us, uint64_t told_us,
                   uint16_t cpu, const char *frames)
{
    plot_sample(plot, kind, at_us, told_us, cpu, NULL, NULL);
    vec_last(&plot->events)->sample.user = java_stack(plot, frames);
}

/* Each thread has a CPU of its own. */
static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, CHECKOUT, "checkout");
    plot_target(plot, REPRICER, "repricer");
    plot_target(plot, BROWSE, "browse");
    for (uint16_t cpu = 0; cpu < 3; cpu++)
        plot_run(plot, 0, cpu, CHECKOUT + cpu);
    return plot;
}

/* On a futex of its own. A timer ends the sleep if the waker is 0. */
static void park(struct plot *plot, uint32_t tid, uint64_t from_us, uint64_t to_us, uint32_t waker,
                 const char *frames)
{
    const uint16_t cpu = (uint16_t)(tid - CHECKOUT);
    plot_enter(plot, from_us - 1, cpu, "futex")->enter.args[0] = UINT64_C(4096) * tid;
    plot_sleep(plot, from_us, cpu);
    if (waker)
        plot_wake(plot, to_us, tid, cpu, (uint16_t)(waker - CHECKOUT));
    else
        plot_wake_from(plot, to_us, tid, cpu, CONTEXT_TIMER);
    plot_run(plot, to_us, cpu, tid);
    sample(plot, SAMPLE_WAIT, from_us, to_us + 1, cpu, frames);
    plot_return(plot, to_us + 1, cpu);
}

static void only_a_park_under_a_lock_takes_one(void **state)
{
    struct plot *plot = *state;
    assert_true(frames_take_lock(java_stack(plot, IN_LOCK)));
    assert_true(frames_take_lock(java_stack(plot, IN_MONITOR)));
    assert_true(frames_take_lock(java_stack(plot, PARKED "ReentrantReadWriteLock$ReadLock.lock")));
    assert_false(frames_take_lock(java_stack(plot, PARKED "CountDownLatch.await<Shop.main")));
    assert_false(frames_take_lock(java_stack(plot, "LockSupport.unpark<ReentrantLock.unlock")));
    assert_false(frames_take_lock(java_stack(plot, "pthread_mutex_lock<ObjectMonitor::wait")));
    assert_true(frames_are_idle(java_stack(plot, PARKED "ThreadPoolExecutor.getTask")));
    assert_false(frames_are_idle(java_stack(plot, PARKED "Shop.ask<ThreadPoolExecutor.runWorker")));
}

static void a_later_waiter_that_gets_the_lock_first_is_not_its_long_holder(void **state)
{
    struct plot *plot = cast(state);
    sample(plot, SAMPLE_TICK, 5000, 5000, 1, "Shop.reprice");
    park(plot, BROWSE, 21000, 31000, REPRICER, IN_LOCK);
    park(plot, CHECKOUT, 1000, 31100, BROWSE, IN_LOCK);
    plot_report(plot, 31500);
    const struct finding *stall = assert_stall(plot, CHECKOUT, "lock_wait", 1000, 30100);
    assert_culprit(stall, 0, REPRICER, 30000, "Shop.reprice");
}

static void the_timed_sleeps_of_a_wait_for_a_monitor_are_one_stall(void **state)
{
    struct plot *plot = cast(state);
    park(plot, CHECKOUT, 1000, 9000, 0, IN_MONITOR);
    plot_enter(plot, 9003, 0, "getpid");
    plot_return(plot, 9004, 0);
    park(plot, CHECKOUT, 9010, 31000, REPRICER, IN_MONITOR);
    assert_int_equal(plot_report(plot, 31500)->counts.stalls, 1);
    assert_culprit(plot_stall(plot, CHECKOUT), 0, REPRICER, 29990, NULL);
}

static void a_compiler_s_run_is_no_finding(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, CHECKOUT, "C2 CompilerThre");
    plot_run(plot, 1000, 0, CHECKOUT);
    sample(plot, SAMPLE_TICK, 5000, 5000, 0,
           "Compile::Optimize<CompileBroker::compiler_thread_loop");
    plot_sleep(plot, 30000, 0);
    assert_int_equal(plot_report(plot, 31000)->verdict.kind, VERDICT_NONE);
}

static void a_safepoint_is_named_by_the_work_of_the_thread_that_ends_it(void **state)
{
    struct plot *plot = cast(state);
    plot_sleep(plot, 500, 2);
    sample(plot, SAMPLE_TICK, 2000, 2000, 1,
           "sem_wait<os::PosixSemaphore::wait<WorkGang::run_task<G1FullCollector::collect<"
           "VM_Operation::evaluate<VMThread::run");
    park(plot, CHECKOUT, 1000, 31000, REPRICER, "syscall<SafepointSynchronize::block<Shop.lookUp");
    plot_report(plot, 31500);
    assert_culprit(assert_stall(plot, CHECKOUT, "runtime_pause", 1000, 30000), 0, REPRICER, 30000,
                   "G1FullCollector::collect");
    assert_contains(plot_text(plot), "paused for   a full garbage collection");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(only_a_park_under_a_lock_takes_one),
        plot_test(a_later_waiter_that_gets_the_lock_first_is_not_its_long_holder),
        plot_test(the_timed_sleeps_of_a_wait_for_a_monitor_are_one_stall),
        plot_test(a_compiler_s_run_is_no_finding),
        plot_test(a_safepoint_is_named_by_the_work_of_the_thread_that_ends_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Waits for Python's global interpreter lock, and sleeps that block an asyncio loop. */
#include "tests/support/plot.h"

#include <linux/futex.h>

enum {
    WAITER = 7,
    HOLDER = 8,
    OTHER = 9,
    HOG = 10
};

#define GIL_FUTEX 0xa5b4c8

static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WAITER, "waiter");
    plot_target(plot, HOLDER, "holder");
    plot_target(plot, OTHER, "other");
    plot_task(plot, HOG, "backup");
    plot_run(plot, 0, 0, WAITER);
    plot_run(plot, 0, 1, HOLDER);
    plot_run(plot, 0, 2, OTHER);
    return plot;
}

static const struct stack *call(struct plot *plot, const struct stack *caller, const char *name,
                                const char *file)
{
    const struct function function = {name, "[python]", file, .flags = FUNCTION_MANAGED};
    return stack_table_push(&plot->stacks, caller, function_table_add(plot->functions, &function));
}

static void sample_wait(struct plot *plot, uint64_t at_us, uint64_t told_us,
                        const struct stack *stack)
{
    plot_sample(plot, SAMPLE_WAIT, at_us, told_us, 0, NULL, NULL);
    vec_last(&plot->events)->sample.user = stack;
}

/* The waiter's sleep is ended by the holder of `waker_cpu`, or by its timeout if that is 0. */
static void wait_for_gil(struct plot *plot, uint64_t from_us, uint64_t to_us, uint16_t waker_cpu,
                         uint64_t queued_us)
{
    struct event *enter = plot_enter(plot, from_us - 5, 0, "futex");
    enter->enter.args[0] = GIL_FUTEX;
    enter->enter.args[1] = FUTEX_WAIT_BITSET_PRIVATE;
    plot_sleep(plot, from_us, 0);
    if (waker_cpu)
        plot_wake(plot, to_us, WAITER, 0, waker_cpu);
    else
        plot_wake_from(plot, to_us, WAITER, 0, CONTEXT_TIMER);
    plot_run(plot, to_us + queued_us, 0, WAITER);
    sample_wait(plot, from_us, to_us + queued_us + 5,
                call(plot, call(plot, NULL, "answer", "/app/a.py"), "[GIL]", NULL));
    plot_return(plot, to_us + queued_us + 5, 0);
}

static void tick_holding(struct plot *plot, uint64_t from_us, uint64_t to_us, uint16_t cpu,
                         const char *function)
{
    for (uint64_t at_us = from_us; at_us <= to_us; at_us += 1000) {
        plot_tick(plot, at_us, cpu, function);
        vec_last(&plot->events)->sample.flags = SAMPLE_HOLDS_GIL;
    }
}

static void timed_sleeps_are_one_stall_even_if_nobody_ends_it(void **state)
{
    struct plot *plot = cast(state);
    tick_holding(plot, 500, 16500, 1, "rebuild");
    plot_tick(plot, 8000, 2, "compress");
    for (uint64_t at_us = 1000; at_us < 16000; at_us += 5020)
        wait_for_gil(plot, at_us, at_us + 5000, 0, 0);
    assert_int_equal(plot_report(plot, 17000)->counts.stalls, 1);
    const struct finding *stall = assert_stall(plot, WAITER, "gil", 1000, 15000);
    assert_int_equal(stall->culprits.count, 1);
    assert_culprit(stall, 0, HOLDER, 15000, "rebuild");
    assert_contains(plot_text(plot), "move the work of rebuild to another process");
}

static void the_waker_is_blamed_only_for_its_own_tenure(void **state)
{
    struct plot *plot = cast(state);
    tick_holding(plot, 1000, 9000, 1, "rebuild");
    tick_holding(plot, 9500, 9500, 2, "log");
    wait_for_gil(plot, 1000, 6000, 0, 0);
    wait_for_gil(plot, 6020, 10000, 2, 0);
    plot_report(plot, 11000);
    const struct finding *stall = assert_stall(plot, WAITER, "gil", 1000, 8980);
    assert_culprit(stall, 0, HOLDER, 7980, "rebuild");
    assert_culprit(stall, 1, OTHER, 1000, "log");
}

static void a_release_names_the_holder_without_any_tick(void **state)
{
    struct plot *plot = cast(state);
    wait_for_gil(plot, 1000, 6000, 0, 2000);
    wait_for_gil(plot, 8020, 10000, 1, 0);
    plot_report(plot, 11000);
    const struct finding *stall = assert_stall(plot, WAITER, "gil", 1000, 8980);
    assert_int_equal(stall->parts.count, 1);
    assert_culprit(stall, 0, HOLDER, 8980, NULL);
}

/* One sleep, of a process whose Python frames were not read. */
static const struct report *report_native_wait(struct plot *plot, const struct function *caller)
{
    const struct function timed_wait = {.name = "pthread_cond_timedwait", .module = "libc.so.6"};
    wait_for_gil(plot, 1000, 6000, 1, 0);
    vec_foreach(event, &plot->events)
        if (event->kind == EVENT_SAMPLE)
            event->sample.user = stack_table_push(
                &plot->stacks,
                stack_table_push(&plot->stacks, NULL, function_table_add(plot->functions, caller)),
                function_table_add(plot->functions, &timed_wait));
    return plot_report(plot, 7000);
}

static void native_frames_show_the_wait_too(void **state)
{
    struct plot *plot = cast(state);
    report_native_wait(
        plot, &(struct function){"python3.11+0xf92c0", "python3.11", .flags = FUNCTION_UNNAMED});
    assert_culprit(assert_stall(plot, WAITER, "gil", 1000, 5000), 0, HOLDER, 5000, NULL);
}

static void a_librarys_own_condition_is_not_the_gil(void **state)
{
    const struct function linked_in = {.name = "Tcl_ConditionWait", .module = "python3.11"};
    assert_int_equal(report_native_wait(cast(state), &linked_in)->counts.stalls, 0);
}

static void a_preempted_holder_is_the_root_cause(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 1500, 1, HOG);
    plot_run(plot, 9500, 1, HOLDER);
    wait_for_gil(plot, 1000, 6000, 0, 0);
    wait_for_gil(plot, 6020, 10000, 1, 0);
    plot_report(plot, 11000);
    assert_part(plot_stall(plot, WAITER), 0, "gil", "cpu_contention", 7980);
    assert_contains(plot_stall(plot, WAITER)->parts.items[0].text,
                    "holder (8) held the GIL and waited for CPU 1");
}

static void a_thread_that_was_off_its_cpu_had_not_yet_taken_it(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 500, 2, HOG);
    tick_holding(plot, 1000, 2000, 1, "rebuild");
    plot_run(plot, 4000, 2, OTHER);
    wait_for_gil(plot, 1000, 5500, 2, 0);
    plot_report(plot, 6000);
    const struct finding *stall = assert_stall(plot, WAITER, "gil", 1000, 4500);
    assert_int_equal(stall->parts.count, 1);
    assert_culprit(stall, 0, OTHER, 1500, NULL);
    assert_culprit(stall, 1, HOLDER, 1000, "rebuild");
}

static void sleep_in(struct plot *plot, uint64_t from_us, const struct stack *stack)
{
    plot_enter(plot, from_us - 5, 0, "clock_nanosleep");
    plot_sleep(plot, from_us, 0);
    plot_wake_from(plot, from_us + 20000, WAITER, 0, CONTEXT_TIMER);
    plot_run(plot, from_us + 20000, 0, WAITER);
    sample_wait(plot, from_us, from_us + 20005, stack);
    plot_return(plot, from_us + 20005, 0);
}

static void a_sleep_blocks_the_loop_only_within_a_callback(void **state)
{
    struct plot *plot = cast(state);
    const char *base = "/usr/lib/python3.11/asyncio/base_events.py";
    const struct stack *round = call(plot, NULL, "BaseEventLoop._run_once", base);
    const struct stack *callback =
        call(plot, call(plot, round, "Handle._run", "/usr/lib/python3.11/asyncio/events.py"),
             "fetch", "/app/a.py");
    sleep_in(plot, 1000, round);
    sleep_in(plot, 22000, callback);
    sleep_in(plot, 43000, call(plot, callback, "BaseEventLoop._run_once", base));
    const struct report *report = plot_report(plot, 64000);
    assert_int_equal(report->unusual_waits.count, 1);
    assert_int_equal(report->unusual_waits.items[0].longest->window.start_ns, AT(22000));
    assert_contains(plot_text(plot), "blocking its event loop");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(timed_sleeps_are_one_stall_even_if_nobody_ends_it),
        plot_test(the_waker_is_blamed_only_for_its_own_tenure),
        plot_test(a_release_names_the_holder_without_any_tick),
        plot_test(native_frames_show_the_wait_too),
        plot_test(a_librarys_own_condition_is_not_the_gil),
        plot_test(a_preempted_holder_is_the_root_cause),
        plot_test(a_thread_that_was_off_its_cpu_had_not_yet_taken_it),
        plot_test(a_sleep_blocks_the_loop_only_within_a_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

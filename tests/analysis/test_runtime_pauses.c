/* Stalls that a language's runtime causes. The stacks are Go's, and the rules any runtime's. */
#include "tests/support/plot.h"

#include <errno.h>
#include <linux/futex.h>

enum {
    WORKER = 7,
    STOPPER = 8,
    LATE = 9,
    HOG = 10,
};

#define PARKED "runtime.futex<runtime.stopm<runtime.gcstopm<runtime.schedule"
#define COLLECTING "runtime.finishsweep_m<runtime.gcStart<runtime.mallocgc<main.load"
#define RESTARTING "runtime.futex<runtime.startTheWorldWithSema<runtime.gcStart<main.load"
#define ASSISTING "runtime.scanobject<runtime.gcAssistAlloc<runtime.mallocgc<main.decode"

static void tick(struct plot *plot, uint64_t from_us, uint64_t to_us, uint16_t cpu,
                 const char *stack)
{
    for (uint64_t at_us = from_us; at_us < to_us; at_us += 1000)
        plot_tick(plot, at_us, cpu, stack);
}

/* The worker is parked from 1 ms until the stopper, in `waking`, wakes it at 31 ms. */
static struct plot *park(void **state, const char *waking)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_target(plot, STOPPER, "stopper");
    plot_target(plot, LATE, "late");
    plot_task(plot, HOG, "backup");
    plot_run(plot, 0, 0, WORKER);
    plot_run(plot, 0, 1, STOPPER);
    plot_sleep(plot, 1000, 0);
    plot_wake(plot, 31000, WORKER, 0, 1);
    plot_sample(plot, SAMPLE_WAKE, 31000, 31000, 1, waking, NULL);
    plot_run(plot, 31000, 0, WORKER);
    plot_sample(plot, SAMPLE_WAIT, 1000, 31000, 0, PARKED, NULL);
    return plot;
}

/* It sleeps too briefly for a stack. */
static void stop_late(struct plot *plot, uint64_t at_us)
{
    plot_sleep(plot, at_us, 2);
    plot_wake(plot, 31010, LATE, 2, 1);
    plot_run(plot, 31010, 2, LATE);
}

static const struct finding *assert_paused(struct plot *plot)
{
    plot_report(plot, 31500);
    return assert_stall(plot, WORKER, "runtime_pause", 1000, 30000);
}

static void a_paused_sleep_is_blamed_on_the_thread_that_did_the_work(void **state)
{
    struct plot *plot = park(state, RESTARTING);
    tick(plot, 1500, 31000, 1, COLLECTING);
    const struct finding *stall = assert_paused(plot);
    assert_culprit(stall, 0, STOPPER, 30000, "main.load");
    assert_string_equal(fact_of(stall, "pause")->name, "the start of a collection");
    assert_int_equal(fact_of(stall, "straggler_tid")->type, FACT_NONE);
    assert_contains(plot_text(plot), "raise GOGC");
}

static void a_thread_that_slept_on_after_the_pause_was_idle(void **state)
{
    struct plot *plot = park(state, "runtime.futex<runtime.wakep<runtime.newproc<main.accept");
    plot_report(plot, 31500);
    assert_null(plot_stall(plot, WORKER));
}

static void a_straggler_that_ran_is_the_culprit(void **state)
{
    struct plot *plot = park(state, RESTARTING);
    plot_run(plot, 0, 2, LATE);
    tick(plot, 500, 30000, 2, "main.checksum");
    stop_late(plot, 30950);
    const struct finding *stall = assert_paused(plot);
    assert_culprit(stall, 0, LATE, 29950, "main.checksum");
    assert_int_equal(fact_of(stall, "straggler_tid")->number, LATE);
    assert_contains(stall->parts.items[0].text, "which waited for late (9) in main.checksum");
}

static void a_straggler_that_was_preempted_is_said_to_be(void **state)
{
    struct plot *plot = park(state, RESTARTING);
    plot_run(plot, 0, 2, LATE);
    plot_run(plot, 500, 2, HOG);
    plot_run(plot, 30900, 2, LATE);
    stop_late(plot, 30950);
    const struct finding *stall = assert_paused(plot);
    assert_part(stall, 0, "runtime_pause", "cpu_contention", 29900);
    assert_culprit(stall, 0, HOG, 29900, NULL);
    assert_contains(plot_text(plot), "; the last to stop was late (9)");
}

static void a_thread_that_stops_after_the_work_began_is_no_straggler(void **state)
{
    struct plot *plot = park(state, RESTARTING);
    tick(plot, 1500, 31000, 1, COLLECTING);
    plot_run(plot, 0, 2, LATE);
    stop_late(plot, 25000);
    assert_culprit(assert_paused(plot), 0, STOPPER, 30000, "main.load");
}

static void the_collector_s_work_stalls_the_thread_that_must_do_it(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_run(plot, 0, 0, WORKER);
    plot_tick(plot, 1500, 0, ASSISTING);
    tick(plot, 2500, 10000, 0, "main.decode");
    plot_report(plot, 10000);
    assert_null(plot_stall(plot, WORKER));

    tick(plot, 10500, 20000, 0, ASSISTING);
    plot_tick(plot, 20500, 0, "main.decode");
    tick(plot, 21500, 31000, 0, ASSISTING);
    plot_report(plot, 31500);
    const struct finding *stall = assert_stall(plot, WORKER, "runtime_pause", 10000, 20000);
    assert_string_equal(stall->parts.items[0].text,
                        "it was busy with GC assist, set off in main.decode");
}

static void many_short_sleeps_for_a_straggler_are_one_pause(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, STOPPER, "stopper");
    plot_target(plot, LATE, "late");
    plot_run(plot, 0, 0, STOPPER);
    plot_run(plot, 0, 1, LATE);
    tick(plot, 500, 21000, 1, "main.checksum");
    for (uint64_t at_us = 1000; at_us < 21000; at_us += 200) {
        const bool is_last = at_us == 20800;
        plot_enter(plot, at_us, 0, "futex")->enter.args[1] = FUTEX_WAIT_PRIVATE;
        plot_sleep(plot, at_us, 0);
        if (is_last)
            plot_wake(plot, at_us + 190, STOPPER, 0, 1);
        else
            plot_wake_from(plot, at_us + 190, STOPPER, 0, CONTEXT_TIMER);
        plot_run(plot, at_us + 190, 0, STOPPER);
        plot_add(plot,
                 ev_return(AT(at_us + 191), 0, STOPPER, UINT32_MAX, is_last ? 0 : -ETIMEDOUT));
    }
    plot_report(plot, 21500);
    assert_null(plot_stall(plot, STOPPER));

    plot_tick(plot, 5195, 0, "runtime.stopTheWorldWithSema<runtime.ReadMemStats<main.report");
    plot_report(plot, 21500);
    const struct finding *stall = assert_stall(plot, STOPPER, "runtime_pause", 1000, 19000);
    assert_string_equal(stall->place.function->name, "main.report");
    assert_culprit(stall, 0, LATE, 19000, "main.checksum");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(a_paused_sleep_is_blamed_on_the_thread_that_did_the_work),
        plot_test(a_thread_that_slept_on_after_the_pause_was_idle),
        plot_test(a_straggler_that_ran_is_the_culprit),
        plot_test(a_straggler_that_was_preempted_is_said_to_be),
        plot_test(a_thread_that_stops_after_the_work_began_is_no_straggler),
        plot_test(the_collector_s_work_stalls_the_thread_that_must_do_it),
        plot_test(many_short_sleeps_for_a_straggler_are_one_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

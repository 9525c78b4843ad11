#include "tests/support/events.h"
#include "tests/support/properties.h"
#include "tests/support/unit.h"

#define READ 0
#define PAUSE 34

static const struct report_options everything = {.min_stall_ns = 1, .top = 10};

/* Thread 7 sleeps in a read, waits on two CPUs' queues, runs, and is preempted to the end. */
static struct model *one_slow_read(void)
{
    return MODEL(100, 2000, ev_target(0, 7, 7, "server"), ev_task(0, 8, 8, "other"),
                 ev_switch(100, 0, 0, THREAD_RUNNABLE, 7), ev_switch(100, 1, 0, THREAD_RUNNABLE, 8),
                 ev_return(150, 0, 7, PAUSE, 0), ev_enter(200, 0, 7, READ, 3),
                 ev_switch(300, 0, 7, THREAD_SLEEPING, 0), ev_waking(490, 1, 7, 8),
                 ev_wakeup(500, 7, 1), ev_migrate(1100, 7, 0),
                 ev_switch(1200, 0, 0, THREAD_RUNNABLE, 7), ev_return(1250, 0, 7, READ, 1),
                 ev_enter(1300, 0, 7, PAUSE, 0), ev_switch(1600, 0, 7, THREAD_RUNNABLE, 0));
}

static void free_both(struct report *report, struct model *model)
{
    report_free(report);
    model_free(model);
}

static void totals_cover_each_target(void **state)
{
    (void)state;
    struct model *model = one_slow_read();
    struct report *report = report_of(model, everything);
    assert_int_equal(report->threads.count, 1);
    const struct report_thread *totals = report->threads.items;
    assert_int_equal(totals->task.tid, 7);
    assert_int_equal(totals->times.running_ns, 200 + 400);
    assert_int_equal(totals->times.runnable_ns, 700 + 400);
    assert_int_equal(totals->times.blocked_ns, 200);
    assert_int_equal(totals->times.unknown_ns, 0);
    assert_int_equal(totals->syscalls, 3);
    free_both(report, model);
}

static void a_wait_continues_across_a_migration(void **state)
{
    (void)state;
    struct model *model = one_slow_read();
    struct report *report = report_of(model, everything);
    assert_int_equal(report->queue_waits.count, 2);
    const struct report_queue_wait *waits = report->queue_waits.items;
    assert_int_equal(waits[0].window.start_ns, 500);
    assert_int_equal(window_ns(waits[0].window), 700);
    assert_int_equal(waits[0].cpu, 1);
    assert_false(waits[0].preempted);
    assert_int_equal(window_ns(waits[1].window), 400);
    assert_true(waits[1].preempted);
    free_both(report, model);
}

static void only_whole_syscalls_are_ranked_and_each_is_split_by_state(void **state)
{
    (void)state;
    struct model *model = one_slow_read();
    struct report *report = report_of(model, everything);
    assert_int_equal(report->slow_syscalls.count, 1);
    const struct report_syscall *slow = report->slow_syscalls.items;
    assert_string_equal(slow->name, "read");
    assert_int_equal(slow->times.running_ns, 100 + 50);
    assert_int_equal(slow->times.runnable_ns, 700);
    assert_int_equal(slow->times.blocked_ns, 200);
    free_both(report, model);
}

static void the_threshold_is_inclusive(void **state)
{
    (void)state;
    struct model *model = one_slow_read();
    const uint64_t thresholds_ns[] = {700, 701, 1050, 1051};
    for (size_t i = 0; i < ARRAY_SIZE(thresholds_ns); i++) {
        struct report *report =
            report_of(model, (struct report_options){thresholds_ns[i], .top = 10});
        assert_int_equal(report->queue_waits.count, i < 1);
        assert_int_equal(report->slow_syscalls.count, i < 3);
        report_free(report);
    }
    model_free(model);
}

/* Step n is a syscall around a wait of 1 + 7 n mod 1000 ns, so each length occurs once. */
static void the_longest_of_many_are_kept(void **state)
{
    (void)state;
    VEC(struct event) events = {0};
    *vec_add(&events) = ev_target(0, 7, 7, "server");
    for (uint64_t step = 0; step < 1000; step++) {
        const uint64_t start_ns = 2000 * (step + 1), end_ns = start_ns + 1 + 7 * step % 1000;
        *vec_add(&events) = ev_enter(start_ns, 0, 7, READ, 3);
        *vec_add(&events) = ev_switch(start_ns, 0, 7, THREAD_RUNNABLE, 0);
        *vec_add(&events) = ev_switch(end_ns, 0, 0, THREAD_RUNNABLE, 7);
        *vec_add(&events) = ev_return(end_ns, 0, 7, READ, 0);
    }
    struct model *model = model_of(1, 0, events.items, events.count);
    struct report *report = report_of(model, everything);
    assert_int_equal(report->queue_waits.count, 10);
    assert_int_equal(report->slow_syscalls.count, 10);
    for (size_t i = 0; i < 10; i++) {
        assert_int_equal(window_ns(report->queue_waits.items[i].window), 1000 - i);
        assert_int_equal(report->slow_syscalls.items[i].times.runnable_ns, 1000 - i);
    }
    vec_fini(&events);
    free_both(report, model);
}

static void a_triggers_time_before_the_recording_is_unknown(void **state)
{
    (void)state;
    const struct event trigger = {.time_ns = 700,
                                  .tid = 7,
                                  .cpu = CPU_UNKNOWN,
                                  .kind = EVENT_TRIGGER,
                                  .text = "slow:serve:500ns",
                                  .trigger.duration_ns = 650};
    struct model *model = MODEL(400, 900, ev_target(0, 7, 7, "server"),
                                ev_switch(400, 0, 0, THREAD_RUNNABLE, 7), trigger);
    struct report *report = report_of(model, everything);
    assert_int_equal(report->triggers.count, 1);
    assert_int_equal(report->triggers.items[0].timed->times.running_ns, 300);
    assert_int_equal(report->triggers.items[0].timed->times.unknown_ns, 350);
    free_both(report, model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_cover_each_target),
        cmocka_unit_test(a_wait_continues_across_a_migration),
        cmocka_unit_test(only_whole_syscalls_are_ranked_and_each_is_split_by_state),
        cmocka_unit_test(the_threshold_is_inclusive),
        cmocka_unit_test(the_longest_of_many_are_kept),
        cmocka_unit_test(a_triggers_time_before_the_recording_is_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

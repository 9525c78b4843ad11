#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include <sched.h>

static void a_sleep_names_its_waker_and_the_wakeup_delay(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(200, 0, 7, THREAD_SLEEPING, 0), ev_waking(300, 1, 7, 8),
              ev_wakeup(310, 7, 0), ev_switch(400, 0, 0, THREAD_RUNNABLE, 7));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 310 wait 400 run 900");
    assert_sched_slices(model, 0, "100:7 200:0 400:7");
    const struct interval *sleep = thread_interval_at(thread_of(model, 7, 100), 250);
    assert_int_equal(sleep->woken_ns, 300);
    assert_int_equal(sleep->waker, model_find_thread(model, 8, 300));
    assert_int_equal(sleep->waker_cpu, 1);
    assert_int_equal(sleep->context, CONTEXT_TASK);
    assert_true(model->has_wakeups);
    model_free(model);
}

static void a_wakeup_from_an_interrupt_keeps_its_context(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(200, 0, 7, THREAD_SLEEPING, 8),
              ev_waking_from(300, 0, 7, 8, CONTEXT_SOFTIRQ, 3), ev_wakeup(310, 7, 0));
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 250)->context, CONTEXT_SOFTIRQ);
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 250)->context_number, 3);
    model_free(model);
}

static void a_sleep_that_is_ended_at_once_is_still_a_sleep(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(200, 0, 7, THREAD_SLEEPING, 0), ev_waking(200, 1, 7, 8),
              ev_wakeup(200, 7, 0), ev_switch(250, 0, 0, THREAD_RUNNABLE, 7));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 200 wait 250 run 900");
    model_free(model);
}

static void a_waking_before_the_switch_out_belongs_to_that_sleep(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_found(0, 0, 7, 7, THREAD_RUNNING), ev_waking(190, 1, 7, 8),
              ev_switch(200, 0, 7, THREAD_SLEEPING, 0), ev_wakeup(210, 7, 0));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 210 wait 900");
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 205)->woken_ns, 200);
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 205)->waker,
                     model_find_thread(model, 8, 200));
    model_free(model);
}

static void a_wakeup_on_the_cpu_is_no_wait_and_names_no_later_waker(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_waking(190, 1, 7, 8), ev_wakeup(195, 7, 0),
                                ev_switch(200, 0, 7, THREAD_SLEEPING, 0));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 900");
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 205)->waker, THREAD_NONE);
    model_free(model);
}

static void a_sleep_with_no_wakeup_stays_a_sleep(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_wakeup(150, 8, 0), ev_switch(200, 0, 7, THREAD_SLEEPING, 8),
              ev_switch(500, 0, 8, THREAD_SLEEPING, 7));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 500 run 900");
    const struct interval *sleep = thread_interval_at(thread_of(model, 7, 100), 300);
    assert_int_equal(sleep->waker, THREAD_NONE);
    assert_int_equal(sleep->woken_ns, 0);
    model_free(model);
}

static void a_waking_alone_ends_a_sleep(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_switch(200, 0, 7, THREAD_SLEEPING, 0),
                                ev_waking(300, 1, 7, 8), ev_switch(500, 0, 0, THREAD_RUNNABLE, 7));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 300 wait 500 run 900");
    model_free(model);
}

static void a_migration_splits_a_wait(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_switch(200, 0, 7, THREAD_RUNNABLE, 8),
                                ev_migrate(300, 7, 1), ev_switch(400, 1, 0, THREAD_RUNNABLE, 7));
    assert_states(thread_of(model, 7, 100), "100 run? 200 preempted 300 preempted 400 run 900");
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 250)->cpu, 0);
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 350)->cpu, 1);
    assert_sched_slices(model, 1, "100:0 400:7");
    model_free(model);
}

static void priorities_and_io_waits_are_kept(void **state)
{
    (void)state;
    struct event leave = ev_switch(200, 0, 7, THREAD_UNINTERRUPTIBLE, 8);
    leave.sched_switch.flags = SWITCH_IO_WAIT;
    leave.sched_switch.next_priority = -1;
    struct model *model = MODEL(100, 900, leave);
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 200)->flags, INTERVAL_IO_WAIT);
    assert_int_equal(thread_interval_at(thread_of(model, 8, 100), 200)->priority, -1);
    assert_int_equal(model_slice_at(model, 0, 200)->priority, -1);
    model_free(model);
}

static void a_thread_that_never_runs_keeps_its_state_from_attach(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_found(50, 0, 7, 7, THREAD_SLEEPING),
                                ev_found(120, 1, 7, 8, THREAD_RUNNABLE));
    assert_states(thread_of(model, 7, 100), "100 S? 900");
    assert_states(thread_of(model, 8, 100), "100 wait? 900");
    model_free(model);
}

static void events_overrule_the_state_from_attach(void **state)
{
    (void)state;
    struct model *model = MODEL(
        100, 900, ev_switch(110, 0, 7, THREAD_SLEEPING, 0), ev_found(120, 0, 7, 7, THREAD_RUNNING),
        ev_found(120, 1, 7, 8, THREAD_RUNNABLE), ev_switch(300, 1, 8, THREAD_SLEEPING, 0));
    assert_states(thread_of(model, 7, 100), "100 run? 110 S 900");
    assert_states(thread_of(model, 8, 100), "100 run? 300 S 900");
    model_free(model);
}

static void a_sleep_from_before_the_start_is_clipped_and_open(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_switch(20, 0, 7, THREAD_RUNNABLE, 8),
                                ev_switch(30, 0, 8, THREAD_SLEEPING, 7),
                                ev_switch(40, 0, 7, THREAD_SLEEPING, 0), ev_wakeup(300, 7, 0));
    assert_states(thread_of(model, 7, 100), "100 S? 300 wait 900");
    assert_sched_slices(model, 0, "100:0");
    assert_int_equal(model->counts.kernel_events, 1);
    model_free(model);
}

static void a_thread_first_seen_waking_was_asleep(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_waking(300, 1, 7, 8), ev_wakeup(310, 7, 0));
    assert_states(thread_of(model, 7, 100), "100 S? 310 wait 900");
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 100)->woken_ns, 300);
    model_free(model);
}

static void a_thread_is_never_on_two_cpus(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(150, 0, 0, THREAD_RUNNABLE, 7),
              ev_switch(200, 1, 0, THREAD_RUNNABLE, 7), ev_switch(200, 0, 7, THREAD_RUNNABLE, 8));
    assert_states(thread_of(model, 7, 100), "100 -? 150 run 200 run 900");
    assert_sched_slices(model, 0, "100:0 150:7 200:8");
    assert_sched_slices(model, 1, "100:0 200:7");
    model_free(model);
}

static void time_never_steps_back(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 0, ev_switch(300, 0, 7, THREAD_RUNNABLE, 8),
              ev_switch(290, 0, 8, THREAD_SLEEPING, 9), ev_switch(400, 0, 9, THREAD_SLEEPING, 7));
    assert_sched_slices(model, 0, "100:7 300:9 400:7");
    assert_int_equal(model->end_ns, 400);
    model_free(model);
}

static void one_sided_switches_give_on_and_off_times(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_switch_out(200, 0, 7, THREAD_SLEEPING),
                                ev_switch_in(300, 1, 7), ev_switch_out(400, 1, 7, THREAD_RUNNABLE),
                                ev_switch_in(500, 1, 7), ev_exit(600, 1, 7));
    assert_states(thread_of(model, 7, 100),
                  "100 run? 200 S 300 run 400 preempted 500 run 600 dead");
    assert_sched_slices(model, 0, "100:7 200:-");
    assert_sched_slices(model, 1, "300:7 400:- 500:7 600:-");
    assert_false(model->has_wakeups);
    assert_int_equal(model->counts.switches, 2);
    model_free(model);
}

static struct event ev_fifo(uint64_t time_ns, uint32_t tid, int16_t priority)
{
    return (struct event){time_ns, tid, 0, EVENT_PRIORITY, .priority = {priority, SCHED_FIFO}};
}

static void assert_slice_priority(const struct model *model, uint64_t at_ns, int16_t priority,
                                  uint8_t policy)
{
    assert_int_equal(model_slice_at(model, 0, at_ns)->priority, priority);
    assert_int_equal(model_slice_at(model, 0, at_ns)->policy, policy);
}

static void a_change_of_priority_splits_the_slice_and_not_the_run(void **state)
{
    (void)state;
    struct event leave = ev_switch(500, 0, 7, THREAD_SLEEPING, 0);
    leave.sched_switch.priority = 89;
    struct model *model = MODEL(100, 900, ev_switch(200, 0, 0, THREAD_RUNNABLE, 7),
                                ev_fifo(300, 7, 89), ev_fifo(400, 7, 89), leave);
    assert_states(thread_of(model, 7, 100), "100 -? 200 run 500 S 900");
    assert_sched_slices(model, 0, "100:0 200:7 300:7 500:0");
    assert_slice_priority(model, 250, 120, SCHED_OTHER);
    assert_slice_priority(model, 350, 89, SCHED_FIFO);
    model_free(model);
}

static void a_priority_that_was_never_given_covers_the_slice(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_found(0, 0, 7, 7, THREAD_RUNNING), ev_fifo(300, 7, 89));
    assert_sched_slices(model, 0, "100:7");
    assert_slice_priority(model, 100, 89, SCHED_FIFO);
    model_free(model);
}

static void without_priority_events_a_rise_covers_the_slice_and_a_fall_none(void **state)
{
    (void)state;
    struct event risen = ev_switch(500, 0, 7, THREAD_SLEEPING, 8);
    risen.sched_switch.priority = risen.sched_switch.next_priority = 89;
    struct model *model = MODEL(100, 900, ev_switch(200, 0, 0, THREAD_RUNNABLE, 7), risen,
                                ev_switch(700, 0, 8, THREAD_RUNNABLE, 9));
    assert_slice_priority(model, 200, 89, 0);
    assert_slice_priority(model, 600, 89, 0);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sleep_names_its_waker_and_the_wakeup_delay),
        cmocka_unit_test(a_wakeup_from_an_interrupt_keeps_its_context),
        cmocka_unit_test(a_sleep_that_is_ended_at_once_is_still_a_sleep),
        cmocka_unit_test(a_waking_before_the_switch_out_belongs_to_that_sleep),
        cmocka_unit_test(a_wakeup_on_the_cpu_is_no_wait_and_names_no_later_waker),
        cmocka_unit_test(a_sleep_with_no_wakeup_stays_a_sleep),
        cmocka_unit_test(a_change_of_priority_splits_the_slice_and_not_the_run),
        cmocka_unit_test(a_priority_that_was_never_given_covers_the_slice),
        cmocka_unit_test(without_priority_events_a_rise_covers_the_slice_and_a_fall_none),
        cmocka_unit_test(a_waking_alone_ends_a_sleep),
        cmocka_unit_test(a_migration_splits_a_wait),
        cmocka_unit_test(priorities_and_io_waits_are_kept),
        cmocka_unit_test(a_thread_that_never_runs_keeps_its_state_from_attach),
        cmocka_unit_test(events_overrule_the_state_from_attach),
        cmocka_unit_test(a_sleep_from_before_the_start_is_clipped_and_open),
        cmocka_unit_test(a_thread_first_seen_waking_was_asleep),
        cmocka_unit_test(a_thread_is_never_on_two_cpus),
        cmocka_unit_test(time_never_steps_back),
        cmocka_unit_test(one_sided_switches_give_on_and_off_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include <sys/syscall.h>

static void the_running_thread_is_unknown_until_it_shows_again(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_switch(150, 0, 0, THREAD_RUNNABLE, 7),
                                ev_lost(200, 0, 100, 42), ev_switch(400, 0, 7, THREAD_SLEEPING, 8));
    assert_states(thread_of(model, 7, 100), "100 -? 150 run 200 lost 400 S 900");
    assert_sched_slices(model, 0, "100:0 150:7 200:- 400:8");
    assert_int_equal(model->gaps.count, 1);
    assert_int_equal(model->gaps.items[0].start_ns, 200);
    assert_int_equal(model->gaps.items[0].end_ns, 300);
    assert_int_equal(model->counts.lost_kernel_events, 42);
    model_free(model);
}

static void threads_waiting_for_that_cpu_get_no_long_wait(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_switch(150, 0, 7, THREAD_RUNNABLE, 8),
                                ev_switch(160, 0, 8, THREAD_SLEEPING, 9), ev_lost(200, 0, 100, 1),
                                ev_switch(800, 0, 0, THREAD_RUNNABLE, 7));
    assert_states(thread_of(model, 7, 100), "100 run? 150 preempted 200 lost 800 run 900");
    assert_states(thread_of(model, 8, 100), "100 -? 150 run 160 S 200 lost 900");
    model_free(model);
}

static void threads_of_other_cpus_are_untouched(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(150, 1, 7, THREAD_SLEEPING, 8), ev_enter(160, 1, 8, SYS_read, 0),
              ev_lost(200, 0, 100, 1), ev_return(400, 1, 8, SYS_read, 1), ev_waking(490, 1, 7, 8),
              ev_wakeup(500, 7, 1));
    assert_states(thread_of(model, 7, 100), "100 run? 150 S 500 wait 900");
    assert_states(thread_of(model, 8, 100), "100 -? 150 run 900");
    assert_syscalls(thread_of(model, 8, 100), "0:160-400=1");
    model_free(model);
}

static void a_thread_that_turns_up_elsewhere_was_touched_after_all(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(150, 1, 7, THREAD_SLEEPING, 0),
              ev_switch(150, 2, 8, THREAD_SLEEPING, 0), ev_switch(150, 3, 9, THREAD_RUNNABLE, 6),
              ev_lost(200, 0, 100, 1), ev_wakeup(500, 7, 0), ev_migrate(600, 8, 2),
              ev_wakeup(610, 8, 2), ev_switch(700, 0, 9, THREAD_SLEEPING, 0));
    assert_states(thread_of(model, 7, 100), "100 run? 150 S 200 lost 500 wait 900");
    assert_states(thread_of(model, 8, 100), "100 run? 150 S 200 lost 610 wait 900");
    assert_states(thread_of(model, 9, 100), "100 run? 150 preempted 200 lost 700 S 900");
    model_free(model);
}

static void a_thread_queued_there_during_the_loss_is_unknown(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(150, 1, 7, THREAD_SLEEPING, 8), ev_lost(200, 0, 500, 1),
              ev_waking(240, 1, 7, 8), ev_migrate(245, 7, 0), ev_wakeup(250, 7, 0),
              ev_migrate(600, 7, 1), ev_switch(610, 1, 8, THREAD_SLEEPING, 7));
    assert_states(thread_of(model, 7, 100), "100 run? 150 S 245 lost 250 lost 610 run 900");
    model_free(model);
}

/* CPU 0 may have pulled 7 and 9, run them, and woken them on their old CPUs. */
static void a_thread_may_have_been_there_and_come_back(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(150, 2, 9, THREAD_SLEEPING, 0), ev_lost(200, 0, 500, 1),
              ev_switch(250, 1, 7, THREAD_RUNNABLE, 8), ev_switch(600, 1, 8, THREAD_SLEEPING, 7),
              ev_wakeup(650, 9, 2), ev_switch(650, 2, 0, THREAD_RUNNABLE, 9));
    assert_states(thread_of(model, 7, 100), "100 -? 200 lost 250 lost 600 run 900");
    assert_states(thread_of(model, 9, 100), "100 run? 150 S 200 lost 650 run 900");
    model_free(model);
}

static void no_call_is_stretched_across_a_loss(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(110, 0, 0, THREAD_RUNNABLE, 7), ev_enter(150, 0, 7, SYS_read, 0),
              ev_lost(200, 0, 500, 1), ev_return(710, 0, 7, SYS_read, 1),
              ev_enter(720, 0, 7, SYS_write, 0), ev_return(730, 0, 7, SYS_write, 2));
    assert_syscalls(thread_of(model, 7, 100), "0:150-200=? 0:?700-710=1 1:720-730=2");
    assert_states(thread_of(model, 7, 100), "100 -? 110 run 200 lost 710 run 900");
    model_free(model);
}

static void a_loss_on_no_known_cpu_touches_all(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_switch(150, 1, 7, THREAD_SLEEPING, 8),
                                ev_lost(200, CPU_UNKNOWN, 100, 1));
    assert_states(thread_of(model, 7, 100), "100 run? 150 S 200 lost 900");
    assert_sched_slices(model, 1, "100:7 150:8 200:-");
    model_free(model);
}

static void lost_samples_and_sideband_leave_kernel_states_alone(void **state)
{
    (void)state;
    struct event samples = ev_lost(200, 0, 100, 5), sideband = ev_lost(200, 0, 100, 1);
    samples.lost.what = LOST_SAMPLES;
    sideband.lost.what = LOST_SIDEBAND;
    struct model *model =
        MODEL(100, 900, ev_switch(150, 0, 7, THREAD_SLEEPING, 8), samples, sideband);
    assert_states(thread_of(model, 7, 100), "100 run? 150 S 900");
    assert_int_equal(model->counts.lost_samples, 5);
    assert_int_equal(model->gaps.count, 2);
    model_free(model);

    model = MODEL(100, 900, ev_switch_out(150, 0, 7, THREAD_SLEEPING), sideband);
    assert_states(thread_of(model, 7, 100), "100 run? 150 S 200 lost 900");
    model_free(model);
}

static struct event skipped_syscalls(uint64_t time_ns, uint64_t duration_ns)
{
    struct event event = ev_lost(time_ns, CPU_UNKNOWN, duration_ns, 5);
    event.lost.what = LOST_SYSCALLS;
    return event;
}

#define SLEEPS(from_ns, until_ns)                                                 \
    ev_switch(from_ns, 0, 7, THREAD_SLEEPING, 8), ev_wakeup((until_ns)-10, 7, 0), \
        ev_switch(until_ns, 0, 8, THREAD_RUNNABLE, 7)

static void skipped_syscalls_leave_the_states_and_the_sure_calls(void **state)
{
    (void)state;
    struct model *model = MODEL(
        100, 900, ev_switch(110, 0, 0, THREAD_RUNNABLE, 7), skipped_syscalls(120, 700),
        ev_enter(130, 0, 7, SYS_write, 0), ev_return(140, 0, 7, SYS_write, 1),
        ev_enter(150, 0, 7, SYS_read, 0), SLEEPS(200, 300), ev_return(310, 0, 7, SYS_read, 2));
    assert_states(thread_of(model, 7, 100), "100 -? 110 run 200 S 290 wait 300 run 900");
    assert_syscalls(thread_of(model, 7, 100), "1:130-140=1 0:150-310=2");
    assert_int_equal(model->counts.lost_kernel_events, 5);
    model_free(model);
}

static void two_calls_do_not_become_one_across_skipped_syscalls(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(110, 0, 0, THREAD_RUNNABLE, 7), ev_enter(150, 0, 7, SYS_read, 0),
              SLEEPS(200, 300), skipped_syscalls(301, 90), SLEEPS(400, 500),
              ev_return(510, 0, 7, SYS_read, 2));
    assert_syscalls(thread_of(model, 7, 100), "0:150-290=? 0:?400-510=2");
    model_free(model);
}

static void a_sleep_stays_in_a_call_of_which_one_end_was_skipped(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(110, 0, 0, THREAD_RUNNABLE, 7), skipped_syscalls(120, 700),
              ev_enter(150, 0, 7, SYS_read, 0), SLEEPS(200, 300), ev_enter(310, 0, 7, SYS_write, 0),
              SLEEPS(320, 350), ev_return(360, 0, 7, SYS_write, 1), SLEEPS(400, 500),
              ev_return(510, 0, 7, SYS_poll, 2), ev_return(530, 0, 7, SYS_close, 0));
    assert_syscalls(thread_of(model, 7, 100), "0:150-290=? 1:310-360=1 7:?400-510=2 3:?530-530=0");
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_running_thread_is_unknown_until_it_shows_again),
        cmocka_unit_test(threads_waiting_for_that_cpu_get_no_long_wait),
        cmocka_unit_test(skipped_syscalls_leave_the_states_and_the_sure_calls),
        cmocka_unit_test(two_calls_do_not_become_one_across_skipped_syscalls),
        cmocka_unit_test(a_sleep_stays_in_a_call_of_which_one_end_was_skipped),
        cmocka_unit_test(threads_of_other_cpus_are_untouched),
        cmocka_unit_test(a_thread_that_turns_up_elsewhere_was_touched_after_all),
        cmocka_unit_test(a_thread_queued_there_during_the_loss_is_unknown),
        cmocka_unit_test(a_thread_may_have_been_there_and_come_back),
        cmocka_unit_test(no_call_is_stretched_across_a_loss),
        cmocka_unit_test(a_loss_on_no_known_cpu_touches_all),
        cmocka_unit_test(lost_samples_and_sideband_leave_kernel_states_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

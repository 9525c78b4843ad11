#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include <signal.h>

static struct event ev_stopped_by(uint64_t time_ns, uint32_t tid, enum stop_kind kind,
                                  uint32_t by_tid)
{
    return (struct event){time_ns, tid, 0, EVENT_STOP,
                          .stop = {by_tid, (uint8_t)kind, kind == STOP_SIGNAL ? SIGSTOP : 0}};
}

static void a_stop_names_a_sender_that_has_exited(void **state)
{
    (void)state;
    struct model *model = MODEL(
        100, 900, ev_switch(150, 0, 8, THREAD_DEAD, 7), ev_switch(200, 0, 7, THREAD_STOPPED, 0),
        ev_stopped_by(201, 7, STOP_SIGNAL, 8), ev_stopped_by(800, 7, STOP_SIGNAL, 0));
    const struct thread *thread = thread_of(model, 7, 200);
    assert_int_equal(thread->stops.count, 1);
    const struct stop *stop = thread->stops.items;
    assert_int_equal(thread_interval_at(thread, stop->time_ns)->state, THREAD_STOPPED);
    assert_int_equal(stop->by, model_find_thread(model, 8, 100));
    assert_int_equal(stop->signal, SIGSTOP);
    model_free(model);
}

static void a_sleeper_is_frozen_and_thawed_where_it_lies(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_switch(200, 0, 7, THREAD_SLEEPING, 0),
                                ev_stopped_by(300, 7, STOP_FREEZER, 0),
                                (struct event){500, 7, .kind = EVENT_THAW}, ev_wakeup(700, 7, 0));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 300 frozen 500 S 700 wait 900");
    assert_int_equal(thread_of(model, 7, 100)->stops.items[0].by, THREAD_NONE);
    model_free(model);
}

static void a_stop_that_does_not_fit_the_state_is_dropped(void **state)
{
    (void)state;
    struct model *model = MODEL(
        100, 900, ev_switch(200, 0, 7, THREAD_RUNNABLE, 8), ev_stopped_by(300, 7, STOP_FREEZER, 8),
        ev_stopped_by(400, 7, STOP_PTRACE, 8), ev_stopped_by(500, 7, 77, 8));
    assert_states(thread_of(model, 7, 100), "100 run? 200 preempted 900");
    assert_int_equal(thread_of(model, 7, 100)->stops.count, 0);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stop_names_a_sender_that_has_exited),
        cmocka_unit_test(a_sleeper_is_frozen_and_thawed_where_it_lies),
        cmocka_unit_test(a_stop_that_does_not_fit_the_state_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

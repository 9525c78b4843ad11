#include "tests/support/model_text.h"
#include "tests/support/random_events.h"
#include "tests/support/unit.h"

static void only_what_the_kernel_did_is_counted(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_task(110, 7, 7, "a"), ev_map(120, 7, 0, 1, 0, 1), ev_lost(130, 0, 1, 9),
              ev_enter(200, 0, 7, 0, 0), ev_return(210, 0, 7, 0, 0), ev_fork(220, 8, 8, 7),
              ev_wakeup(230, 8, 0), ev_switch(240, 0, 7, THREAD_SLEEPING, 8), ev_exit(250, 0, 8));
    assert_int_equal(model->counts.kernel_events, 6);
    assert_int_equal(model->counts.switches, 1);
    model_free(model);
}

static void without_a_start_the_first_timed_event_is_it(void **state)
{
    (void)state;
    struct model *model =
        MODEL(0, 0, ev_found(0, 0, 7, 7, THREAD_RUNNING), ev_found(0, 0, 7, 8, THREAD_SLEEPING),
              ev_wakeup(500, 9, 0), ev_switch(600, 0, 7, THREAD_SLEEPING, 9), ev_wakeup(700, 8, 0));
    assert_int_equal(model->start_ns, 500);
    assert_states(thread_of(model, 7, 100), "500 run? 600 S 700");
    assert_sched_slices(model, 0, "500:7 600:9");
    model_free(model);
}

static void no_events_make_an_empty_model(void **state)
{
    (void)state;
    struct model *model = model_of(0, 0, NULL, 0);
    assert_int_equal(model->threads.count, 1);
    assert_null(model_slice_at(model, 0, 0));
    assert_null(thread_interval_at(&model->threads.items[THREAD_IDLE_TASK], 0));
    model_free(model);
}

static void a_cpu_that_no_machine_has_is_unknown(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_switch(200, 60000, 7, THREAD_SLEEPING, 8), ev_wakeup(300, 7, CPU_LIMIT));
    assert_int_equal(model->cpus.count, 0);
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 300 wait 900");
    model_free(model);
}

static void samples_may_be_dated_any_distance_back(void **state)
{
    (void)state;
    struct event events[1000];
    for (uint32_t i = 0; i < ARRAY_SIZE(events); i++)
        events[i] = (struct event){.time_ns = 900,
                                   .tid = 7,
                                   .kind = EVENT_SAMPLE,
                                   .sample = {.age_ns = i % 500, .flags = (uint8_t)(i / 500)}};
    struct model *model = model_of(1, 900, events, ARRAY_SIZE(events));
    const struct thread *thread = thread_of(model, 7, 900);
    assert_int_equal(thread->samples.count, ARRAY_SIZE(events));
    for (size_t i = 0; i < thread->samples.count; i++) {
        assert_int_equal(thread->samples.items[i].time_ns, 401 + i / 2);
        assert_int_equal(thread->samples.items[i].flags, i % 2);
    }
    model_free(model);
}

static void any_sequence_gives_a_sound_model(void **state)
{
    (void)state;
    uint64_t seed = 0;
    for (uint32_t round = 0; round < 20000; round++) {
        struct event events[40];
        const size_t count = 1 + round % ARRAY_SIZE(events);
        for (size_t i = 0; i < count; i++)
            events[i] =
                random_event(&seed, i < round % 7 ? 0 : 10 * i + random_next(&seed) % 3 * 10);
        model_free(model_of(round % 3 * 50, 300, events, count));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_the_kernel_did_is_counted),
        cmocka_unit_test(without_a_start_the_first_timed_event_is_it),
        cmocka_unit_test(no_events_make_an_empty_model),
        cmocka_unit_test(a_cpu_that_no_machine_has_is_unknown),
        cmocka_unit_test(samples_may_be_dated_any_distance_back),
        cmocka_unit_test(any_sequence_gives_a_sound_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

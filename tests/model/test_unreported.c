#include "tests/support/model_text.h"
#include "tests/support/random_events.h"
#include "tests/support/unit.h"

#include <sys/syscall.h>

#define CPUS 2
#define THREADS 5
#define STEP_NS (100 * NS_PER_US)

/* A schedule that a kernel could have run. */
struct schedule {
    VEC(struct event) events;
    uint64_t now_ns;
    uint32_t holders[CPUS];
    enum thread_state states[THREADS + 1];
};

static void wake(struct schedule *schedule, uint16_t cpu, uint32_t tid)
{
    schedule->now_ns += STEP_NS;
    *vec_add(&schedule->events) = ev_waking(schedule->now_ns, cpu, tid, schedule->holders[cpu]);
    *vec_add(&schedule->events) = ev_wakeup(schedule->now_ns, tid, cpu);
    schedule->states[tid] = THREAD_RUNNABLE;
}

static void switch_to(struct schedule *schedule, uint16_t cpu, uint32_t tid, enum thread_state left)
{
    const uint32_t holder = schedule->holders[cpu];
    schedule->now_ns += STEP_NS;
    schedule->states[holder] = holder ? left : THREAD_RUNNABLE;
    *vec_add(&schedule->events) =
        ev_switch(schedule->now_ns, cpu, holder, schedule->states[holder], tid);
    schedule->states[tid] = tid ? THREAD_RUNNING : THREAD_RUNNABLE;
    schedule->holders[cpu] = tid;
}

/* Ends with every thread asleep and every CPU idle, and shows each of them on the way. */
static void run_everyone(struct schedule *schedule)
{
    for (uint16_t cpu = 0; cpu < CPUS; cpu++)
        if (schedule->holders[cpu])
            switch_to(schedule, cpu, 0, THREAD_SLEEPING);
    for (uint32_t tid = 1; tid <= THREADS; tid++) {
        if (schedule->states[tid] != THREAD_RUNNABLE)
            wake(schedule, tid % CPUS, tid);
        switch_to(schedule, tid % CPUS, tid, THREAD_RUNNABLE);
        switch_to(schedule, tid % CPUS, 0, THREAD_SLEEPING);
    }
}

static void take_random_step(struct schedule *schedule, uint64_t *seed)
{
    const uint16_t cpu = (uint16_t)(random_next(seed) % CPUS);
    const uint32_t tid = (uint32_t)(random_next(seed) % (THREADS + 1));
    if (schedule->states[tid] == THREAD_SLEEPING)
        wake(schedule, cpu, tid);
    else if (schedule->states[tid] == THREAD_RUNNABLE && tid != schedule->holders[cpu])
        switch_to(schedule, cpu, tid, random_next(seed) % 2 ? THREAD_SLEEPING : THREAD_RUNNABLE);
}

static struct model *model_without(const struct schedule *schedule, size_t first, size_t count)
{
    struct model_builder *builder = model_builder_new(STEP_NS);
    for (uint32_t tid = 1; tid <= THREADS; tid++) {
        const struct event target = ev_target(0, 1, tid, "worker");
        model_builder_add(builder, &target);
    }
    for (size_t i = 0; i < schedule->events.count; i++)
        if (i < first || i >= first + count)
            model_builder_add(builder, &schedule->events.items[i]);
    struct model *model = model_builder_finish(builder, schedule->now_ns + STEP_NS);
    assert_model_is_sound(model);
    return model;
}

static void assert_claims_hold_at(const struct model *part, const struct model *whole,
                                  uint64_t at_ns)
{
    for (uint32_t tid = 1; tid <= THREADS; tid++) {
        const struct interval *claim = thread_interval_at(thread_of(part, tid, at_ns), at_ns);
        const struct interval *truth = thread_interval_at(thread_of(whole, tid, at_ns), at_ns);
        if (claim->state == THREAD_UNKNOWN) {
            assert_true(claim->flags & INTERVAL_LOST);
            assert_true(part->counts.lost_kernel_events && part->gaps.count);
        } else if (claim->state == THREAD_SLEEPING && claim->waker == THREAD_NONE) {
            /* With no wake-up, a sleep includes the wait for a CPU. */
            assert_int_not_equal(truth->state, THREAD_RUNNING);
        } else {
            assert_int_equal(claim->state, truth->state);
            assert_int_equal(claim->waker, truth->waker);
        }
    }
    for (uint16_t cpu = 0; cpu < CPUS; cpu++) {
        const thread_id claim = model_slice_at(part, cpu, at_ns)->thread;
        if (claim != THREAD_NONE)
            assert_int_equal(claim, model_slice_at(whole, cpu, at_ns)->thread);
    }
}

/* A wake-up's two events are removed together as well as singly. */
static void check_removals(uint64_t seed)
{
    struct schedule schedule = {.now_ns = STEP_NS};
    run_everyone(&schedule);
    const size_t first = schedule.events.count;
    const uint64_t start_ns = schedule.now_ns;
    for (uint32_t step = 0; step < 80; step++)
        take_random_step(&schedule, &seed);
    const size_t end = schedule.events.count;
    run_everyone(&schedule);

    struct model *whole = model_without(&schedule, 0, 0);
    assert_int_equal(whole->gaps.count, 0);
    for (size_t i = first; i < end; i++) {
        const size_t most = schedule.events.items[i].kind == EVENT_WAKING ? 2 : 1;
        for (size_t count = 1; count <= most; count++) {
            struct model *part = model_without(&schedule, i, count);
            for (uint64_t at_ns = start_ns; at_ns < schedule.now_ns; at_ns += STEP_NS)
                assert_claims_hold_at(part, whole, at_ns);
            model_free(part);
        }
    }
    model_free(whole);
    vec_fini(&schedule.events);
}

static void removing_an_event_makes_no_false_claim(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 50; seed++)
        check_removals(seed << 32);
}

static void a_thread_that_got_a_cpu_unseen_was_not_asleep(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_target(0, 7, 7, "app"), ev_switch(200, 0, 7, THREAD_SLEEPING, 8),
              ev_switch(300, 0, 8, THREAD_SLEEPING, 9), ev_return(600, 0, 7, SYS_read, 1),
              ev_switch(700, 0, 7, THREAD_SLEEPING, 0));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 200 lost 600 run 700 S 900");
    assert_sched_slices(model, 0, "100:7 200:8 300:- 600:7 700:0");
    assert_int_equal(model->counts.lost_kernel_events, 1);
    assert_int_equal(model->gaps.count, 1);
    assert_int_equal(model->gaps.items[0].start_ns, 300);
    assert_int_equal(model->gaps.items[0].end_ns, 600);
    model_free(model);
}

static void a_switch_between_strangers_is_not_counted(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_target(0, 7, 7, "app"), ev_switch(200, 0, 7, THREAD_SLEEPING, 8),
              ev_switch(300, 0, 8, THREAD_SLEEPING, 9), ev_switch(700, 0, 8, THREAD_SLEEPING, 0));
    assert_states(thread_of(model, 9, 100), "100 -? 300 lost 900");
    assert_int_equal(model->counts.lost_kernel_events, 0);
    assert_int_equal(model->gaps.count, 0);
    model_free(model);
}

static void a_switch_of_a_targets_waker_is_counted(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_target(0, 7, 7, "app"), ev_switch(200, 0, 7, THREAD_SLEEPING, 8),
              ev_switch(300, 0, 8, THREAD_SLEEPING, 9), ev_switch(700, 0, 8, THREAD_RUNNABLE, 0),
              ev_switch(750, 0, 0, THREAD_RUNNABLE, 8), ev_waking(800, 0, 7, 8));
    assert_int_equal(model->counts.lost_kernel_events, 1);
    model_free(model);
}

static void a_recovered_switch_in_is_no_loss(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_target(0, 7, 7, "app"),
                                ev_switch(200, 0, 7, THREAD_SLEEPING, 9), ev_wakeup(400, 7, 0),
                                ev_switch_in(500, 0, 7), ev_switch(700, 0, 7, THREAD_SLEEPING, 0));
    assert_states(thread_of(model, 7, 100), "100 run? 200 S 400 wait 500 run 700 S 900");
    assert_sched_slices(model, 0, "100:7 200:- 500:7 700:0");
    assert_int_equal(model->gaps.count, 0);
    model_free(model);
}

static void a_switch_out_that_is_only_late_is_no_loss(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_target(0, 7, 7, "app"), ev_switch(150, 0, 0, THREAD_RUNNABLE, 7),
              ev_switch(200, 1, 0, THREAD_RUNNABLE, 7), ev_switch(210, 0, 7, THREAD_RUNNABLE, 8));
    assert_states(thread_of(model, 7, 100), "100 -? 150 run 200 run 900");
    assert_sched_slices(model, 0, "100:0 150:7 200:- 210:8");
    assert_int_equal(model->gaps.count, 0);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(removing_an_event_makes_no_false_claim),
        cmocka_unit_test(a_thread_that_got_a_cpu_unseen_was_not_asleep),
        cmocka_unit_test(a_switch_between_strangers_is_not_counted),
        cmocka_unit_test(a_switch_of_a_targets_waker_is_counted),
        cmocka_unit_test(a_recovered_switch_in_is_no_loss),
        cmocka_unit_test(a_switch_out_that_is_only_late_is_no_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include <sys/syscall.h>

/* Thread 8 of process 7 execs on CPU 1, which makes its leader exit on CPU 0. */
#define EXEC_BEGINS                                                             \
    ev_found(0, 0, 7, 7, THREAD_RUNNING), ev_found(0, 1, 7, 8, THREAD_RUNNING), \
        ev_enter(200, 1, 8, SYS_execve, 0), ev_exit(250, 0, 7)
#define EXEC_ENDS ev_exec(600, 1, 7, 8, "new"), ev_return(610, 1, 7, SYS_execve, 0)

static void assert_exec_moved(const struct model *model, const char *states,
                              const char *leader_states)
{
    const struct thread *thread = thread_of(model, 8, 100);
    assert_ptr_equal(thread_of(model, 7, 700), thread);
    assert_int_equal(thread->tid, 7);
    assert_string_equal(thread->name, "new");
    assert_string_equal(model->processes.items[thread->process].name, "new");
    assert_syscalls(thread, "59:200-610=0");
    assert_states(thread, states);
    assert_states(thread_of(model, 7, 100), leader_states);
    assert_int_equal(thread_of(model, 7, 100)->process, thread->process);
}

static void an_exec_takes_the_tid_of_a_dead_leader(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, EXEC_BEGINS, ev_switch(300, 0, 7, THREAD_DEAD, 0),
                                ev_rename(400, 1, 7, "new"), EXEC_ENDS);
    assert_exec_moved(model, "100 run? 900", "100 run? 300 dead");
    assert_int_equal(model->threads.count, 3);
    model_free(model);
}

static void the_old_leader_may_die_under_any_tid(void **state)
{
    (void)state;
    const uint32_t tids[] = {7, 8, 0, FOREIGN_ID_BASE + 99};
    for (size_t i = 0; i < ARRAY_SIZE(tids); i++) {
        struct model *model =
            MODEL(100, 900, EXEC_BEGINS, ev_switch(300, 0, tids[i], THREAD_DEAD, 0), EXEC_ENDS);
        assert_exec_moved(model, "100 run? 900", "100 run? 300 dead");
        model_free(model);

        model = MODEL(100, 900, EXEC_BEGINS, EXEC_ENDS, ev_switch(700, 0, tids[i], THREAD_DEAD, 0));
        assert_exec_moved(model, "100 run? 900", "100 run? 700 dead");
        model_free(model);
    }
}

static void a_thread_may_sleep_under_its_new_tid_before_the_exec_event(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, EXEC_BEGINS, ev_switch(300, 1, 7, THREAD_UNINTERRUPTIBLE, 0),
              ev_switch(310, 0, 8, THREAD_DEAD, 0), ev_wakeup(400, 7, 1),
              ev_switch(410, 1, 0, THREAD_RUNNABLE, 7), EXEC_ENDS);
    assert_exec_moved(model, "100 run? 300 D 400 wait 410 run 900", "100 run? 310 dead");
    model_free(model);
}

static void a_preempted_old_leader_comes_back_under_the_swapped_tid(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, EXEC_BEGINS, ev_switch(300, 0, 7, THREAD_RUNNABLE, 9),
                                ev_switch(400, 0, 9, THREAD_SLEEPING, 8),
                                ev_switch(410, 0, 8, THREAD_DEAD, 0), EXEC_ENDS);
    assert_exec_moved(model, "100 run? 900", "100 run? 300 preempted 400 run 410 dead");
    model_free(model);
}

static void a_new_thread_first_waits_from_its_wakeup(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_target(0, 7, 7, "main"), ev_fork(200, 7, 8, 7),
                                ev_wakeup(210, 8, 1), ev_switch(250, 1, 0, THREAD_RUNNABLE, 8));
    assert_states(thread_of(model, 8, 100), "210 wait 250 run 900");
    assert_string_equal(thread_of(model, 8, 100)->name, "main");
    assert_int_equal(thread_of(model, 8, 100)->process, thread_of(model, 7, 100)->process);
    assert_true(thread_of(model, 8, 100)->is_target);
    model_free(model);
}

static void a_child_announced_before_its_fork_is_one_thread(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_task(200, 8, 8, "child"), ev_fork(200, 8, 8, 7),
                                ev_fork(205, 8, 8, 7), ev_switch_in(250, 1, 8));
    assert_states(thread_of(model, 8, 100), "205 wait 250 run 900");
    assert_int_equal(model->threads.count, 3);
    model_free(model);
}

static void a_reused_tid_is_a_new_thread_and_process(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_task(0, 8, 8, "first"), ev_switch(200, 0, 8, THREAD_DEAD, 7),
              ev_fork(500, 8, 8, 7), ev_rename(510, 0, 8, "second"));
    const struct thread *first = thread_of(model, 8, 50), *second = thread_of(model, 8, 950);
    assert_states(first, "100 run? 200 dead");
    assert_states(second, "500 wait 900");
    assert_string_equal(model->processes.items[first->process].name, "first");
    assert_string_equal(model->processes.items[second->process].name, "second");
    assert_ptr_equal(thread_of(model, 8, 300), first);
    assert_ptr_equal(thread_of(model, 8, 400), second);
    assert_int_equal(model_find_thread(model, 9, 400), THREAD_NONE);
    model_free(model);
}

static void a_sample_after_an_exit_makes_a_new_thread_only_after_a_loss(void **state)
{
    (void)state;
    const struct event sample = {.time_ns = 300, .tid = 8, .kind = EVENT_SAMPLE};
    struct model *model =
        MODEL(100, 900, ev_task(0, 8, 8, "first"), ev_switch(200, 0, 8, THREAD_DEAD, 0), sample);
    assert_string_equal(thread_of(model, 8, 900)->name, "first");
    model_free(model);
    model = MODEL(100, 900, ev_task(0, 8, 8, "first"), ev_switch(200, 0, 8, THREAD_DEAD, 0),
                  ev_lost(280, 0, 50, 1), sample);
    assert_ptr_not_equal(thread_of(model, 8, 900), thread_of(model, 8, 100));
    assert_int_equal(thread_of(model, 8, 900)->samples.count, 1);
    model_free(model);
}

/* A wait's stack is dated after its switch, when the CPU has gone to another thread. */
static void the_last_sample_of_a_leader_is_no_sign_of_an_exec(void **state)
{
    (void)state;
    static const enum sample_kind kinds[] = {SAMPLE_WAIT, SAMPLE_TICK};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const struct event sample = {
            .time_ns = 210, .tid = 8, .kind = EVENT_SAMPLE, .sample.kind = (uint8_t)kinds[i]};
        struct model *model = MODEL(100, 900, ev_task(0, 8, 8, "main"), ev_task(0, 8, 9, "worker"),
                                    ev_switch(200, 0, 8, THREAD_DEAD, 9), sample);
        assert_string_equal(thread_of(model, 8, 900)->name, "main");
        assert_string_equal(thread_of(model, 9, 900)->name, "worker");
        assert_int_equal(thread_of(model, 9, 900)->samples.count, 0);
        model_free(model);
    }
}

static void threads_outlive_their_leader(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_target(0, 7, 7, "main"), ev_target(0, 7, 8, "worker"),
                                ev_map(0, 7, 0x1000, 0x1000, 0, 1), ev_exit(190, 0, 7),
                                ev_switch(200, 0, 7, THREAD_DEAD, 8), ev_fork(300, 7, 9, 8),
                                ev_enter(400, 0, 8, SYS_read, 0));
    const struct process *process = &model->processes.items[thread_of(model, 7, 100)->process];
    assert_states(thread_of(model, 8, 100), "100 -? 200 run 900");
    assert_int_equal(thread_of(model, 9, 100)->process, thread_of(model, 7, 100)->process);
    assert_string_equal(process->name, "main");
    assert_non_null(process_mapping_at(process, 0x1000, 800));
    model_free(model);
}

static void news_of_a_dead_thread_makes_no_new_one(void **state)
{
    (void)state;
    const struct event faults = {.time_ns = 301, .tid = 7, .kind = EVENT_FAULTS, .burst.count = 5};
    struct model *model =
        MODEL(100, 900, ev_found(0, 0, 7, 7, THREAD_RUNNING), ev_exit(250, 0, 7),
              ev_switch(300, 0, 7, THREAD_DEAD, 0), faults, ev_found(400, 0, 7, 7, THREAD_DEAD));
    size_t count = 0;
    vec_foreach(thread, &model->threads)
        count += thread->tid == 7;
    assert_int_equal(count, 1);
    assert_int_equal(thread_of(model, 7, 100)->faults.count, 1);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exec_takes_the_tid_of_a_dead_leader),
        cmocka_unit_test(news_of_a_dead_thread_makes_no_new_one),
        cmocka_unit_test(the_old_leader_may_die_under_any_tid),
        cmocka_unit_test(a_thread_may_sleep_under_its_new_tid_before_the_exec_event),
        cmocka_unit_test(a_preempted_old_leader_comes_back_under_the_swapped_tid),
        cmocka_unit_test(a_new_thread_first_waits_from_its_wakeup),
        cmocka_unit_test(a_child_announced_before_its_fork_is_one_thread),
        cmocka_unit_test(a_reused_tid_is_a_new_thread_and_process),
        cmocka_unit_test(a_sample_after_an_exit_makes_a_new_thread_only_after_a_loss),
        cmocka_unit_test(the_last_sample_of_a_leader_is_no_sign_of_an_exec),
        cmocka_unit_test(threads_outlive_their_leader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

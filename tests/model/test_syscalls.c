#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include <sys/syscall.h>

#define ERESTARTSYS 512

static void entries_pair_with_exits(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_enter(200, 0, 7, SYS_read, 3), ev_enter(210, 1, 8, SYS_write, 4),
              ev_return(300, 0, 7, SYS_read, -ERESTARTSYS));
    assert_syscalls(thread_of(model, 7, 100), "0:200-300=-512");
    assert_syscalls(thread_of(model, 8, 100), "1:210-900=?");
    assert_int_equal(thread_syscall_at(thread_of(model, 7, 100), 200)->args[0], 3);
    assert_null(thread_syscall_at(thread_of(model, 7, 100), 199));
    assert_null(thread_syscall_at(thread_of(model, 7, 100), 300));
    model_free(model);
}

static void a_call_in_progress_at_attach_has_an_open_start(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_enter(50, 1, 8, SYS_write, 4), ev_return(60, 1, 8, SYS_write, 1),
              ev_enter(70, 1, 8, SYS_poll, 4), ev_return(300, 0, 7, SYS_futex, 0),
              ev_return(400, 1, 8, SYS_poll, 1));
    assert_syscalls(thread_of(model, 7, 100), "202:?100-300=0");
    assert_syscalls(thread_of(model, 8, 100), "7:?100-400=1");
    model_free(model);
}

static void a_clone_child_returns_without_a_slice(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_enter(200, 0, 7, SYS_clone, 0), ev_fork(210, 7, 8, 7),
              ev_return(220, 0, 7, SYS_clone, 8), ev_return(300, 1, 8, SYS_clone, 0),
              ev_return(310, 2, 9, SYS_clone3, 0));
    assert_syscalls(thread_of(model, 7, 100), "56:200-220=8");
    assert_syscalls(thread_of(model, 8, 100), "");
    assert_syscalls(thread_of(model, 9, 100), "");
    assert_int_equal(model->gaps.count, 0);
    model_free(model);
}

static void a_call_denied_by_seccomp_has_no_length(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_enter(200, 0, 7, SYS_read, 0), ev_return(210, 0, 7, SYS_read, 1),
              ev_return(800, 0, 7, SYS_open, -1));
    assert_syscalls(thread_of(model, 7, 100), "0:200-210=1 2:?800-800=-1");
    assert_int_equal(model->gaps.count, 0);
    model_free(model);
}

static void sigreturn_pairs_by_thread(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_enter(200, 0, 7, SYS_rt_sigreturn, 0),
                                ev_return(210, 0, 7, UINT32_MAX, -4));
    assert_syscalls(thread_of(model, 7, 100), "15:200-210=-4");
    model_free(model);
}

static void exit_ends_at_the_dead_switch(void **state)
{
    (void)state;
    struct model *model = MODEL(
        100, 900, ev_found(0, 0, 7, 7, THREAD_RUNNING), ev_enter(200, 0, 7, SYS_exit_group, 0),
        ev_exit(210, 0, 7), ev_switch(220, 0, 7, THREAD_RUNNABLE, 8),
        ev_switch(300, 0, 8, THREAD_SLEEPING, 7), ev_switch(350, 0, 7, THREAD_DEAD, 0));
    assert_syscalls(thread_of(model, 7, 100), "231:200-350=?");
    assert_states(thread_of(model, 7, 100), "100 run? 220 preempted 300 run 350 dead");
    model_free(model);
}

static void a_call_whose_exit_is_missing_is_not_stretched(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_enter(200, 0, 7, SYS_read, 0), ev_enter(800, 0, 7, SYS_write, 0),
              ev_return(810, 0, 7, SYS_write, 1));
    assert_syscalls(thread_of(model, 7, 100), "0:200-200=? 1:800-810=1");
    model_free(model);
}

static void a_call_shows_that_its_thread_runs(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_found(0, 0, 7, 7, THREAD_RUNNABLE), ev_enter(200, 1, 7, SYS_read, 0));
    assert_states(thread_of(model, 7, 100), "100 run? 900");
    assert_sched_slices(model, 1, "100:7");
    model_free(model);
}

static void calls_without_any_switches_tell_no_states(void **state)
{
    (void)state;
    struct model *model = MODEL(100, 900, ev_enter(200, 1, 7, SYS_read, 0));
    assert_states(thread_of(model, 7, 100), "100 -? 900");
    model_free(model);
}

static struct event ev_waits_in(uint64_t time_ns, uint32_t number, bool is_continued)
{
    return (struct event){time_ns, 7, 0, EVENT_SYSCALL_WAIT,
                          .enter = {.number = number, .is_continued = is_continued, .args = {3}}};
}

static void a_call_known_by_its_waits_spans_just_those(void **state)
{
    (void)state;
    struct model *model = MODEL(
        100, 900, ev_waits_in(199, SYS_fsync, false),
        ev_switch(200, 0, 7, THREAD_UNINTERRUPTIBLE, 0), ev_switch(300, 0, 0, THREAD_RUNNABLE, 7),
        ev_waits_in(349, SYS_fsync, true), ev_switch(350, 0, 7, THREAD_UNINTERRUPTIBLE, 0),
        ev_switch(400, 0, 0, THREAD_RUNNABLE, 7), ev_waits_in(499, SYS_fsync, false),
        ev_switch(500, 0, 7, THREAD_UNINTERRUPTIBLE, 0));
    const struct thread *thread = thread_of(model, 7, 200);
    const struct syscall *calls = thread->syscalls.items;
    assert_true(model->has_waits_only);
    assert_int_equal(thread->syscalls.count, 2);
    assert_int_equal(calls[0].start_ns, 199);
    assert_int_equal(calls[0].end_ns, 400);
    assert_int_equal(calls[0].args[0], 3);
    assert_int_equal(calls[0].flags, SYSCALL_WAITS_ONLY | SYSCALL_UNFINISHED);
    assert_int_equal(calls[1].start_ns, 499);
    assert_int_equal(calls[1].end_ns, 900);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_known_by_its_waits_spans_just_those),
        cmocka_unit_test(entries_pair_with_exits),
        cmocka_unit_test(a_call_in_progress_at_attach_has_an_open_start),
        cmocka_unit_test(a_clone_child_returns_without_a_slice),
        cmocka_unit_test(a_call_denied_by_seccomp_has_no_length),
        cmocka_unit_test(sigreturn_pairs_by_thread),
        cmocka_unit_test(exit_ends_at_the_dead_switch),
        cmocka_unit_test(a_call_whose_exit_is_missing_is_not_stretched),
        cmocka_unit_test(a_call_shows_that_its_thread_runs),
        cmocka_unit_test(calls_without_any_switches_tell_no_states),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

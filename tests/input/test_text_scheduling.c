/* Switches, wake-ups, syscalls and the lives of threads in `perf script` text. */
#include "tests/support/model_text.h"
#include "tests/support/opened_text.h"
#include "tests/support/unit.h"

#define SWITCH(cpu, time, prev, state, next)                                                      \
    "t " #prev " [00" #cpu "] 0.000000" #time ": sched:sched_switch: prev_comm=t prev_pid=" #prev \
    " prev_prio=120 prev_state=" state " ==> next_comm=t next_pid=" #next " next_prio=120\n"
#define WAKE(event, time, waker, woken, cpu)                                          \
    "t " #waker " [000] 0.000000" #time ": sched:sched_" event ": comm=t pid=" #woken \
    " prio=120 target_cpu=00" #cpu "\n"
#define KERNEL(name) "\tffffffff81000010 " name "+0x10 ([kernel.kallsyms])\n"

static void assert_schedule(const char *text)
{
    struct opened opened = open_text(text);
    const struct thread *thread = thread_of(opened.recording->model, 7, 100);
    assert_string_equal(thread->name, "a b");
    assert_states(thread, "100 run? 200 S 300 wait 400 run 500");
    assert_syscalls(thread, "0:100-500=-11");
    assert_int_equal(thread->syscalls.items[0].args[2], 16);
    assert_string_equal(only_sample(&opened)->user->function->name, "main");
    assert_remark(&opened, NULL);
    close_text(&opened);
}

static void test_tracepoints_in_the_kernels_words_and_in_perfs(void **state)
{
    (void)state;
    assert_schedule(SCHEDULE);
    assert_schedule("a b 7 [000] 0.000000100: syscalls:sys_enter_read: fd: 0x00000003, buf: "
                    "0x7ffc0, count: 0x00000010\n"
                    "a b 7 [000] 0.000000200: sched:sched_switch: a b:7 [120] S ==> c:8 [120]\n"
                    "\t1010 main+0x10 (/a)\n\n"
                    "c 8 [000] 0.000000300: sched:sched_wakeup: a b:7 [120] success=1 CPU:000\n"
                    "c 8 [000] 0.000000350: sched:sched_stat_runtime: comm=c pid=8 runtime=1 [ns]\n"
                    "c 8 [000] 0.000000400: sched:sched_switch: c:8 [120] R ==> a b:7 [120]\n"
                    "a b 7 [000] 0.000000500: syscalls:sys_exit_read: 0xfffffffffffffff5\n");
}

static void test_a_thread_in_a_pid_namespace_is_one_thread(void **state)
{
    (void)state;
    struct opened opened =
        open_text("x 0 [000] 0.000000100: sched:sched_switch: x:900 [120] S ==> sh:907 [120]\n"
                  "sh 7 [000] 0.000000200: raw_syscalls:sys_enter: NR 0 (3, 0, 0, 0, 0, 0)\n"
                  "sh 7 [000] 0.000000300: sched:sched_switch: sh:907 [120] S ==> x:900 [120]\n"
                  "sh 7 [000] 0.000000400: raw_syscalls:sys_exit: NR 0 = 1\n");
    const struct model *model = opened.recording->model;
    assert_syscalls(thread_of(model, 7, 100), "0:200-400=1");
    assert_syscalls(thread_of(model, 900 | FOREIGN_ID_BASE, 100), "");
    assert_int_equal(model_find_thread(model, 907 | FOREIGN_ID_BASE, 100), THREAD_NONE);
    close_text(&opened);
}

static void test_perfs_own_records(void **state)
{
    (void)state;
    struct opened opened =
        open_text("sh 7 0.000000100: PERF_RECORD_COMM exec: sh:5/7\n"
                  "sh 7 0.000000100: PERF_RECORD_SWITCH IN\n"
                  "sh 7 0.000000200: PERF_RECORD_SWITCH OUT preempt\n"
                  "sh 7 0.000000300: PERF_RECORD_SWITCH IN\n"
                  "sh 7 0.000000400: PERF_RECORD_LOST lost 12\nPERF_RECORD_FINISHED_ROUND\n");
    const struct model *model = opened.recording->model;
    assert_int_equal(thread_of(model, 7, 100)->pid, 5);
    assert_int_equal(thread_interval_at(thread_of(model, 7, 100), 250)->state, THREAD_RUNNABLE);
    assert_int_equal(model->counts.lost_kernel_events, 12);
    assert_remark(&opened, NULL);
    close_text(&opened);
}

static void test_a_wake_ups_context_comes_from_its_call_chain(void **state)
{
    (void)state;
    static const struct {
        const char *frames;
        enum context_kind context;
    } cases[] = {
        {"", CONTEXT_TASK},
        {KERNEL("try_to_wake_up") KERNEL("futex_wake"), CONTEXT_TASK},
        {KERNEL("try_to_wake_up") KERNEL("hrtimer_interrupt") KERNEL("do_syscall_64"),
         CONTEXT_TIMER},
        {KERNEL("try_to_wake_up") KERNEL("handle_irq_event"), CONTEXT_IRQ},
        {KERNEL("try_to_wake_up") KERNEL("__do_softirq") KERNEL("common_interrupt"),
         CONTEXT_SOFTIRQ},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *text = xasprintf(SWITCH(0, 100, 7, "S", 8)
                                   WAKE("wakeup", 200, 8, 7, 0) "%s\n" SWITCH(0, 300, 8, "S", 7),
                               cases[i].frames);
        struct opened opened = open_text(text);
        assert_int_equal(thread_interval_at(thread_in(&opened, 7), 150)->context, cases[i].context);
        assert_int_equal(opened.recording->model->lacks_wake_context, !*cases[i].frames);
        assert_int_equal(thread_in(&opened, 8)->samples.count, *cases[i].frames != 0);
        close_text(&opened);
        free(text);
    }
}

static void test_a_wait_has_its_stack_in_a_pid_namespace_too(void **state)
{
    (void)state;
    struct opened opened = open_text(
        "a 7 [000] 0.000000200: sched:sched_switch: prev_comm=a prev_pid=907 prev_prio=120 "
        "prev_state=S ==> next_comm=swapper next_pid=0 next_prio=120\n" KERNEL(
            "perf_trace_sched_switch") KERNEL("schedule") STACK);
    assert_string_equal(thread_in(&opened, 7)->samples.items[0].kernel->function->name, "schedule");
    close_text(&opened);
}

static void test_a_wait_needs_switches_that_could_end_it(void **state)
{
    (void)state;
    /* No switches at all. */
    assert_text_states(WAKE("wakeup", 100, 8, 7, 0) WAKE("wakeup", 900, 8, 9, 0), 7, "100 -? 900");
    /* None on its CPU. */
    assert_text_states(SWITCH(0, 100, 7, "S", 8) WAKE("waking", 200, 8, 7, 1)
                           SWITCH(0, 900, 8, "S", 0),
                       7, "100 S 200 - 900");
    /* Its CPU goes idle, and another was not recorded. */
    assert_text_states(SWITCH(1, 100, 7, "R", 8) SWITCH(1, 200, 8, "S", 0)
                           SWITCH(1, 900, 0, "R", 9),
                       7, "100 - 900");
    /* It was woken for a CPU that is not known, and one was not recorded. */
    struct opened opened = open_text(WAKE("waking", 100, 8, 7, 0) SWITCH(1, 900, 0, "R", 7));
    assert_int_equal(thread_interval_at(thread_in(&opened, 7), 500)->state, THREAD_UNKNOWN);
    close_text(&opened);
    /* It is woken twice, so switches on a recorded CPU are missing. */
    assert_text_states(SWITCH(0, 100, 7, "S", 8) WAKE("waking", 200, 8, 7, 0)
                           WAKE("waking", 800, 8, 7, 0) SWITCH(0, 900, 8, "S", 7),
                       7, "100 S 200 lost 800 wait 900 run 900");
    /* Only the traced tasks' switches: 7 comes back unseen, and 50 leaves unseen. */
    static const char per_task[] =
        SWITCH(0, 100, 8, "S", 50) SWITCH(0, 200, 7, "R", 50) SWITCH(1, 900, 9, "S", 0);
    assert_text_states(per_task, 7, "100 -? 200 - 900");
    /* The same, where most switches are between traced tasks. */
    assert_text_states(SWITCH(0, 100, 8, "S", 9) SWITCH(0, 110, 9, "S", 8) SWITCH(0, 120, 8, "S", 9)
                           SWITCH(0, 130, 9, "S", 7) SWITCH(0, 200, 7, "R", 50)
                               SWITCH(0, 900, 9, "S", 0),
                       7, "100 -? 130 run 200 - 900");
    assert_text_states(per_task, 50, "100 - 200 - 900");
}

static void test_the_perf_that_starts_the_command_is_the_tracer(void **state)
{
    (void)state;
    struct opened opened = open_text(
        "perf 5 [000] 1.000100: sched:sched_waking: comm=other pid=6 prio=120 target_cpu=000\n"
        "perf 7 [000] 1.000200: sched:sched_waking: comm=perf-exec pid=8 prio=120 "
        "target_cpu=000\n");
    for (uint32_t tid = 5; tid <= 8; tid++)
        assert_int_equal(thread_in(&opened, tid)->is_tracer, tid == 7);
    close_text(&opened);
}

static void test_a_thread_that_execs_takes_its_leaders_id(void **state)
{
    (void)state;
    struct opened opened = open_text("sh 5 0.000000100: PERF_RECORD_FORK(5:7):(5:5)\n"
                                     "sh 7 0.000000200: PERF_RECORD_SWITCH IN\n"
                                     "sh 5 0.000000300: PERF_RECORD_EXIT(5:5):(1:1)\n"
                                     "ls 5 0.000000400: PERF_RECORD_COMM exec: ls:5/5\n"
                                     "ls 5 0.000000500: PERF_RECORD_SWITCH OUT\n"
                                     "ls 5 0.000000600: PERF_RECORD_SWITCH IN\n");
    const struct thread *thread = thread_of(opened.recording->model, 5, 450);
    assert_string_equal(thread->name, "ls");
    assert_states(thread, "100 wait 200 run 500 S 600 run 600");
    assert_int_equal(opened.recording->model->counts.switches, 1);
    close_text(&opened);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tracepoints_in_the_kernels_words_and_in_perfs),
        cmocka_unit_test(test_a_thread_in_a_pid_namespace_is_one_thread),
        cmocka_unit_test(test_perfs_own_records),
        cmocka_unit_test(test_a_wake_ups_context_comes_from_its_call_chain),
        cmocka_unit_test(test_a_wait_has_its_stack_in_a_pid_namespace_too),
        cmocka_unit_test(test_a_wait_needs_switches_that_could_end_it),
        cmocka_unit_test(test_the_perf_that_starts_the_command_is_the_tracer),
        cmocka_unit_test(test_a_thread_that_execs_takes_its_leaders_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

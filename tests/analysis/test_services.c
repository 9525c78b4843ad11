/* Targets of many processes, and those that enter or leave a traced cgroup. */
#include "tests/support/plot.h"

enum {
    WORKER = 7,
    HOG = 8,
    FIRST_BACKEND = 100,
    BACKENDS = 12,
    GROUP = 57
};

static void describe(struct plot *plot, uint64_t at_us, enum task_flags flags)
{
    struct event *event = plot_event(plot, EVENT_TASK, at_us, CPU_UNKNOWN, WORKER);
    event->task.pid = WORKER;
    event->task.flags = (uint8_t)flags;
}

static void preempt(struct plot *plot, uint64_t from_us, uint64_t to_us)
{
    plot_run(plot, from_us, 0, HOG);
    plot_switch(plot, to_us, 0, THREAD_SLEEPING, WORKER);
}

static void stalls_count_only_while_the_thread_is_in_the_cgroup(void **state)
{
    struct plot *plot = *state;
    plot_task(plot, WORKER, "worker")->task.flags = TASK_OUTSIDE;
    plot_task(plot, HOG, "hog");
    plot_run(plot, 0, 0, WORKER);
    for (uint64_t i = 0; i < 5; i++) {
        describe(plot, i * 100000 + 1, i % 2 ? TASK_TARGET : TASK_OUTSIDE);
        preempt(plot, i * 100000 + 10000, i * 101000 + 20000);
    }
    const struct report *report = plot_report(plot, 500000);
    assert_int_equal(report->counts.stalls, 2);
    assert_int_equal(report->counts.stalled_ns, US(11000 + 13000));
    assert_int_equal(report->queue_waits.count, 2);
}

static void add_backends(struct plot *plot)
{
    for (uint32_t tid = FIRST_BACKEND; tid < FIRST_BACKEND + BACKENDS; tid++) {
        struct event *event = plot_task(plot, tid, "backend");
        event->task.flags = TASK_TARGET;
        event->task.quota_groups[0] = event->task.quota_groups[1] = GROUP;
    }
}

static void the_runs_of_like_processes_are_one_group(void **state)
{
    struct plot *plot = *state;
    add_backends(plot);
    for (uint32_t i = 0; i < BACKENDS; i++) {
        plot_run(plot, 1000 + i * UINT64_C(10000), 0, FIRST_BACKEND + i);
        for (uint64_t tick_us = 1500; tick_us < 6000; tick_us += 1000)
            plot_tick(plot, tick_us + i * UINT64_C(10000), 0, "log_in<main");
        plot_sleep(plot, 6000 + i * UINT64_C(10000), 0);
    }
    assert_int_equal(plot_report(plot, 200000)->runs.count, 1);
    assert_contains(plot_text(plot), "11 like it");
}

static void a_quota_that_its_fellows_spent_is_blamed_on_them_together(void **state)
{
    struct plot *plot = *state;
    add_backends(plot);
    for (uint64_t period_us = 0; period_us < 200000; period_us += 100000) {
        for (uint32_t i = 1; i < BACKENDS; i++)
            plot_switch(plot, period_us + i * UINT64_C(1500), 0, THREAD_SLEEPING,
                        FIRST_BACKEND + i);
        plot_switch(plot, period_us + 17000, 0, THREAD_SLEEPING, FIRST_BACKEND);
        plot_run(plot, period_us + 20000, 0, 0);
        plot_run(plot, period_us + 100000, 0, FIRST_BACKEND);
        struct event *event =
            plot_event(plot, EVENT_THROTTLE, period_us + 100000, 0, FIRST_BACKEND);
        event->text = "/db";
        event->throttle.group = GROUP;
        event->throttle.throttled_ns = US(80000);
        event->throttle.quota_ns = US(20000);
        event->throttle.period_ns = US(100000);
    }
    plot_report(plot, 201000);
    const char *text = plot_text(plot);
    assert_contains(text, "100% throttled, mostly due to backend (100), and 11 like it.");
    assert_contains(text, "(100), and 11 like it.\nIn 201 ms");
    assert_lacks(text, "spent itself");
    assert_lacks(text, "another cgroup");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(stalls_count_only_while_the_thread_is_in_the_cgroup),
        plot_test(the_runs_of_like_processes_are_one_group),
        plot_test(a_quota_that_its_fellows_spent_is_blamed_on_them_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Recordings of a generated server, through the analysis and their JSON, to a comparison. */
#include "bpf/abi/sockets.h"
#include "input/json/input.h"
#include "report/diff/comparison.h"
#include "tests/support/plot.h"

#include <math.h>

enum {
    SERVER = 7,
    HOG = 10,
    SOCKET = 1,
    REQUESTS = 250,
    PERIOD_US = 4000,
    TICK_US = 100
};

struct server_run {
    const char *ends;
    uint64_t search_us;    /* spread over `search` and two functions that it calls */
    uint64_t preempted_us; /* in each request */
};

static void transfer(struct plot *plot, uint64_t at_us, uint8_t flags)
{
    struct event *event = plot_event(plot, EVENT_TRANSFER, at_us, 0, SERVER);
    event->transfer.key = SOCKET;
    event->transfer.size_bytes = 100;
    event->transfer.flags = flags;
}

static void serve(struct plot *plot, uint64_t at_us, const struct server_run *run)
{
    static const char *const stacks[] = {"match<search<dispatch<serve<main",
                                         "next<search<dispatch<serve<main",
                                         "search<dispatch<serve<main"};
    plot_wake_from(plot, at_us, SERVER, 0, CONTEXT_SOFTIRQ);
    plot_run(plot, at_us, 0, SERVER);
    transfer(plot, at_us + 1, 0);
    plot_tick(plot, at_us + TICK_US / 2, 0, "parse<serve<main");
    at_us += TICK_US;
    for (uint64_t spent_us = 0; spent_us < run->search_us; spent_us += TICK_US, at_us += TICK_US)
        plot_tick(plot, at_us + TICK_US / 2, 0, stacks[at_us / TICK_US % ARRAY_SIZE(stacks)]);
    if (run->preempted_us) {
        plot_switch(plot, at_us, 0, THREAD_RUNNABLE, HOG);
        at_us += run->preempted_us;
        plot_switch(plot, at_us, 0, THREAD_RUNNABLE, SERVER);
    }
    transfer(plot, at_us + 1, TRANSFER_SENT);
    plot_sleep(plot, at_us + 2, 0);
}

static void record(const struct server_run *run, struct summary *summary)
{
    void *state = NULL;
    plot_set_up(&state);
    struct plot *plot = state;
    plot_target(plot, SERVER, "server");
    plot_task(plot, HOG, "hog");
    plot_run(plot, 0, 0, SERVER);
    struct event *event = plot_event(plot, EVENT_SOCKET, 0, 0, SERVER);
    event->text = run->ends ? run->ends : "127.0.0.1:80 127.0.0.1";
    event->socket.key = event->socket.flow = SOCKET;
    event->socket.flags = SOCKET_NEW | SOCKET_ACCEPTED;
    plot_sleep(plot, 10, 0);
    for (uint64_t i = 1; i <= REQUESTS; i++)
        serve(plot, i * PERIOD_US, run);
    plot_report(plot, (REQUESTS + 2) * PERIOD_US);
    const char *json = plot_json(plot);
    struct error error;
    if (saved_report_read(&(struct text_source){(const uint8_t *)json, strlen(json), .rest_fd = -1},
                          "report", summary, &error))
        fail_msg("%s", error.message);
    plot_tear_down(&state);
}

struct compared {
    struct summary before;
    struct summary after;
    struct comparison comparison;
};

static const struct diff_subject *compare(struct compared *both, struct server_run before,
                                          struct server_run after)
{
    *both = (struct compared){0};
    record(&before, &both->before);
    record(&after, &both->after);
    comparison_init(&both->comparison, &both->before, &both->after);
    assert_int_equal(both->comparison.subjects.count, 1);
    assert_int_equal(both->comparison.caveats.count, 0);
    return both->comparison.subjects.items;
}

static void compared_fini(struct compared *both)
{
    comparison_fini(&both->comparison);
    summary_fini(&both->before);
    summary_fini(&both->after);
}

static void assert_about_us(double time_ns, double expected_us)
{
    if (fabs(time_ns / NS_PER_US - expected_us) > 0.03 * expected_us + 2)
        fail_msg("%.0f ns is not about %.0f us", time_ns, expected_us);
}

static void work_that_grew_is_named_by_its_caller(void **state)
{
    (void)state;
    struct compared both;
    const struct diff_subject *subject =
        compare(&both, (struct server_run){.search_us = 300},
                (struct server_run){.ends = "127.0.0.1:8081 127.0.0.1", .search_us = 3000});
    assert_int_equal(subject->outcome, OUTCOME_WORSE);
    assert_about_us(subject->figures.items[FIGURE_MEAN].before_ns, 400);
    assert_about_us(subject->figures.items[FIGURE_MEAN].after_ns, 3100);
    assert_int_equal(subject->reasons.count, 1);
    const struct diff_reason *reason = subject->reasons.items;
    assert_string_equal(reason->cause, "running");
    assert_about_us(reason->after_ns - reason->before_ns, 2700);
    assert_string_equal(reason->caller.name, "search");
    assert_int_equal(reason->functions.count, 3);
    vec_foreach(function, &reason->functions)
        assert_about_us(function->after_ns - function->before_ns, 900);
    compared_fini(&both);
}

static void a_neighbour_that_left_is_named(void **state)
{
    (void)state;
    struct compared both;
    const struct diff_subject *subject =
        compare(&both, (struct server_run){.search_us = 300, .preempted_us = 2000},
                (struct server_run){.search_us = 300});
    assert_int_equal(subject->outcome, OUTCOME_BETTER);
    assert_true(both.comparison.regression_percent == 0);
    assert_int_equal(subject->reasons.count, 1);
    const struct diff_reason *reason = subject->reasons.items;
    assert_string_equal(reason->cause, "cpu_contention");
    assert_about_us(reason->before_ns, 2000);
    assert_int_equal(reason->culprits.count, 1);
    assert_string_equal(reason->culprits.items->name, "hog");
    compared_fini(&both);
}

static void a_steady_change_below_the_least_size_is_noise(void **state)
{
    (void)state;
    struct compared both;
    const struct diff_subject *subject = compare(&both, (struct server_run){.search_us = 2000},
                                                 (struct server_run){.search_us = 2100});
    assert_int_equal(subject->outcome, OUTCOME_UNCHANGED);
    assert_int_equal(subject->reasons.count, 0);
    compared_fini(&both);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_that_grew_is_named_by_its_caller),
        cmocka_unit_test(a_neighbour_that_left_is_named),
        cmocka_unit_test(a_steady_change_below_the_least_size_is_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What a trigger timed leads the verdict, whatever else the window holds. */
#include "tests/support/plot.h"

enum {
    WORKER = 7,
    PEER = 8
};

/* The worker computes for 30 ms, and then waits for work until 50 ms. */
static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_task(plot, PEER, "peer");
    plot_run(plot, 0, 0, WORKER);
    plot_enter(plot, 30000, 0, "epoll_wait");
    plot_sleep(plot, 30000, 0);
    plot_wake_from(plot, 50000, WORKER, 0, CONTEXT_IRQ);
    plot_run(plot, 50000, 0, WORKER);
    plot_return(plot, 50000, 0);
    return plot;
}

static void nap(struct plot *plot, uint64_t from_us, uint64_t to_us)
{
    plot_enter(plot, from_us, 0, "clock_nanosleep");
    plot_sample(plot, SAMPLE_WAIT, from_us, from_us, 0, "checkout<main", NULL);
    plot_sleep(plot, from_us, 0);
    plot_wake_from(plot, to_us, WORKER, 0, CONTEXT_TIMER);
    plot_run(plot, to_us, 0, WORKER);
    plot_return(plot, to_us, 0);
}

static void fire(struct plot *plot, const char *spec, uint64_t from_us, uint64_t to_us)
{
    struct event *event = plot_event(plot, EVENT_TRIGGER, to_us, CPU_UNKNOWN, WORKER);
    event->text = spec;
    event->trigger.duration_ns = US(to_us - from_us);
}

static const struct report *finish(struct plot *plot)
{
    plot_enter(plot, 58100, 0, "epoll_wait");
    plot_sleep(plot, 58100, 0);
    return plot_report(plot, 100000);
}

static void a_slow_call_leads_over_a_longer_run(void **state)
{
    struct plot *plot = cast(state);
    nap(plot, 50010, 58010);
    fire(plot, "slow:checkout:2ms", 50010, 58010);
    const struct report *report = finish(plot);
    assert_int_equal(report->verdict.start_ns, AT(50010));
    assert_int_equal(report->verdict.duration_ns, US(8000));
    assert_contains(plot_text(plot),
                    "worker (7) took 8.00 ms at +0.050 s, in checkout, and so fired "
                    "slow:checkout:2ms.\n100% of that was timer");
    assert_contains(plot_text(plot), "Also, worker (7) ran for 30.0 ms");
    assert_contains(plot_json(plot), "\"kind\": \"trigger\"");
}

static void a_stall_that_fired_leads_as_a_stall(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 50010, 0, PEER);
    plot_switch(plot, 58010, 0, THREAD_SLEEPING, WORKER);
    fire(plot, "stall:5ms", 50010, 58010);
    assert_int_equal(finish(plot)->verdict.kind, VERDICT_STALL);
    assert_contains(plot_text(plot), "worker (7) was held up for 8.00 ms at +0.050 s");
    assert_contains(plot_text(plot), "Also, worker (7) ran for 30.0 ms");
}

static void a_run_that_fired_leads_once_and_as_a_run(void **state)
{
    struct plot *plot = cast(state);
    fire(plot, "slow:load:2ms", 100, 29900);
    assert_int_equal(finish(plot)->verdict.kind, VERDICT_RUN);
    assert_int_equal(plot->report->verdict.duration_ns, US(30000));
    assert_lacks(plot_text(plot), "Also, worker (7) ran for 30");
}

static void a_moment_leaves_the_verdict_to_the_window(void **state)
{
    struct plot *plot = cast(state);
    fire(plot, "checkout", 50010, 50010);
    assert_int_equal(finish(plot)->verdict.kind, VERDICT_RUN);
    assert_int_equal(plot->report->verdict.duration_ns, US(30000));
}

static void add_call(struct plot *plot, uint64_t from_us, uint64_t to_us)
{
    struct thread *worker = &plot->model->threads.items[model_find_thread(plot->model, WORKER, 0)];
    *vec_add(&worker->probes) =
        (struct probe_span){AT(from_us), AT(to_us), plot_stack(plot, "checkout")->function, 0};
    report_free(plot->report);
    plot->report = report_of(plot->model, plot->options);
}

static void the_calls_that_fired_are_no_median_of_their_function(void **state)
{
    struct plot *plot = cast(state);
    nap(plot, 50010, 58010);
    fire(plot, "slow:checkout:2ms", 50010, 58010);
    finish(plot);
    add_call(plot, 50010, 58010);
    assert_lacks(plot_text(plot), "Slowest calls");
    add_call(plot, 58020, 58030);
    assert_contains(plot_text(plot), "Slowest calls of checkout: p50 10.0 us, of 2 calls");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(a_slow_call_leads_over_a_longer_run),
        plot_test(a_stall_that_fired_leads_as_a_stall),
        plot_test(a_run_that_fired_leads_once_and_as_a_run),
        plot_test(a_moment_leaves_the_verdict_to_the_window),
        plot_test(the_calls_that_fired_are_no_median_of_their_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

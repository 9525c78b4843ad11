/* What the report holds besides single stalls. */
#include "analysis/exact_stacks.h"
#include "tests/support/plot.h"

#include <string.h>

enum {
    WORKER = 7,
    PEER = 8
};

static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_task(plot, PEER, "peer");
    plot_run(plot, 0, 0, WORKER);
    return plot;
}

static void preempt(struct plot *plot, uint64_t from_us, uint64_t to_us)
{
    plot_run(plot, from_us, 0, PEER);
    plot_switch(plot, to_us, 0, THREAD_SLEEPING, WORKER);
}

static void totals_cover_the_stalls_that_top_leaves_out(void **state)
{
    struct plot *plot = cast(state);
    plot->options.top = 2;
    for (uint64_t i = 1; i <= 20; i++)
        preempt(plot, i * 30000, i * 31000);
    const struct summary *summary = &plot_report(plot, 630000)->summary;
    assert_int_equal(summary->longest.count, 2);
    assert_int_equal(summary->longest.items[1].stall->duration_ns, US(19000));
    assert_int_equal(summary->repeats.count, 1);
    assert_contains(plot_json(plot), "\"stalls\": 20, \"stalled_ns\": 210000000");
    const char *text = plot_text(plot);
    assert_ptr_equal(strstr(text, "20 stalls in 630 ms cost 210 ms. The worst held worker (7) for "
                                  "20.0 ms.\n100% of that was cpu_contention; the main culprit is "
                                  "peer (8).\n"),
                     text);
    assert_contains(text, "worker (7) at +0.600 s, 19 like it");
}

static void wakeup_latency_has_exact_percentiles(void **state)
{
    struct plot *plot = cast(state);
    for (uint64_t i = 1; i <= 200; i++) {
        plot_sleep(plot, i * 1000, 0);
        plot_wake_from(plot, i * 1000 + 500, WORKER, 0, CONTEXT_TIMER);
        plot_run(plot, i * 1000 + 500 + 1 + 7 * i % 200, 0, WORKER);
    }
    const struct latency *latency = &plot_report(plot, 201000)->latency;
    const uint64_t buckets[LATENCY_BUCKETS] = {9, 90, 101};
    assert_memory_equal(latency->buckets, buckets, sizeof(buckets));
    assert_contains(plot_text(plot), "p50 100 us, p99 198 us, max 200 us, of 200 wake-ups");
}

static void runs_end_at_polls_and_long_syscalls(void **state)
{
    struct plot *plot = cast(state);
    plot_enter(plot, 500, 0, "epoll_wait");
    plot_return(plot, 600, 0);
    plot_tick(plot, 3000, 0, "match_regex<serve");
    plot_enter(plot, 4000, 0, "write");
    plot_return(plot, 4010, 0);
    preempt(plot, 5000, 5500);
    plot_enter(plot, 21100, 0, "munmap");
    plot_return(plot, 26100, 0);
    const struct outliers *runs = &plot_report(plot, 26500)->runs;
    assert_int_equal(runs->count, 2);
    assert_int_equal(runs->items[0].duration_ns, US(20000));
    assert_int_equal(runs->items[1].duration_ns, US(5000));
    assert_contains(plot_text(plot),
                    "The longest run on a CPU was 20.0 ms, by worker (7) in match_regex.");
    assert_contains(plot_text(plot), "running in   munmap\n");
}

static void the_verdict_names_a_run_that_dwarfs_the_stalls(void **state)
{
    struct plot *plot = cast(state);
    plot_tick(plot, 3000, 0, "rehash<main<__libc_start_call_main<__libc_start_main<svc+0x10");
    preempt(plot, 5000, 7000);
    assert_int_equal(plot_report(plot, 32000)->stalls.count, 1);
    assert_contains(plot_text(plot),
                    "peer (8).\nThe longest run on a CPU was 30.0 ms, by worker (7) in rehash.");
    assert_contains(plot_text(plot), "running in   rehash < main\n");
}

static uint64_t await_reply(struct plot *plot, const char *syscall, uint64_t at_us,
                            uint64_t wait_us)
{
    plot_enter(plot, at_us, 0, syscall);
    plot_sleep(plot, at_us, 0);
    plot_wake(plot, at_us + wait_us, WORKER, 0, 1);
    plot_run(plot, at_us + wait_us, 0, WORKER);
    if (wait_us >= 1000)
        plot_sample(plot, SAMPLE_WAIT, at_us, at_us + wait_us, 0, "__recv<ask<serve", NULL);
    plot_return(plot, at_us + wait_us, 0);
    return at_us + wait_us + 10;
}

static void a_late_reply_is_unusual_but_steady_idling_is_not(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, PEER);
    uint64_t at_us = 100;
    for (uint64_t i = 0; i < 100; i++) {
        at_us = await_reply(plot, "epoll_wait", at_us, 50000);
        at_us = await_reply(plot, "recvfrom", at_us, i % 10 ? 200 : 30000 + i);
    }
    const struct report *report = plot_report(plot, at_us);
    assert_int_equal(report->stalls.count, 0);
    assert_int_equal(report->unusual_waits.count, 1);
    assert_int_equal(report->unusual_waits.items[0].duration_ns, US(30090));
    assert_contains(plot_text(plot), "9 like it   usually 200 us\n"
                                     "          waiting in   recvfrom < __recv < ask < serve\n"
                                     "          woken by     peer (8)\n");
}

static void probed_calls_are_split_by_state_and_cause(void **state)
{
    struct plot *plot = cast(state);
    preempt(plot, 2000, 5000);
    plot_switch(plot, 6000, 0, THREAD_UNINTERRUPTIBLE, 0)->sched_switch.flags = SWITCH_IO_WAIT;
    plot_wake_from(plot, 8000, WORKER, 0, CONTEXT_IRQ);
    plot_run(plot, 8000, 0, WORKER);
    plot_report(plot, 50000);
    const struct function *serve = plot_stack(plot, "serve")->function;
    struct thread *worker = &plot->model->threads.items[model_find_thread(plot->model, WORKER, 0)];
    *vec_add(&worker->probes) =
        (struct probe_span){AT(100), AT(200), serve, PROBE_UNFINISHED | PROBE_LANDED};
    *vec_add(&worker->probes) = (struct probe_span){AT(1000), AT(10000), serve, 0};
    *vec_add(&worker->probes) = (struct probe_span){AT(11000), AT(50000), serve, PROBE_UNFINISHED};
    report_free(plot->report);
    plot->report = report_new(plot->model, &plot->options);
    assert_contains(plot_text(plot),
                    "Slowest calls of serve: p50 100 us, of 2 calls\n"
                    " 9.00 ms  worker (7) at +0.001 s   running 4.00 ms, runnable 3.00 ms, blocked "
                    "2.00 ms\n          stalled by   cpu_contention 3.00 ms, disk_io 2.00 ms\n");
    assert_contains(plot_json(plot), "{\"cpu_contention\": 3000000, \"disk_io\": 2000000}");
}

static void calls_replace_sampled_stacks_only_where_they_cover_a_stall(void **state)
{
    struct plot *plot = cast(state);
    for (uint64_t at_us = 10000; at_us <= 30000; at_us += 10000) {
        plot_tick(plot, at_us - 10, 0, "sampled");
        preempt(plot, at_us, at_us + 2000);
    }
    plot_report(plot, 33000);
    const struct stack *exact = plot_stack(plot, "parse<serve");
    const struct span_edge edges[] = {
        {AT(15000), {exact->caller->function}, EDGE_BEGIN, SPAN_CALL, 0},
        {AT(16000), {exact->function}, EDGE_BEGIN, SPAN_CALL, 0},
        {AT(25000), {NULL}, EDGE_END, 0, 0},
        {AT(26000), {.text = "lost"}, EDGE_BEGIN, SPAN_GAP, 0},
        {AT(33000), {NULL}, EDGE_END, 0, 0},
        {AT(33000), {NULL}, EDGE_END, 0, 0},
    };
    struct exact_stacks *stacks = exact_stacks_new(plot->report, NULL);
    const struct span_sink sink = exact_stacks_sink(stacks);
    for (size_t i = 0; i < ARRAY_SIZE(edges); i += 2)
        sink.add(sink.context, model_find_thread(plot->model, WORKER, 0), &edges[i], 2);
    exact_stacks_free(stacks);

    const struct stall *stalls = plot->report->stalls.items;
    assert_string_equal(stalls[0].place.user->function->name, "sampled");
    assert_contains(plot_json(plot), "\"stack\": [\"parse\", \"serve\"]");
    assert_int_equal(stalls[1].place.user->depth, 2);
    assert_string_equal(stalls[2].place.user->function->name, "sampled");
}

static void long_and_hostile_names_keep_to_the_page(void **state)
{
    struct plot *plot = cast(state);
    char name[600];
    for (size_t i = 0; i + 4 < sizeof(name); i += 4)
        memcpy(name + i, i % 40 ? "\xe6\xbc\xa2x" : "\033[m\n", 5);
    plot_target(plot, WORKER, name);
    plot_task(plot, PEER, name + 4);
    plot_tick(plot, 900, 0, name);
    plot_run(plot, 1000, 0, PEER);
    plot_tick(plot, 2000, 0, name);
    plot_run(plot, 9000, 0, WORKER);
    plot_event(plot, EVENT_AFFINITY, 9000, 0, WORKER)->text = name;
    plot_report(plot, 20000);
    assert_contains(plot_text(plot), "\\x1b[m\\x0a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(totals_cover_the_stalls_that_top_leaves_out),
        plot_test(wakeup_latency_has_exact_percentiles),
        plot_test(runs_end_at_polls_and_long_syscalls),
        plot_test(a_late_reply_is_unusual_but_steady_idling_is_not),
        plot_test(the_verdict_names_a_run_that_dwarfs_the_stalls),
        plot_test(probed_calls_are_split_by_state_and_cause),
        plot_test(calls_replace_sampled_stacks_only_where_they_cover_a_stall),
        plot_test(long_and_hostile_names_keep_to_the_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

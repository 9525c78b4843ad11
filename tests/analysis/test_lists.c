/* What the report holds besides single stalls. */
#include "analysis/analysis.h"
#include "analysis/context.h"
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
    const struct report *report = plot_report(plot, 630000);
    assert_int_equal(report->stalls.count, 2);
    assert_int_equal(report->stalls.items[1]->duration_ns, US(19000));
    assert_int_equal(report->stall_groups.count, 1);
    assert_contains(plot_json(plot), "\"stalls\": 20, \"stalled_ns\": 210000000");
    const char *text = plot_text(plot);
    assert_contains(
        text, "In 630 ms, 20 stalls cost 210 ms: 100% cpu_contention, mostly due to peer (8).");
    assert_contains(text, "worker (7) at +0.600 s, 10 like it");
}

static void wakeup_latency_has_exact_percentiles(void **state)
{
    struct plot *plot = cast(state);
    for (uint64_t i = 1; i <= 200; i++) {
        plot_sleep(plot, i * 1000, 0);
        plot_wake_from(plot, i * 1000 + 500, WORKER, 0, CONTEXT_TIMER);
        plot_run(plot, i * 1000 + 500 + 1 + 7 * i % 200, 0, WORKER);
    }
    const struct report *report = plot_report(plot, 201000);
    const uint64_t buckets[LATENCY_DECADES] = {9, 90, 101};
    assert_memory_equal(report->counts.latency_decades, buckets, sizeof(buckets));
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
    const struct finding_groups *runs = &plot_report(plot, 26500)->runs;
    assert_int_equal(runs->count, 2);
    assert_int_equal(runs->items[0].longest->duration_ns, US(20000));
    assert_int_equal(runs->items[1].longest->duration_ns, US(5000));
    assert_contains(plot_text(plot),
                    "worker (7) ran for 20.5 ms at +0.000 s without a pause, in match_regex.\n");
    assert_contains(plot_text(plot), "running in   munmap\n");
}

static void the_verdict_names_a_run_that_dwarfs_the_stalls(void **state)
{
    struct plot *plot = cast(state);
    plot_tick(plot, 3000, 0, "rehash<main<__libc_start_call_main<__libc_start_main<svc+0x10");
    preempt(plot, 5000, 7000);
    assert_int_equal(plot_report(plot, 32000)->counts.stalls, 1);
    assert_contains(plot_text(plot),
                    "worker (7) ran for 32.0 ms at +0.000 s without a pause, in rehash.\n");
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
    vec_last(&plot->events)->exit.result = 1;
    return at_us + wait_us + 10;
}

static void a_late_reply_is_unusual_but_a_long_wait_for_work_is_not(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, PEER);
    uint64_t at_us = 100;
    for (uint64_t i = 0; i < 100; i++) {
        at_us = await_reply(plot, "epoll_wait", at_us, i % 10 ? 300 : 500000);
        plot_enter(plot, at_us - 8, 0, "sendto");
        plot_return(plot, at_us - 6, 0);
        at_us = await_reply(plot, "recvfrom", at_us, i % 10 ? 200 : 30000 + i);
    }
    const struct report *report = plot_report(plot, at_us);
    assert_int_equal(report->counts.stalls, 0);
    assert_int_equal(report->unusual_waits.count, 1);
    assert_int_equal(report->unusual_waits.items[0].longest->duration_ns, US(30090));
    assert_int_equal(report->verdict.kind, VERDICT_WAIT);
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
    plot->report = report_of(plot->model, plot->options);
    assert_contains(plot_text(plot),
                    "Slowest calls of serve: p50 100 us, of 2 calls; 1 more not seen whole\n"
                    " 9.00 ms  worker (7) at +0.001 s   running 4.00 ms, runnable 3.00 ms, blocked "
                    "2.00 ms\n          of that      3.00 ms cpu_contention: it waited for CPU 0, "
                    "which ran peer (8)\n"
                    "                       2.00 ms disk_io: it waited for the disk\n");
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
    struct analysis *analysis = analysis_new(plot->model, &plot->options);
    analysis->index.exact = exact_stacks_new(plot->model);
    report_free(analysis_report(analysis));
    const struct span_sink sink = exact_stacks_sink(analysis->index.exact, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(edges); i += 2)
        sink.add(sink.context, model_find_thread(plot->model, WORKER, 0), &edges[i], 2);
    report_free(plot->report);
    plot->report = analysis_report(analysis);
    analysis_free(analysis);

    const struct finding *const *stalls = plot->report->stalls.items;
    assert_string_equal(stalls[0]->place.function->name, "sampled");
    assert_contains(plot_json(plot),
                    "\"stack\": [\"parse\", \"serve\"], \"stack_is_partial\": true, "
                    "\"stack_is_inferred\": false");
    assert_int_equal(stalls[1]->place.stack->depth, 2);
    assert_string_equal(stalls[2]->place.function->name, "sampled");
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

static void threads_are_alike_if_only_their_numbers_differ(void **state)
{
    static const struct {
        const char *names[2];
        size_t groups;
    } cases[] = {{{"pool-1-thread-3", "pool-2-thread-11"}, 1},
                 {{"k8s-agent", "k3s-server"}, 2},
                 {{"k8s", "k3s"}, 2}};
    struct plot *plot = *state;
    for (uint32_t tid = 20; tid < 22; tid++) {
        plot_target(plot, tid, "");
        plot_run(plot, 10000 * (tid - 20), 0, tid);
        plot_run(plot, 10000 * (tid - 20) + 100, 0, PEER);
        plot_run(plot, 10000 * (tid - 20) + 5000, 0, tid);
        plot_switch(plot, 10000 * (tid - 20) + 5100, 0, THREAD_SLEEPING, PEER);
    }
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        vec_foreach(event, &plot->events)
            if (event->kind == EVENT_TASK)
                event->text = cases[i].names[event->tid - 20];
        assert_int_equal(plot_report(plot, 20000)->stall_groups.count, cases[i].groups);
    }
}

static void a_frame_is_named_by_the_innermost_function_that_has_a_name(void **state)
{
    struct plot *plot = cast(state);
    plot_tick(plot, 3000, 0, "__memcpy<svc+0x10<svc+0x20<run_command<svc+0x30<main");
    plot_report(plot, 9000);
    assert_contains(plot_text(plot), "without a pause, in run_command.\n");
    assert_contains(plot_text(plot), "running in   __memcpy < ? < run_command < ? < main\n");
}

static void a_run_whose_ticks_scatter_names_their_common_caller(void **state)
{
    struct plot *plot = cast(state);
    for (uint64_t i = 1; i <= 10; i++)
        plot_tick(plot, i * 1000, 0,
                  i % 3 ? "next_entry<keys<serve<main" : "match<keys<serve<main");
    plot_report(plot, 11000);
    assert_contains(plot_text(plot), "without a pause, in next_entry under keys.\n");
}

static void work_that_is_stalled_again_and_again_leads_with_its_whole_length(void **state)
{
    struct plot *plot = cast(state);
    plot_switch(plot, 10, 0, THREAD_SLEEPING, PEER);
    plot_wake_from(plot, 1000, WORKER, 0, CONTEXT_TIMER);
    plot_run(plot, 61000, 0, WORKER);
    preempt(plot, 62000, 100000);
    plot_sleep(plot, 101000, 0);
    plot_report(plot, 102000);
    assert_contains(plot_text(plot),
                    "worker (7) needed 100 ms at +0.001 s for 2.00 ms of CPU work.\n"
                    "98% of that was cpu_contention");
}

static void a_server_that_waits_for_a_future_is_still_idle_on_its_input(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, PEER);
    uint64_t at_us = 100;
    for (uint64_t i = 0; i < 50; i++) {
        at_us = await_reply(plot, "futex", at_us, 300);
        plot_enter(plot, at_us - 8, 0, "write");
        plot_return(plot, at_us - 6, 0);
        at_us = await_reply(plot, "read", at_us, i % 10 ? 2000 : 200000);
    }
    assert_int_equal(plot_report(plot, at_us)->verdict.kind, VERDICT_NONE);
}

static uint64_t call_briefly(struct plot *plot, const char *syscall, uint64_t at_us)
{
    plot_enter(plot, at_us, 0, syscall);
    plot_return(plot, at_us + 2, 0);
    vec_last(&plot->events)->exit.result = 1;
    return at_us + 5;
}

static void a_paced_client_s_late_reply_is_a_marked_guess(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, PEER);
    uint64_t at_us = 100;
    for (uint64_t i = 0; i < 20; i++) {
        at_us = call_briefly(plot, "sendto", await_reply(plot, "nanosleep", at_us, 10000));
        at_us = await_reply(plot, "recvfrom", at_us, i == 15 ? 190000 : 200);
    }
    assert_int_equal(plot_report(plot, at_us)->verdict.duration_ns, US(190000));
    assert_contains(plot_text(plot), "a guess      that it is a client");
}

static void an_event_loop_that_sleeps_before_its_reply_holds_the_request_up(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, PEER);
    uint64_t at_us = call_briefly(plot, "read", await_reply(plot, "epoll_wait", 100, 300));
    at_us = call_briefly(plot, "write", await_reply(plot, "nanosleep", at_us, 200000));
    at_us = await_reply(plot, "nanosleep", at_us, 400000);
    assert_int_equal(plot_report(plot, at_us)->verdict.duration_ns, US(200000));
    assert_contains(plot_text(plot), "in ask, between a request and its reply.");
}

static void a_hung_server_leads_over_its_own_short_stall(void **state)
{
    struct plot *plot = cast(state);
    preempt(plot, 500, 17500);
    assert_int_equal(plot_report(plot, 900000)->verdict.kind, VERDICT_RUN);
}

static void a_runtime_s_periodic_thread_is_no_finding(void **state)
{
    struct plot *plot = cast(state);
    plot_sample(plot, SAMPLE_WAIT, 10, 10, 0, "runtime.usleep<runtime.sysmon", NULL);
    plot_switch(plot, 10, 0, THREAD_SLEEPING, PEER);
    plot_wake_from(plot, 10000, WORKER, 0, CONTEXT_TIMER);
    plot_run(plot, 14000, 0, WORKER);
    preempt(plot, 14010, 39000);
    plot_sleep(plot, 39010, 0);
    assert_int_equal(plot_report(plot, 40000)->counts.stalls, 0);
}

static void a_recording_without_a_target_gives_no_all_clear(void **state)
{
    struct plot *plot = *state;
    plot_task(plot, PEER, "peer");
    plot_run(plot, 0, 0, PEER);
    plot_sleep(plot, 5000, 0);
    plot_report(plot, 15000);
    assert_contains(plot_text(plot),
                    "Nothing can be said: the recording has no events of a target.");
}

static void a_long_command_leads_over_scheduler_noise_and_includes_it(void **state)
{
    struct plot *plot = cast(state);
    plot_enter(plot, 100, 0, "epoll_wait");
    plot_return(plot, 200, 0);
    plot_tick(plot, 3000, 0, "keys_command<main");
    preempt(plot, 5000, 6200);
    plot_enter(plot, 500200, 0, "epoll_wait");
    plot_sleep(plot, 500210, 0);
    const struct report *report = plot_report(plot, 600000);
    assert_int_equal(report->verdict.kind, VERDICT_RUN);
    assert_int_equal(report->verdict.duration_ns, US(500000));
    assert_contains(plot_json(plot),
                    "\"kind\": \"run\",\n    \"text\": \"worker (7) ran for 500 ms at "
                    "+0.000 s without a pause, in keys_command. ");
}

static void a_thread_that_always_computes_does_not_hide_a_stall(void **state)
{
    struct plot *plot = cast(state);
    plot_target(plot, 9, "cruncher");
    plot_run(plot, 0, 1, 9);
    preempt(plot, 500, 30500);
    plot_sleep(plot, 30600, 0);
    assert_int_equal(plot_report(plot, 900000)->verdict.kind, VERDICT_STALL);
    assert_contains(plot_text(plot), "Also, cruncher (9) ran for 900 ms");
}

static void the_verdict_says_what_could_not_be_seen(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_report(plot, 5000);
    assert_contains(plot_text(plot), "Nothing can be said about stalls");
    plot_add(plot, ev_switch_in(AT(0), 0, WORKER));
    plot_add(plot, ev_switch_out(AT(100), 0, WORKER, THREAD_SLEEPING));
    plot_report(plot, 5000);
    assert_contains(plot_text(plot),
                    "as far as the recording shows.\nNot seen: wake-ups and other tasks");
}

static void a_target_that_sleeps_throughout_lacks_no_switches(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker")->task.state = THREAD_SLEEPING;
    plot_report(plot, 5000);
    assert_contains(plot_text(plot), "Nothing stalled or ran for");
    assert_contains(plot_text(plot),
                    "as far as the recording shows.\nNot seen: wake-ups and other tasks");
}

/* Under PREEMPT_RT, interrupts and spinlocks come between getting work and the first question. */
static void the_caller_of_two_threads_is_known_however_often_it_was_interrupted(void **state)
{
    struct plot *plot = *state;
    const uint32_t caller = 7, callee = 8, other = 9;
    plot_target(plot, caller, "caller");
    plot_target(plot, callee, "callee")->task.state = THREAD_SLEEPING;
    plot_task(plot, other, "ktimers/0");
    plot_run(plot, 0, 0, caller);
    plot_switch(plot, 10, 0, THREAD_SLEEPING, other);
    uint64_t at_us = 20;
    for (int i = 0; i < 6; i++, at_us += 30) {
        plot_wake(plot, at_us, caller, 0, 0);
        plot_switch(plot, at_us + 10, 0, THREAD_SLEEPING, caller);
        if (i == 5)
            break;
        plot_wake_from(plot, at_us + 15, other, 0, CONTEXT_TIMER);
        plot_switch(plot, at_us + 20, 0, THREAD_UNINTERRUPTIBLE, other);
    }
    at_us = 1000;
    for (int i = 0; i < 10; i++) {
        const uint64_t answer_us = at_us + (i == 8 ? 30000 : 300);
        plot_enter(plot, at_us, 0, "write")->enter.args[0] = 4;
        plot_wake(plot, at_us + 5, callee, 1, 0);
        plot_return(plot, at_us + 10, 0);
        plot_run(plot, at_us + 15, 1, callee);
        plot_enter(plot, at_us + 20, 0, "read")->enter.args[0] = 5;
        plot_sleep(plot, at_us + 25, 0);
        plot_wake(plot, answer_us, caller, 0, 1);
        plot_sleep(plot, answer_us + 5, 1);
        plot_run(plot, answer_us + 10, 0, caller);
        plot_return(plot, answer_us + 15, 0);
        at_us = answer_us + 20;
    }
    assert_int_equal(plot_report(plot, at_us)->unusual_waits.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(totals_cover_the_stalls_that_top_leaves_out),
        plot_test(wakeup_latency_has_exact_percentiles),
        plot_test(runs_end_at_polls_and_long_syscalls),
        plot_test(a_late_reply_is_unusual_but_a_long_wait_for_work_is_not),
        plot_test(the_verdict_names_a_run_that_dwarfs_the_stalls),
        plot_test(probed_calls_are_split_by_state_and_cause),
        plot_test(calls_replace_sampled_stacks_only_where_they_cover_a_stall),
        plot_test(long_and_hostile_names_keep_to_the_page),
        plot_test(threads_are_alike_if_only_their_numbers_differ),
        plot_test(a_frame_is_named_by_the_innermost_function_that_has_a_name),
        plot_test(the_caller_of_two_threads_is_known_however_often_it_was_interrupted),
        plot_test(a_run_whose_ticks_scatter_names_their_common_caller),
        plot_test(work_that_is_stalled_again_and_again_leads_with_its_whole_length),
        plot_test(a_server_that_waits_for_a_future_is_still_idle_on_its_input),
        plot_test(a_paced_client_s_late_reply_is_a_marked_guess),
        plot_test(an_event_loop_that_sleeps_before_its_reply_holds_the_request_up),
        plot_test(a_hung_server_leads_over_its_own_short_stall),
        plot_test(a_runtime_s_periodic_thread_is_no_finding),
        plot_test(a_recording_without_a_target_gives_no_all_clear),
        plot_test(a_long_command_leads_over_scheduler_noise_and_includes_it),
        plot_test(a_thread_that_always_computes_does_not_hide_a_stall),
        plot_test(the_verdict_says_what_could_not_be_seen),
        plot_test(a_target_that_sleeps_throughout_lacks_no_switches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

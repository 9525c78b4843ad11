/* The critical paths of requests and commands, and the excess of the slow ones. */
#include "bpf/abi/sockets.h"
#include "tests/support/plot.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    SERVER = 7,
    WORKER = 8,
    BACKEND = 9,
    HOG = 10,
    /* The keys of sockets. */
    OURS = 1,
    OTHERS = 2,
    UPSTREAM = 3,
    BACKENDS_END = 4,
    SOFTIRQ_NET_RX = 3,
};

static void add_socket(struct plot *plot, uint32_t key, uint32_t flow, bool is_accepted,
                       const char *ends)
{
    struct event *event = plot_event(plot, EVENT_SOCKET, 0, 0, SERVER);
    event->text = ends;
    event->socket.key = key;
    event->socket.flow = flow;
    event->socket.client_port = (uint16_t)(50000 + key);
    event->socket.flags = (uint8_t)(SOCKET_NEW | (is_accepted ? SOCKET_ACCEPTED : 0));
}

/* The server runs on CPU 0. */
static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, SERVER, "server");
    plot_target(plot, WORKER, "worker");
    plot_task(plot, BACKEND, "backend");
    plot_task(plot, HOG, "hog");
    plot_run(plot, 0, 0, SERVER);
    add_socket(plot, OURS, OURS, true, "127.0.0.1:80 127.0.0.1");
    add_socket(plot, OTHERS, OTHERS, true, "127.0.0.1:81 127.0.0.1");
    add_socket(plot, UPSTREAM, UPSTREAM, false, "10.0.0.2:5432 10.0.0.1");
    add_socket(plot, BACKENDS_END, UPSTREAM, true, "10.0.0.2:5432 10.0.0.1");
    return plot;
}

static struct event *receive(struct plot *plot, uint64_t arrival_us, uint64_t at_us, uint16_t cpu,
                             uint32_t key)
{
    struct event *event = plot_event(plot, EVENT_TRANSFER, at_us, cpu, plot->holders[cpu]);
    event->transfer.key = key;
    event->transfer.size_bytes = 100;
    event->transfer.waited_ns = US(at_us - arrival_us);
    return event;
}

static void send_on(struct plot *plot, uint64_t at_us, uint16_t cpu, uint32_t key)
{
    receive(plot, at_us, at_us, cpu, key)->transfer.flags = TRANSFER_SENT;
}

/* The CPU's holder sleeps in a call until an interrupt wakes it. */
static void wait_in(struct plot *plot, uint64_t from_us, uint64_t until_us, uint16_t cpu,
                    const char *syscall, enum context_kind waker, const char *stack)
{
    const uint32_t tid = plot->holders[cpu];
    if (syscall)
        plot_enter(plot, from_us, cpu, syscall);
    plot_sleep(plot, from_us, cpu);
    struct event *waking = plot_wake(plot, until_us, tid, cpu, cpu);
    waking->waking.context = (uint8_t)waker;
    waking->waking.context_number = SOFTIRQ_NET_RX;
    plot_run(plot, until_us, cpu, tid);
    if (stack)
        plot_sample(plot, SAMPLE_WAIT, from_us, until_us, cpu, stack, NULL);
    if (syscall)
        plot_add(plot, ev_return(AT(until_us), cpu, tid, UINT32_MAX, waker != CONTEXT_TIMER));
}

static const struct report_endpoint *endpoint_of(const struct plot *plot, const char *name)
{
    vec_foreach(endpoint, &plot->report->endpoints)
        if (strcmp(endpoint->name, name) == 0)
            return endpoint;
    fail_msg("there is no endpoint %s", name);
    abort();
}

/* `expected` is like "server running 100, backend timer/retry 80000", in microseconds. */
static void assert_path(const struct finding *finding, const char *expected)
{
    char text[1024] = "";
    uint64_t at_ns = finding->window.start_ns;
    vec_foreach(step, &finding->path) {
        assert_int_equal(step->window.start_ns, at_ns);
        at_ns = step->window.end_ns;
        const size_t length = strlen(text);
        snprintf(text + length, sizeof(text) - length, "%s%s %s%s%s %" PRIu64, length ? ", " : "",
                 step->task.name, step->cause, step->place.function ? "/" : "",
                 step->place.function ? step->place.function->name : "",
                 window_ns(step->window) / NS_PER_US);
    }
    assert_int_equal(at_ns, finding->window.end_ns);
    assert_string_equal(text, expected);
}

static void assert_our_path(struct plot *plot, const char *expected)
{
    plot_report(plot, 200000);
    const struct report_endpoint *endpoint = endpoint_of(plot, "127.0.0.1:80");
    assert_int_equal(endpoint->slowest.count, 1);
    assert_path(endpoint->slowest.items[0], expected);
}

static void a_handler_that_sleeps_is_no_idleness(void **state)
{
    struct plot *plot = cast(state);
    wait_in(plot, 100, 1000, 0, "epoll_wait", CONTEXT_SOFTIRQ, NULL);
    receive(plot, 1000, 1100, 0, OURS);
    wait_in(plot, 1200, 81200, 0, "nanosleep", CONTEXT_TIMER, "retry<handle");
    send_on(plot, 81500, 0, OURS);
    assert_our_path(plot, "server running 200, server timer/retry 80000, server running 300");
    assert_int_equal(plot->report->verdict.kind, VERDICT_REQUEST);
    assert_contains(plot_text(plot), "99% of their time was timer: server (7) slept in retry.");
    assert_contains(plot->text, "server (7), from 127.0.0.1:50001,");
    assert_contains(plot_folded(plot),
                    "waiting;server (7);timer;handle;retry;nanosleep_[k] 80000000");
}

/* Only every fourth quick request has a tick, and the server's ticks between them are no guide. */
static void slow_and_typical_requests_each_have_a_profile(void **state)
{
    struct plot *plot = cast(state);
    for (uint64_t i = 0; i < 100; i++) {
        const uint64_t at_us = 1000 + i * 20000;
        plot_tick(plot, at_us - 50, 0, "housekeep<main");
        receive(plot, at_us, at_us, 0, OURS);
        if (i % 4 == 0)
            plot_tick(plot, at_us + 100, 0, "look_up<handle");
        if (i % 50 == 9)
            plot_tick(plot, at_us + 100, 0, "rehash<handle");
        send_on(plot, at_us + (i % 50 == 9 ? 10000 : 200), 0, OURS);
    }
    plot_report(plot, 2000000);
    assert_contains(
        plot_json(plot),
        "\"slow\": {\"requests\": 2, \"parts\": [{\"cause\": \"running\", \"on_cpu\": true, "
        "\"function\": \"rehash\", \"time_ns\": 20000000, \"samples\": 2}]}");
    assert_contains(
        plot->text,
        "\"typical\": {\"requests\": 98, \"parts\": [{\"cause\": \"running\", \"on_cpu\": true, "
        "\"function\": \"look_up\", \"time_ns\": 19600000, \"samples\": 25}]}");
    assert_contains(plot->text,
                    "\"sum_ns\": 39600000, \"histogram\": [[200000, 98], [10000000, 2]]");
}

/* As before Linux 6.3: the read has no arrival and no sender. */
static void ask_over_unix(struct plot *plot, const char *syscall)
{
    struct event *socket = plot_event(plot, EVENT_SOCKET, 10, 0, SERVER);
    socket->text = "/run/backend";
    socket->socket.key = socket->socket.flow = UPSTREAM;
    socket->socket.flags = SOCKET_NEW | SOCKET_UNIX;
    plot_run(plot, 0, 1, BACKEND);
    receive(plot, 1000, 1000, 0, OURS);
    send_on(plot, 1100, 0, UPSTREAM);
    plot_enter(plot, 1200, 0, syscall);
    plot_sleep(plot, 1200, 0);
    plot_wake(plot, 81200, SERVER, 0, 1);
    plot_run(plot, 81200, 0, SERVER);
    if (strcmp(syscall, "read") != 0) {
        plot_return(plot, 81210, 0);
        plot_enter(plot, 81220, 0, "read");
    }
    receive(plot, 81300, 81300, 0, UPSTREAM)->transfer.waited_ns = 1;
    plot_return(plot, 81300, 0);
    send_on(plot, 81500, 0, OURS);
}

static void an_answer_without_a_sender_is_from_who_ended_the_read(void **state)
{
    ask_over_unix(cast(state), "read");
    assert_our_path(*state, "server running 100, backend running 80100, server running 300");
}

static void or_from_who_ended_the_poll_before_it(void **state)
{
    ask_over_unix(cast(state), "epoll_wait");
    assert_our_path(*state, "server running 100, backend running 80100, server running 300");
}

static void but_not_from_who_ended_another_wait(void **state)
{
    ask_over_unix(cast(state), "semop");
    plot_report(*state, 200000);
    vec_foreach(step, &endpoint_of(*state, "127.0.0.1:80")->slowest.items[0]->path)
        assert_int_equal(step->task.tid, SERVER);
}

#define NO_GOROUTINE "runtime.futex<runtime.stopm<runtime.schedule<runtime.mcall"

/* The server's thread is woken for other things while the request's goroutine is parked. */
static void a_parked_goroutine_waited_for_the_one_that_readied_it(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, WORKER);
    for (uint64_t at_us = 500; at_us < 81000; at_us += 1000)
        plot_tick(plot, at_us, 1, "main.rebuild<runtime.goexit");
    receive(plot, 1100, 1100, 0, OURS);
    wait_in(plot, 1200, 40000, 0, NULL, CONTEXT_SOFTIRQ, NO_GOROUTINE);
    receive(plot, 40000, 40010, 0, OTHERS);
    send_on(plot, 40100, 0, OTHERS);
    plot_sleep(plot, 40200, 0);
    plot_wake(plot, 81200, SERVER, 0, 1);
    plot_run(plot, 81200, 0, SERVER);
    send_on(plot, 81500, 0, OURS);
    assert_our_path(plot, "worker running/main.rebuild 80100, server running 300");
    assert_true(endpoint_of(plot, "127.0.0.1:80")->slowest.items[0]->is_inferred);
    assert_contains(plot_text(plot), "Not seen: goroutines parking");
}

static void a_goroutine_s_timer_may_wake_another_thread(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, WORKER);
    receive(plot, 1100, 1100, 0, OURS);
    plot_sleep(plot, 1200, 0);
    wait_in(plot, 80000, 81200, 1, "epoll_wait", CONTEXT_TIMER, NO_GOROUTINE);
    send_on(plot, 81500, 1, OURS);
    assert_our_path(plot, "server running 100, worker timer 80000, worker running 300");
    assert_contains(plot_text(plot), "had parked its goroutine until a timer ran out");
}

static void time_in_the_socket_is_blamed_on_the_work_ahead(void **state)
{
    struct plot *plot = cast(state);
    receive(plot, 1000, 1010, 0, OTHERS);
    wait_in(plot, 1100, 51100, 0, "nanosleep", CONTEXT_TIMER, "debug_sleep");
    send_on(plot, 51200, 0, OTHERS);
    receive(plot, 5000, 51300, 0, OURS);
    send_on(plot, 51400, 0, OURS);
    assert_our_path(plot, "server queued/debug_sleep 46100, server queued 100, server running 200");
    assert_string_equal(endpoint_of(plot, "127.0.0.1:80")->parts.items[0].root_cause, "timer");
}

static void a_batch_is_held_up_by_a_later_command_of_its_round(void **state)
{
    struct plot *plot = cast(state);
    receive(plot, 1000, 1000, 0, OURS);
    receive(plot, 1000, 1100, 0, OTHERS);
    plot_tick(plot, 21000, 0, "keys");
    send_on(plot, 41100, 0, OURS);
    send_on(plot, 41200, 0, OTHERS);
    assert_our_path(plot, "server running 100, server queued/keys 40000");
    assert_path(endpoint_of(plot, "127.0.0.1:81")->slowest.items[0],
                "server queued 100, server running/keys 40100");
}

/* Meanwhile the loop spends 30 ms on another request, and at last 5 ms more. */
static void ask_upstream(struct plot *plot)
{
    receive(plot, 1000, 1000, 0, OURS);
    send_on(plot, 1100, 0, UPSTREAM);
    wait_in(plot, 1200, 10000, 0, "epoll_wait", CONTEXT_SOFTIRQ, NULL);
    receive(plot, 10000, 10000, 0, OTHERS);
    send_on(plot, 40000, 0, OTHERS);
    receive(plot, 79000, 79000, 0, OTHERS);
    send_on(plot, 86000, 0, OTHERS);
    send_on(plot, 86200, 0, OURS);
}

static void a_loop_is_blamed_only_while_the_answer_lay_ready(void **state)
{
    struct plot *plot = cast(state);
    ask_upstream(plot);
    plot_run(plot, 0, 1, BACKEND);
    receive(plot, 1100, 1300, 1, BACKENDS_END);
    wait_in(plot, 1400, 80900, 1, NULL, CONTEXT_TIMER, "retry_backoff");
    send_on(plot, 81000, 1, BACKENDS_END);
    receive(plot, 81000, 86100, 0, UPSTREAM)->transfer.sender_tid = BACKEND;
    assert_our_path(plot, "server running 100, backend queued 200, backend running 100, "
                          "backend timer/retry_backoff 79500, backend running 100, "
                          "server queued 5000, server running 200");
    assert_int_equal(plot->report->endpoints.count, 2); /* the backend is no target */
}

static void another_machine_is_named_with_its_retransmits(void **state)
{
    struct plot *plot = cast(state);
    ask_upstream(plot);
    for (uint64_t i = 0; i < 2; i++)
        plot_event(plot, EVENT_RETRANSMIT, 30000 + i, 0, 0)->trouble.subject = UPSTREAM;
    plot_event(plot, EVENT_RETRANSMIT, 31000, 0, 0)->trouble.subject = 99;
    receive(plot, 81000, 86100, 0, UPSTREAM);
    assert_our_path(
        plot, "server running 100, server remote 79900, server queued 5000, server running 200");
    assert_contains(plot_text(plot), "server (7) waited for 10.0.0.2:5432, with 2 retransmits");
}

static void set_aside(struct plot *plot)
{
    receive(plot, 1000, 1000, 0, OURS);
    wait_in(plot, 1200, 10000, 0, "epoll_wait", CONTEXT_SOFTIRQ, NULL);
    receive(plot, 10000, 10000, 0, OTHERS);
    send_on(plot, 10100, 0, OTHERS);
}

static void a_loops_timer_is_followed_past_other_requests(void **state)
{
    struct plot *plot = cast(state);
    set_aside(plot);
    wait_in(plot, 10200, 61000, 0, "epoll_wait", CONTEXT_TIMER, NULL);
    send_on(plot, 61100, 0, OURS);
    assert_our_path(plot, "server running 200, server timer 59800, server running 100");
}

static void so_is_the_thread_that_it_handed_the_request_to(void **state)
{
    struct plot *plot = cast(state);
    set_aside(plot);
    plot_run(plot, 0, 1, WORKER);
    plot_tick(plot, 30000, 1, "hash_password");
    plot_enter(plot, 10200, 0, "epoll_wait");
    plot_sleep(plot, 10200, 0);
    plot_wake(plot, 61000, SERVER, 0, 1);
    plot_run(plot, 61000, 0, SERVER);
    plot_add(plot, ev_return(AT(61000), 0, SERVER, UINT32_MAX, 1));
    send_on(plot, 61100, 0, OURS);
    assert_our_path(plot,
                    "server running 200, worker running/hash_password 59800, server running 100");
}

#define IN_POOL "derive_key<node`worker<start_thread<__clone3"

/* The pool's thread is at a job from the start, and the loop polls until that thread wakes it. */
static void await_pool(struct plot *plot, uint64_t from_us, uint64_t until_us)
{
    plot_run(plot, 0, 1, WORKER);
    for (uint64_t at_us = 5000; at_us < until_us; at_us += 10000)
        plot_tick(plot, at_us, 1, IN_POOL);
    plot_enter(plot, from_us, 0, "epoll_wait");
    plot_sleep(plot, from_us, 0);
    plot_wake(plot, until_us, SERVER, 0, 1);
    plot_run(plot, until_us, 0, SERVER);
    plot_add(plot, ev_return(AT(until_us), 0, SERVER, UINT32_MAX, 1));
    send_on(plot, until_us + 100, 0, OURS);
}

static void a_pools_job_that_began_before_the_request_was_ahead_of_it(void **state)
{
    struct plot *plot = cast(state);
    receive(plot, 1000, 1000, 0, OURS);
    await_pool(plot, 1200, 61000);
    assert_our_path(plot, "server running 200, worker queued/derive_key 59800, server running 100");
    assert_contains(plot_text(plot), "libuv's thread pool");
    assert_contains(plot->text, "UV_THREADPOOL_SIZE");
}

static void the_job_after_that_is_the_requests_own(void **state)
{
    struct plot *plot = cast(state);
    set_aside(plot);
    await_pool(plot, 10200, 61000);
    plot_enter(plot, 8990, 1, "write");
    plot_return(plot, 9000, 1);
    assert_our_path(plot, "server running 200, worker queued/derive_key 7800, "
                          "worker running/derive_key 52000, server running 100");
}

/* As with a blocking pop, which another client's push ends. */
static void what_a_loop_waited_for_may_be_unknown(void **state)
{
    struct plot *plot = cast(state);
    set_aside(plot);
    wait_in(plot, 10200, 61000, 0, "epoll_wait", CONTEXT_SOFTIRQ, NULL);
    receive(plot, 61000, 61010, 0, OTHERS);
    send_on(plot, 61100, 0, OURS);
    assert_our_path(plot, "server running 200, server unknown 59800, server queued 100");
    assert_contains(plot_text(plot), "what it waited for cannot be seen");
}

static void a_job_waits_for_the_workers_earlier_one(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, WORKER);
    receive(plot, 500, 500, 0, OTHERS);
    receive(plot, 1000, 1000, 0, OURS);
    wait_in(plot, 600, 20600, 1, "nanosleep", CONTEXT_TIMER, "report");
    send_on(plot, 20600, 1, OTHERS);
    wait_in(plot, 20700, 40700, 1, "nanosleep", CONTEXT_TIMER, "report");
    send_on(plot, 40800, 1, OURS);
    assert_our_path(plot, "worker queued/report 19600, worker running 100, "
                          "worker timer/report 20000, worker running 100");
}

static void a_stall_keeps_its_cause_and_culprit(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 500, 0, HOG);
    plot_tick(plot, 20000, 0, "compress");
    plot_run(plot, 31000, 0, SERVER);
    receive(plot, 1000, 31000, 0, OURS);
    send_on(plot, 31100, 0, OURS);
    assert_our_path(plot, "server cpu_contention 30000, server running 100");
    const struct report_step *step = plot->report->verdict.finding->path.items;
    assert_int_equal(step->culprits.items[0].task.tid, HOG);
    assert_contains(plot_text(plot), "which ran hog (10) in compress.");
    assert_lacks(plot->text, "Also,");
}

static void a_thread_that_is_preempted_in_a_collection_prolongs_it(void **state)
{
    struct plot *plot = cast(state);
    receive(plot, 1000, 1000, 0, OURS);
    plot_run(plot, 1100, 0, HOG);
    plot_run(plot, 31100, 0, SERVER);
    plot_sample(plot, SAMPLE_WAIT, 1100, 31100, 0, "v8::internal::Heap::MarkCompact<load", NULL);
    send_on(plot, 31200, 0, OURS);
    assert_our_path(plot,
                    "server running 100, server runtime_pause/load 30000, server running 100");
    assert_contains(plot_text(plot), "prolonged");
    assert_lacks(plot->text, "the lock");
}

static void a_locks_holder_may_be_waiting_for_its_client(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, WORKER);
    receive(plot, 1000, 1000, 0, OURS);
    plot_enter(plot, 1100, 0, "flock");
    plot_sleep(plot, 1100, 0);
    wait_in(plot, 200, 50000, 1, "epoll_wait", CONTEXT_SOFTIRQ, NULL);
    receive(plot, 50000, 50010, 1, OTHERS);
    plot_wake(plot, 50100, SERVER, 0, 1);
    plot_run(plot, 50100, 0, SERVER);
    plot_return(plot, 50100, 0);
    send_on(plot, 50200, 0, OURS);
    assert_our_path(plot, "server running 100, worker lock_wait 48900, worker lock_wait 100, "
                          "server running 100");
    assert_contains(plot_text(plot),
                    "lock_wait: worker (8) held the lock and waited for its client");
}

static void an_interrupted_wait_for_a_lock_keeps_its_holder(void **state)
{
    struct plot *plot = cast(state);
    plot_run(plot, 0, 1, WORKER);
    receive(plot, 1000, 1000, 0, OURS);
    wait_in(plot, 1100, 30000, 0, NULL, CONTEXT_TIMER, "ProcSleep");
    plot_sleep(plot, 30100, 0);
    plot_wake(plot, 50000, SERVER, 0, 1);
    plot_run(plot, 50000, 0, SERVER);
    plot_sample(plot, SAMPLE_WAIT, 30100, 50000, 0, "ProcSleep", NULL);
    send_on(plot, 50100, 0, OURS);
    assert_our_path(plot, "server running 100, worker lock_wait 28900, server running 100, "
                          "worker lock_wait 19900, server running 100");
}

/* Each request sleeps for 500 us in `fetch`, and every `slow_one_in`th for 4 ms more in `retry`. */
static void serve_many(struct plot *plot, uint64_t count, uint64_t slow_one_in)
{
    wait_in(plot, 100, 5000, 0, "epoll_wait", CONTEXT_SOFTIRQ, NULL);
    for (uint64_t i = 1; i <= count; i++) {
        uint64_t at_us = i * 5000;
        receive(plot, at_us, at_us, 0, OURS);
        wait_in(plot, at_us, at_us + 500, 0, "nanosleep", CONTEXT_TIMER, "fetch");
        if (i % slow_one_in == 0)
            wait_in(plot, at_us + 510, at_us + 4510, 0, "nanosleep", CONTEXT_TIMER, "retry");
        at_us += i % slow_one_in ? 600 : 4600;
        send_on(plot, at_us, 0, OURS);
        wait_in(plot, at_us, i * 5000 + 5000, 0, "epoll_wait", CONTEXT_SOFTIRQ, NULL);
    }
    plot_report(plot, (count + 1) * 5000);
}

static void assert_excess_is_the_retries(const struct plot *plot, uint64_t slow_count)
{
    const struct report_endpoint *endpoint = endpoint_of(plot, "127.0.0.1:80");
    uint64_t sum_ns = 0;
    vec_foreach(part, &endpoint->parts)
        sum_ns += part->share_ns;
    assert_int_equal(endpoint->slow_count, slow_count);
    assert_int_equal(endpoint->excess_ns, slow_count * US(4000));
    assert_int_equal(sum_ns, endpoint->excess_ns);
    assert_string_equal(endpoint->parts.items[0].function, "retry");
    assert_in_range(endpoint->parts.items[0].share_ns, sum_ns - sum_ns / 1000, sum_ns);
}

static void the_excess_is_what_the_typical_request_lacks(void **state)
{
    struct plot *plot = cast(state);
    serve_many(plot, 100, 25);
    assert_excess_is_the_retries(plot, 4);
    assert_contains(plot_text(plot),
                    "Requests to 127.0.0.1:80 take 600 us, but 4 of 100 took up to 4.60 ms.\n"
                    "100% of the excess was timer: server (7) slept in retry.\n");
    assert_contains(plot->text, "3 like it");
}

static void a_sample_stands_for_very_many_slow_requests(void **state)
{
    struct plot *plot = cast(state);
    serve_many(plot, 12000, 3);
    assert_excess_is_the_retries(plot, 4000);
    /* Four standard deviations of a sample of a thousand. */
    assert_in_range(group_count_alike(endpoint_of(plot, "127.0.0.1:80")->groups.items), 3500, 4500);
}

static void quick_requests_are_counted_and_are_no_finding(void **state)
{
    struct plot *plot = cast(state);
    plot->options.min_stall_ns = 5 * NS_PER_MS;
    serve_many(plot, 100, 25);
    assert_int_equal(endpoint_of(plot, "127.0.0.1:80")->durations.count, 100);
    assert_int_equal(plot->report->endpoints.items[0].slow_count, 0);
    assert_int_equal(plot->report->verdict.kind, VERDICT_NONE);
    assert_contains(plot_text(plot), "take 600 us, and none of 100 took over 4.60 ms.");
}

/* Gives the CPU to a new child of make, which is on CPU 0. */
static void spawn(struct plot *plot, uint64_t at_us, uint32_t pid, const char *name, uint16_t cpu)
{
    plot_add(plot, ev_fork(AT(at_us), pid, pid, SERVER))->text = name;
    plot_add(plot, ev_wakeup(AT(at_us), pid, cpu));
    plot_run(plot, at_us, cpu, pid);
}

/* The child on that CPU exits, and make, which slept from `slept_us` on, wakes. */
static void reap(struct plot *plot, uint64_t slept_us, uint64_t at_us, uint16_t cpu)
{
    plot_sleep(plot, slept_us, 0);
    plot_wake(plot, at_us, SERVER, 0, cpu);
    plot_switch(plot, at_us, cpu, THREAD_DEAD, 0);
    plot_run(plot, at_us, 0, SERVER);
}

static void a_builds_path_stays_with_the_step_that_ended_last(void **state)
{
    struct plot *plot = *state;
    plot_add(plot, ev_target(0, SERVER, SERVER, "make"))->task.flags |= TASK_LAUNCHED;
    plot_run(plot, 0, 0, SERVER);
    spawn(plot, 1000, 20, "big", 1);
    spawn(plot, 2000, 21, "small", 2);
    reap(plot, 3000, 30000, 2);
    reap(plot, 31000, 80000, 1);
    spawn(plot, 81000, 22, "link", 1);
    reap(plot, 82000, 99000, 1);
    const struct report *report = plot_report(plot, 100000);
    assert_path(report->command, "make running 1000, big running 79000, make running 1000, "
                                 "link running 18000, make running 1000");
    assert_int_equal(report->verdict.kind, VERDICT_COMMAND);
    assert_contains(plot_text(plot), "make (7) took 100 ms, and its critical path goes through 3 "
                                     "processes.\n79% of that: big (20) ran.\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(a_handler_that_sleeps_is_no_idleness),
        plot_test(slow_and_typical_requests_each_have_a_profile),
        plot_test(an_answer_without_a_sender_is_from_who_ended_the_read),
        plot_test(or_from_who_ended_the_poll_before_it),
        plot_test(but_not_from_who_ended_another_wait),
        plot_test(a_parked_goroutine_waited_for_the_one_that_readied_it),
        plot_test(a_goroutine_s_timer_may_wake_another_thread),
        plot_test(time_in_the_socket_is_blamed_on_the_work_ahead),
        plot_test(a_batch_is_held_up_by_a_later_command_of_its_round),
        plot_test(a_loop_is_blamed_only_while_the_answer_lay_ready),
        plot_test(another_machine_is_named_with_its_retransmits),
        plot_test(a_loops_timer_is_followed_past_other_requests),
        plot_test(so_is_the_thread_that_it_handed_the_request_to),
        plot_test(a_pools_job_that_began_before_the_request_was_ahead_of_it),
        plot_test(the_job_after_that_is_the_requests_own),
        plot_test(what_a_loop_waited_for_may_be_unknown),
        plot_test(a_job_waits_for_the_workers_earlier_one),
        plot_test(a_stall_keeps_its_cause_and_culprit),
        plot_test(a_thread_that_is_preempted_in_a_collection_prolongs_it),
        plot_test(a_locks_holder_may_be_waiting_for_its_client),
        plot_test(an_interrupted_wait_for_a_lock_keeps_its_holder),
        plot_test(the_excess_is_what_the_typical_request_lacks),
        plot_test(a_sample_stands_for_very_many_slow_requests),
        plot_test(quick_requests_are_counted_and_are_no_finding),
        plot_test(a_builds_path_stays_with_the_step_that_ended_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

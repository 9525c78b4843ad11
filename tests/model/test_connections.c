/* How reads and writes become requests. Times are in microseconds. */
#include "bpf/abi/sockets.h"
#include "model/windows.h"
#include "tests/support/events.h"
#include "tests/support/unit.h"

#include <sys/syscall.h>

#define SERVER 7
#define CLIENT 8
#define END_US 9000000
#define AT(us) (NS_PER_S + (uint64_t)(us)*NS_PER_US)
#define SERVED(...)                                                               \
    MODEL(AT(0), AT(END_US), ev_found(0, 0, SERVER, SERVER, THREAD_RUNNING),      \
          ev_task(0, CLIENT, CLIENT, "client"), described(0, 1, SOCKET_ACCEPTED), \
          described(0, 2, SOCKET_ACCEPTED), __VA_ARGS__)
#define ASLEEP(from_us, until_us)                                                              \
    ev_switch(AT(from_us), 0, SERVER, THREAD_SLEEPING, 0), ev_wakeup(AT(until_us), SERVER, 0), \
        ev_switch(AT(until_us), 0, 0, THREAD_RUNNABLE, SERVER)
/* A start and an end for each request. Frees the model. */
#define ASSERT_REQUESTS(model, ...)                         \
    assert_requests(model, (const uint64_t[]){__VA_ARGS__}, \
                    sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t) / 2)

static struct event described(uint64_t at_us, uint32_t key, uint8_t flags)
{
    return (struct event){AT(at_us), SERVER, .kind = EVENT_SOCKET, .text = "10.0.0.1:80 10.0.0.2",
                          .socket = {key, 100 + key, 80, 5000, flags}};
}

static struct event got(uint64_t at_us, uint32_t key, uint32_t size_bytes, uint64_t waited_us)
{
    return (struct event){AT(at_us), SERVER, .kind = EVENT_TRANSFER,
                          .transfer = {key, size_bytes, .waited_ns = waited_us * NS_PER_US}};
}

static struct event sent(uint64_t at_us, uint32_t key, uint32_t size_bytes)
{
    return (struct event){AT(at_us), SERVER, .kind = EVENT_TRANSFER,
                          .transfer = {key, size_bytes, .flags = TRANSFER_SENT}};
}

static struct event overtaken(uint64_t at_us)
{
    struct event event = sent(at_us, 1, 100);
    event.transfer.flags |= TRANSFER_OVERTAKEN;
    return event;
}

static struct event trouble(uint64_t at_us, enum event_kind kind, uint32_t subject)
{
    return (struct event){AT(at_us), .kind = (uint8_t)kind, .trouble = {subject, 5}};
}

static void assert_requests(struct model *model, const uint64_t *times_us, size_t count)
{
    const struct thread *server = thread_of(model, SERVER, AT(0));
    assert_int_equal(server->requests.count, count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(server->requests.items[i].window.start_ns, AT(times_us[2 * i]));
        assert_int_equal(server->requests.items[i].window.end_ns, AT(times_us[2 * i + 1]));
    }
    model_free(model);
}

static void assert_unpaired(const struct model *model, enum unpaired_reason reason, bool is_whole)
{
    assert_true(model->unpaired.count > 0);
    assert_int_equal(vec_last(&model->unpaired)->reason, reason);
    assert_int_equal(vec_last(&model->unpaired)->connection != 0, is_whole);
}

static void a_request_runs_from_its_arrival_to_its_last_write(void **state)
{
    (void)state;
    struct model *model =
        SERVED(sent(5, 2, 80), got(100, 1, 5, 30), got(101, 1, 200, 0), got(110, 2, 50, 10),
               sent(120, 2, 50), sent(200, 1, 100), sent(210, 1, 900), got(500, 1, 50, 1));
    const struct request *request = vec_last(&thread_of(model, SERVER, AT(0))->requests);
    assert_string_equal(request->endpoint, "10.0.0.1:80");
    assert_string_equal(request->client_host, "10.0.0.2");
    ASSERT_REQUESTS(model, 100, 120, 70, 210);
}

static void a_message_without_a_reply_starts_no_request_but_an_upload_does(void **state)
{
    (void)state;
    ASSERT_REQUESTS(SERVED(got(10, 1, 60, 1), got(90010, 1, 60, 10), sent(90050, 1, 60)), 90000,
                    90050);
    ASSERT_REQUESTS(SERVED(got(10, 1, 9000, 1), got(90010, 1, 60, 10), sent(90050, 1, 60)), 9,
                    90050);
}

static void a_reused_key_is_another_connection(void **state)
{
    (void)state;
    ASSERT_REQUESTS(SERVED(got(10, 1, 60, 1), described(15, 1, SOCKET_ACCEPTED), sent(20, 1, 60),
                           described(900, 1, SOCKET_ACCEPTED | SOCKET_NEW), sent(900, 1, 60)),
                    9, 20);
}

static void goodbyes_are_no_part_of_a_request(void **state)
{
    (void)state;
    ASSERT_REQUESTS(SERVED(got(10, 1, 90, 1), sent(20, 1, 90), sent(9000, 1, 24)), 9, 20);
    ASSERT_REQUESTS(SERVED(got(10, 1, 90, 1), sent(20, 1, 90), got(9000, 1, 5, 1),
                           got(9001, 1, 19, 0), sent(9010, 1, 24)),
                    9, 20);
    ASSERT_REQUESTS(SERVED(got(10, 1, 90, 1), sent(20, 1, 90), ASLEEP(30, 2000000),
                           sent(2000010, 1, 130), sent(2000020, 1, 24)),
                    9, 20);
}

static void a_small_late_end_counts_if_the_server_stayed_or_the_connection_goes_on(void **state)
{
    (void)state;
    ASSERT_REQUESTS(SERVED(got(10, 1, 90, 1), sent(20, 1, 90), sent(2000000, 1, 2)), 9, 2000000);
    ASSERT_REQUESTS(SERVED(got(10, 1, 90, 1), sent(20, 1, 90),
                           ev_enter(AT(25), 0, SERVER, SYS_clock_nanosleep, 0), ASLEEP(30, 8000),
                           ev_return(AT(8005), 0, SERVER, SYS_clock_nanosleep, 0),
                           sent(8010, 1, 2)),
                    9, 8010);
    ASSERT_REQUESTS(SERVED(got(10, 1, 90, 1), sent(20, 1, 90), ASLEEP(30, 8000), sent(8010, 1, 5),
                           got(9000, 1, 90, 1)),
                    9, 8010);
}

static void a_reply_that_is_slowly_computed_is_no_stream(void **state)
{
    (void)state;
    ASSERT_REQUESTS(SERVED(got(10, 1, 90, 1), sent(2000, 1, 8192), sent(4000, 1, 8192),
                           sent(6000, 1, 8192), sent(8000, 1, 8192), sent(10000, 1, 900)),
                    9, 10000);
}

static void a_stream_is_left_out_and_the_next_request_stands(void **state)
{
    (void)state;
    struct model *model =
        SERVED(got(10, 1, 90, 1), sent(20, 1, 90), ASLEEP(30, 2000), sent(2000, 1, 90),
               ASLEEP(2010, 4000), sent(4000, 1, 90), ASLEEP(4010, 6000), sent(6000, 1, 90),
               ASLEEP(6010, 8000), sent(8000, 1, 90), got(9000, 1, 90, 1), sent(9010, 1, 90));
    assert_unpaired(model, UNPAIRED_STREAM, false);
    ASSERT_REQUESTS(model, 8999, 9010);
}

static void a_message_that_another_client_published_is_a_stream(void **state)
{
    (void)state;
    struct model *model = SERVED(got(10, 1, 30, 1), sent(20, 1, 30), ASLEEP(30, 50000),
                                 got(50010, 2, 150, 10), sent(50020, 2, 4), sent(50030, 1, 150));
    assert_unpaired(model, UNPAIRED_STREAM, false);
    ASSERT_REQUESTS(model, 50000, 50020);
}

static void a_late_write_may_answer_an_earlier_request(void **state)
{
    (void)state;
    struct model *model = SERVED(got(10, 1, 60, 1), got(30000, 1, 60, 1), sent(30050, 1, 200),
                                 ASLEEP(30060, 80000), sent(80010, 1, 200));
    assert_unpaired(model, UNPAIRED_OVERLAP, false);
    assert_requests(model, NULL, 0);
}

static void pipelining_and_io_uring_give_the_connection_up(void **state)
{
    (void)state;
    struct model *model = SERVED(got(10, 1, 60, 1), overtaken(20), got(30, 1, 60, 0), overtaken(40),
                                 got(50, 1, 60, 0), overtaken(60));
    assert_unpaired(model, UNPAIRED_OVERLAP, true);
    model_free(model);
    model = SERVED(described(5, 3, SOCKET_ACCEPTED | SOCKET_IO_URING), got(10, 3, 60, 1),
                   sent(20, 3, 60));
    assert_unpaired(model, UNPAIRED_IO_URING, true);
    assert_requests(model, NULL, 0);
}

static void no_request_spans_lost_events(void **state)
{
    (void)state;
    ASSERT_REQUESTS(SERVED(got(10, 1, 60, 1), got(12, 2, 9000, 1),
                           ev_lost(AT(20), 0, 500 * NS_PER_US, 9), sent(600, 1, 60),
                           got(700, 2, 60, 1), sent(710, 2, 60), got(800, 1, 60, 1),
                           sent(810, 1, 60)),
                    699, 710, 799, 810);
}

static void nor_skipped_transfers_but_skipped_syscalls_do_no_harm(void **state)
{
    (void)state;
    struct event lost = ev_lost(AT(20), CPU_UNKNOWN, 500 * NS_PER_US, 9);
    lost.lost.what = LOST_TRANSFERS;
    ASSERT_REQUESTS(
        SERVED(got(10, 1, 60, 1), lost, sent(600, 1, 60), got(800, 1, 60, 1), sent(810, 1, 60)),
        799, 810);
    lost.lost.what = LOST_SYSCALLS;
    ASSERT_REQUESTS(
        SERVED(got(10, 1, 60, 1), lost, sent(600, 1, 60), got(800, 1, 60, 1), sent(810, 1, 60)), 9,
        600, 799, 810);
}

static void a_reply_ends_when_it_is_sent_though_the_client_takes_the_cpu(void **state)
{
    (void)state;
    ASSERT_REQUESTS(SERVED(got(10, 1, 60, 1), ev_enter(AT(20), 0, SERVER, SYS_write, 3),
                           ev_waking(AT(25), 0, CLIENT, SERVER), ev_wakeup(AT(26), CLIENT, 0),
                           ev_switch(AT(30), 0, SERVER, THREAD_RUNNABLE, CLIENT),
                           ev_switch(AT(5000), 0, CLIENT, THREAD_SLEEPING, SERVER),
                           sent(5002, 1, 60)),
                    9, 30);
    ASSERT_REQUESTS(SERVED(got(10, 1, 60, 1), ev_enter(AT(20), 0, SERVER, SYS_write, 3),
                           ev_switch(AT(30), 0, SERVER, THREAD_RUNNABLE, CLIENT),
                           ev_switch(AT(5000), 0, CLIENT, THREAD_SLEEPING, SERVER),
                           sent(5002, 1, 60)),
                    9, 5002);
}

static void troubles_go_to_the_request_that_had_them(void **state)
{
    (void)state;
    struct model *model =
        SERVED(trouble(8, EVENT_ACCEPT_QUEUE_FULL, 80), got(10, 1, 60, 1), sent(20, 1, 60),
               trouble(200000, EVENT_RETRANSMIT, 101), trouble(200001, EVENT_RETRANSMIT, 999),
               got(300000, 1, 60, 1), sent(300010, 1, 60));
    const struct request *requests = thread_of(model, SERVER, AT(0))->requests.items;
    assert_int_equal(requests[0].retransmits, 1);
    assert_int_equal(requests[0].full_queue_length, 5);
    assert_int_equal(requests[1].retransmits + requests[1].full_queue_length, 0);
    model_free(model);
}

struct owned_requests {
    uint64_t models;
    uint64_t count;
    uint64_t total_ns;
};

static void count_owned(void *context, const struct model *model)
{
    struct owned_requests *owned = context;
    owned->models++;
    vec_foreach(request, &thread_of(model, SERVER, AT(0))->requests)
        if (model_owns(model, request->window.end_ns)) {
            owned->count++;
            owned->total_ns += window_ns(request->window);
        }
}

/* One connection is busy, and the other's only request lasts through all the cuts. */
static void each_request_is_owned_by_one_window(void **state)
{
    (void)state;
    for (uint64_t window_bytes = 3000; window_bytes < 3400; window_bytes += 40) {
        struct owned_requests owned = {0};
        struct model_windows windows = {{window_bytes, 500, 1000}, count_owned, .context = &owned};
        struct model_builder *builder = model_builder_new(AT(0));
        model_builder_use_windows(builder, &windows);
        const struct event first[] = {ev_found(0, 0, SERVER, SERVER, THREAD_RUNNING),
                                      described(0, 1, SOCKET_ACCEPTED),
                                      described(0, 2, SOCKET_ACCEPTED), got(11, 2, 60, 1)};
        for (size_t i = 0; i < ARRAY_SIZE(first); i++)
            model_builder_add(builder, &first[i]);
        for (uint64_t at_us = 100; at_us <= 50000; at_us += 100) {
            const struct event events[] = {got(at_us, 1, 60, 5), sent(at_us + 10, 1, 60),
                                           sent(at_us + 15, 1, 60), sent(at_us + 20, 2, 60)};
            for (size_t i = 0; i < ARRAY_SIZE(events) - (at_us < 50000); i++)
                model_builder_add(builder, &events[i]);
        }
        struct model *last = model_builder_finish(builder, AT(END_US));
        count_owned(&owned, last);
        model_free(last);
        assert_true(owned.models > 10);
        assert_int_equal(owned.count, 501);
        assert_int_equal(owned.total_ns, (500 * 20 + 50010) * NS_PER_US);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_runs_from_its_arrival_to_its_last_write),
        cmocka_unit_test(a_message_without_a_reply_starts_no_request_but_an_upload_does),
        cmocka_unit_test(a_reused_key_is_another_connection),
        cmocka_unit_test(goodbyes_are_no_part_of_a_request),
        cmocka_unit_test(a_small_late_end_counts_if_the_server_stayed_or_the_connection_goes_on),
        cmocka_unit_test(a_reply_that_is_slowly_computed_is_no_stream),
        cmocka_unit_test(a_stream_is_left_out_and_the_next_request_stands),
        cmocka_unit_test(a_message_that_another_client_published_is_a_stream),
        cmocka_unit_test(a_late_write_may_answer_an_earlier_request),
        cmocka_unit_test(pipelining_and_io_uring_give_the_connection_up),
        cmocka_unit_test(no_request_spans_lost_events),
        cmocka_unit_test(nor_skipped_transfers_but_skipped_syscalls_do_no_harm),
        cmocka_unit_test(a_reply_ends_when_it_is_sent_though_the_client_takes_the_cpu),
        cmocka_unit_test(troubles_go_to_the_request_that_had_them),
        cmocka_unit_test(each_request_is_owned_by_one_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

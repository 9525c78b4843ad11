#include "tests/support/events.h"
#include "tests/support/unit.h"

static struct event ended(uint64_t time_ns, uint64_t age_ns, uint8_t source, const char *name)
{
    return (struct event){.time_ns = time_ns,
                          .tid = 7,
                          .kind = EVENT_REQUEST,
                          .text = name,
                          .request = {.source = source, .age_ns = age_ns}};
}

static void a_request_is_its_threads_own_from_its_start(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_target(0, 7, 7, "a"), ended(500, 300, REQUEST_USDT, "shop:a,b"));
    const struct thread *thread = thread_of(model, 7, 100);
    assert_int_equal(thread->requests.count, 1);
    const struct request *request = thread->requests.items;
    assert_int_equal(request->window.start_ns, 200);
    assert_int_equal(request->window.end_ns, 500);
    assert_int_equal(request->read_ns, 200);
    assert_int_equal(request->connection, 0);
    assert_int_equal(request->source, REQUEST_USDT);
    assert_ptr_equal(&model->threads.items[request->reader], thread);
    assert_string_equal(request->endpoint, "shop:a,b");
    model_free(model);
}

static void one_that_is_cut_off_or_malformed_is_left_out(void **state)
{
    (void)state;
    struct model *model =
        MODEL(100, 900, ev_target(0, 7, 7, "a"), ended(50, 10, REQUEST_FUNCTION, "f"),
              ended(200, 101, REQUEST_FUNCTION, "f"), ended(300, UINT64_MAX, REQUEST_FUNCTION, "f"),
              ended(400, 10, REQUEST_FUNCTION, NULL), ended(500, 10, REQUEST_SOCKET, "f"),
              ended(600, 10, 200, "f"));
    assert_int_equal(thread_of(model, 7, 100)->requests.count, 0);
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_its_threads_own_from_its_start),
        cmocka_unit_test(one_that_is_cut_off_or_malformed_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

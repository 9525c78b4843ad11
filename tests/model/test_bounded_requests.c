#include "model/windows.h"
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

struct owned_requests {
    uint64_t model_count;
    uint64_t count;
    uint64_t total_ns;
};

static void add_owned(void *context, const struct model *model)
{
    struct owned_requests *owned = context;
    owned->model_count++;
    vec_foreach(request, &thread_of(model, 7, 100)->requests) {
        if (!model_owns(model, request->window.end_ns))
            continue;
        owned->count++;
        owned->total_ns += window_ns(request->window);
    }
}

static void each_is_whole_in_exactly_one_window(void **state)
{
    (void)state;
    struct owned_requests owned = {0};
    struct model_windows windows = {{4 * KIB, KIB, KIB}, add_owned, .context = &owned};
    struct model_builder *builder = model_builder_new(100);
    model_builder_use_windows(builder, &windows);
    const struct event target = ev_target(0, 7, 7, "a");
    model_builder_add(builder, &target);
    for (uint64_t i = 1; i <= 1000; i++) {
        const struct event event = ended(100 + 100 * i, 90, REQUEST_FUNCTION, "f");
        model_builder_add(builder, &event);
    }
    struct model *last = model_builder_finish(builder, 200000);
    add_owned(&owned, last);
    model_free(last);
    assert_true(owned.model_count > 5);
    assert_int_equal(owned.count, 1000);
    assert_int_equal(owned.total_ns, 90000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_its_threads_own_from_its_start),
        cmocka_unit_test(one_that_is_cut_off_or_malformed_is_left_out),
        cmocka_unit_test(each_is_whole_in_exactly_one_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "spans/merger.h"
#include "tests/support/events.h"
#include "tests/support/span_log.h"
#include "tests/support/unit.h"

#include <string.h>

enum {
    TID = 7,
    OTHER = 8,
    SYS_READ = 0,
    SYS_WRITE = 1
};

static const struct function F = {.name = "f"};
static const struct function G = {.name = "g"};

struct fixture {
    struct model *model;
    struct span_log *log;
    struct span_merger *merger;
};

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->log = span_log_new();
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    span_log_free(f->log);
    model_free(f->model);
    free(f);
    return 0;
}

#define SCENE(...)                                                                        \
    MODEL(1, 1000, ev_target(0, TID, TID, "t"), ev_switch(1, 0, 0, THREAD_RUNNABLE, TID), \
          __VA_ARGS__)
#define SYSCALL(number, start_ns, end_ns) \
    ev_enter(start_ns, 0, TID, number, 0), ev_return(end_ns, 0, TID, number, 0)

static struct fixture *begin(void **state, struct model *model)
{
    struct fixture *f = *state;
    f->model = model;
    f->merger = span_merger_new(&(struct span_inputs){.model = model},
                                model_find_thread(model, TID, 0), &f->log->sink);
    return f;
}

/* Without a function, ends the innermost call. */
static void add_call(struct fixture *f, uint64_t time_ns, const struct function *function)
{
    const struct span_edge edge = {
        .time_ns = time_ns, .function = function, .kind = function ? EDGE_BEGIN : EDGE_END};
    const struct call_sink calls = span_merger_call_sink(f->merger);
    calls.add_calls(calls.context, &edge, 1);
}

static const char *finish(struct fixture *f)
{
    span_merger_finish(f->merger);
    return span_log_timed_text(f->log, model_find_thread(f->model, TID, 0));
}

static void only_targets_get_spans(void **state)
{
    struct fixture *f = *state;
    struct call_counts counts;
    f->model = SCENE(ev_return(50, 0, TID, SYS_READ, 0), ev_task(60, OTHER, OTHER, "o"),
                     ev_enter(70, 1, OTHER, SYS_READ, 0), SYSCALL(SYS_WRITE, 100, 100),
                     ev_enter(200, 0, TID, SYS_READ, 0));
    spans_generate(&(struct span_inputs){.model = f->model}, &f->log->sink, &counts);
    assert_string_equal(span_log_timed_text(f->log, model_find_thread(f->model, TID, 0)),
                        "~read@1-50 write@100-100 read@200-1000");
    assert_int_equal(f->log->spans.count, 3);
}

static void a_call_that_touches_a_syscall_holds_it(void **state)
{
    struct fixture *f =
        begin(state, SCENE(SYSCALL(SYS_READ, 100, 200), SYSCALL(SYS_WRITE, 200, 300)));
    add_call(f, 100, &F);
    add_call(f, 200, NULL);
    add_call(f, 200, &G);
    add_call(f, 300, NULL);
    assert_string_equal(finish(f), "f@100-200{read@100-200} g@200-300{write@200-300}");
}

static void calls_give_way_to_a_syscall_that_they_cross(void **state)
{
    struct fixture *f = begin(state, SCENE(SYSCALL(SYS_READ, 100, 200)));
    add_call(f, 50, &F);
    add_call(f, 120, NULL);
    add_call(f, 150, &G);
    add_call(f, 250, NULL);
    assert_string_equal(finish(f), "f@50-200{read@100-200{g@150-200}} ~g@200-250");
}

static void a_loss_is_drawn_around_the_spans_that_survived_it(void **state)
{
    struct event lost = ev_lost(150, 0, 200, 3);
    lost.lost.what = LOST_SAMPLES;
    struct event elsewhere = lost;
    elsewhere.time_ns = 500;
    elsewhere.cpu = 1;
    struct fixture *f = begin(state, SCENE(ev_enter(100, 0, TID, SYS_READ, 0), lost,
                                           ev_return(200, 0, TID, SYS_READ, 0), elsewhere));
    assert_string_equal(finish(f), "read@100-200{<lost samples>@150-200} <lost samples>@200-350");
}

static void lost_kernel_events_are_a_gap_until_the_state_is_known(void **state)
{
    struct fixture *f =
        begin(state, SCENE(ev_lost(100, 0, 50, 3), ev_switch(400, 0, TID, THREAD_SLEEPING, 0)));
    assert_string_equal(finish(f), "<lost kernel events>@100-400");
}

static void depth_is_capped_with_one_mark_and_room_for_a_syscall(void **state)
{
    struct fixture *f = begin(state, SCENE(SYSCALL(SYS_READ, 100, 200)));
    for (int i = 0; i < 1000; i++)
        add_call(f, 50, &F);
    for (int i = 0; i < 999; i++)
        add_call(f, 300, NULL);
    add_call(f, 400, &G);
    add_call(f, 500, NULL);
    add_call(f, 600, NULL);
    const char *text = finish(f);
    assert_non_null(strstr(text, "f@50-300{!deeper calls not shown@50-50 read@100-200}}"));
    assert_int_equal(f->log->spans.count, SPAN_DEPTH_LIMIT - 2 + 3);
    assert_ptr_equal(vec_last(&f->log->spans)->begin.function, &G);
    assert_int_equal(vec_last(&f->log->spans)->depth, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_targets_get_spans),
        TEST(a_call_that_touches_a_syscall_holds_it),
        TEST(calls_give_way_to_a_syscall_that_they_cross),
        TEST(a_loss_is_drawn_around_the_spans_that_survived_it),
        TEST(lost_kernel_events_are_a_gap_until_the_state_is_known),
        TEST(depth_is_capped_with_one_mark_and_room_for_a_syscall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

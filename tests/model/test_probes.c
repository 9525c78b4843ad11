#include "tests/support/events.h"
#include "tests/support/unit.h"

#include <inttypes.h>
#include <stdio.h>

static const struct function f = {.name = "f"}, g = {.name = "g"};

static struct event step(uint64_t time_ns, enum probe_step kind, const struct function *function,
                         uint64_t sp)
{
    return (struct event){.time_ns = time_ns,
                          .tid = 7,
                          .kind = EVENT_PROBE,
                          .probe = {.step = (uint8_t)kind, .sp = sp, .function = function}};
}

/* Spans read "f 200-300": "<" is an open start, ">" unfinished, "!" landed. Frees the model. */
static void assert_spans(struct model *model, const char *expected)
{
    char text[256] = "";
    int length = 0;
    vec_foreach(span, &thread_of(model, 7, 100)->probes)
        length += snprintf(text + length, sizeof(text) - (size_t)length,
                           "%s%s %s%" PRIu64 "-%" PRIu64 "%s%s", length ? ", " : "",
                           span->function->name, span->flags & PROBE_OPEN_START ? "<" : "",
                           span->start_ns, span->end_ns, span->flags & PROBE_UNFINISHED ? ">" : "",
                           span->flags & PROBE_LANDED ? "!" : "");
    assert_string_equal(text, expected);
    model_free(model);
}

#define RUN(...) MODEL(100, 900, ev_target(0, 7, 7, "a"), __VA_ARGS__)

static void an_exit_ends_its_own_call_and_those_that_were_left(void **state)
{
    (void)state;
    assert_spans(RUN(step(200, PROBE_ENTER, &f, 80), step(210, PROBE_ENTER, &f, 64),
                     step(220, PROBE_ENTER, &f, 48), step(300, PROBE_LEAVE, &f, 64)),
                 "f 200-900>, f 210-300, f 220-300>");
}

static void a_call_at_the_same_depth_ends_one_that_was_left(void **state)
{
    (void)state;
    assert_spans(RUN(step(200, PROBE_ENTER, &f, 80), step(300, PROBE_ENTER, &f, 80),
                     step(400, PROBE_LEAVE, &f, 80)),
                 "f 200-300>, f 300-400");
}

static void unwinding_spares_the_catcher(void **state)
{
    (void)state;
    assert_spans(RUN(step(200, PROBE_ENTER, &f, 80), step(210, PROBE_ENTER, &g, 64),
                     step(250, PROBE_UNWOUND, &g, 64), step(300, PROBE_LEAVE, &f, 80)),
                 "f 200-300, g 210-250>!");
}

static void a_restart_on_a_moved_stack_is_no_call(void **state)
{
    (void)state;
    assert_spans(RUN(step(200, PROBE_ENTER, &f, 80), step(210, PROBE_ENTER, &g, 64),
                     step(220, PROBE_RESTART, &g, 1064), step(221, PROBE_ENTER, &g, 1064),
                     step(250, PROBE_LEAVE, &g, 1064), step(300, PROBE_LEAVE, &f, 1080)),
                 "f 200-300, g 210-250");
}

static void only_an_exit_above_all_others_predates_the_recording(void **state)
{
    (void)state;
    assert_spans(RUN(step(200, PROBE_ENTER, &g, 64), step(210, PROBE_LEAVE, &g, 64),
                     step(250, PROBE_LEAVE, &f, 48), step(300, PROBE_LEAVE, &f, 80)),
                 "f <100-300, g 200-210");
}

static void a_call_from_before_the_window_is_kept_if_it_reaches_into_it(void **state)
{
    (void)state;
    assert_spans(RUN(step(10, PROBE_LEAVE, &g, 96), step(20, PROBE_ENTER, &f, 80),
                     step(30, PROBE_ENTER, &g, 64), step(40, PROBE_LEAVE, &g, 64),
                     step(50, PROBE_ENTER, &g, 64), step(300, PROBE_LEAVE, &g, 64)),
                 "f <100-900>, g <100-300");
}

static void nothing_is_paired_across_a_loss_or_an_exec(void **state)
{
    (void)state;
    struct event lost = ev_lost(250, CPU_UNKNOWN, 20, 2);
    lost.lost.what = LOST_PROBES;
    struct model *model = RUN(step(200, PROBE_ENTER, &f, 80), lost, step(300, PROBE_LEAVE, &f, 80),
                              step(400, PROBE_ENTER, &g, 80), ev_exec(500, 0, 7, 7, "b"));
    assert_int_equal(model->counts.lost_probe_hits, 2);
    assert_spans(model, "f 200-250>, g 400-500>");
}

static struct event in_goroutine(uint64_t goroutine, uint32_t tid, struct event event)
{
    event.tid = tid;
    event.probe.goroutine = goroutine;
    return event;
}

static void assert_loose_call(const struct model *model, uint32_t tid, size_t index,
                              struct window window, uint8_t flags)
{
    const struct thread *thread = thread_of(model, tid, 100);
    assert_true(index < thread->loose_calls.count);
    assert_memory_equal(&thread->loose_calls.items[index].window, &window, sizeof(window));
    assert_int_equal(thread->loose_calls.items[index].flags, flags);
}

static void goroutines_keep_their_calls_across_threads(void **state)
{
    (void)state;
    struct model *model =
        RUN(ev_target(0, 7, 8, "b"), in_goroutine(1, 7, step(200, PROBE_ENTER, &f, 80)),
            in_goroutine(1, 7, step(205, PROBE_RESTART, &f, 80)),
            in_goroutine(2, 7, step(210, PROBE_ENTER, &f, 80)),
            in_goroutine(1, 8, step(220, PROBE_ENTER, &f, 80)),
            in_goroutine(1, 8, step(300, PROBE_LEAVE, &f, 80)),
            in_goroutine(2, 7, step(400, PROBE_LEAVE, &f, 80)),
            in_goroutine(3, 7, step(500, PROBE_LEAVE, &f, 80)),
            in_goroutine(1, 8, step(600, PROBE_ENTER, &f, 80)));
    assert_loose_call(model, 8, 0, (struct window){200, 300}, 0);
    assert_loose_call(model, 7, 0, (struct window){210, 400}, 0);
    assert_loose_call(model, 7, 1, (struct window){500, 500}, PROBE_OPEN_START);
    assert_loose_call(model, 8, 1, (struct window){600, 900}, PROBE_UNFINISHED);
    assert_spans(model, "");
}

static void an_exit_that_cannot_be_paired_is_counted(void **state)
{
    (void)state;
    struct model *model = RUN(step(200, PROBE_ENTER, &g, 64), step(210, PROBE_LEAVE, &g, 64),
                              step(250, PROBE_LEAVE, &f, 48), step(300, PROBE_LONE_EXIT, &f, 80));
    assert_loose_call(model, 7, 0, (struct window){250, 250}, PROBE_OPEN_START);
    assert_loose_call(model, 7, 1, (struct window){300, 300}, PROBE_OPEN_START);
    assert_spans(model, "g 200-210");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exit_ends_its_own_call_and_those_that_were_left),
        cmocka_unit_test(a_call_at_the_same_depth_ends_one_that_was_left),
        cmocka_unit_test(unwinding_spares_the_catcher),
        cmocka_unit_test(a_restart_on_a_moved_stack_is_no_call),
        cmocka_unit_test(only_an_exit_above_all_others_predates_the_recording),
        cmocka_unit_test(a_call_from_before_the_window_is_kept_if_it_reaches_into_it),
        cmocka_unit_test(nothing_is_paired_across_a_loss_or_an_exec),
        cmocka_unit_test(goroutines_keep_their_calls_across_threads),
        cmocka_unit_test(an_exit_that_cannot_be_paired_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A request's path from generated PT, for the code below, which is never run. A tick is 1 ns. */
#include "analysis/analysis.h"
#include "bpf/abi/sockets.h"
#include "tests/support/pt_scene.h"

#include <sys/syscall.h>

/* clang-format off */
__asm__(".pushsection .text\n"
        FUNCTION("serve", "call parse; call back_off; call render; serve_2: jmp serve")
        FUNCTION("parse", "call scan; ret")
        FUNCTION("scan", "jne scan; ret")
        FUNCTION("back_off", "call nap; ret")
        FUNCTION("nap", "syscall; nap_2: ret")
        FUNCTION("render", "jne render; ret")
        ".popsection");
/* clang-format on */
extern const char serve[], serve_2[], nap_2[];

#define US(us) ((us)*NS_PER_US)
#define SOCKET_KEY 1

static struct event ev_accepted(uint64_t time_ns)
{
    return (struct event){.kind = EVENT_SOCKET,
                          .time_ns = time_ns,
                          .tid = A,
                          .text = "/run/server",
                          .socket = {SOCKET_KEY, 1, .flags = SOCKET_ACCEPTED | SOCKET_UNIX}};
}

static struct event ev_transfer(uint64_t time_ns, uint8_t flags)
{
    return (struct event){.kind = EVENT_TRANSFER,
                          .time_ns = time_ns,
                          .tid = A,
                          .transfer = {SOCKET_KEY, 100, .flags = flags}};
}

/* It scans for 10 ms, sleeps for 20 and renders for 5. No stack is sampled. */
static struct report *report_on_a_request(struct pt_scene *f, bool has_pt)
{
    SCENE(f, US(40000), ev_accepted(US(50)), ev_transfer(US(100), 0),
          ev_enter(US(10110), 0, A, SYS_nanosleep, 0),
          ev_switch(US(10120), 0, A, THREAD_SLEEPING, 0),
          ev_waking_from(US(30120), 0, A, 0, CONTEXT_TIMER, 0), ev_wakeup(US(30120), A, 0),
          ev_switch(US(30130), 0, 0, THREAD_RUNNABLE, A),
          ev_return(US(30140), 0, A, SYS_nanosleep, 0), ev_transfer(US(35200), TRANSFER_SENT));
    struct buffer *pt = &f->rings[0];
    script_psb(pt, US(10), NULL);
    script_enable(pt, US(100), serve);
    script_tsc(pt, US(101));
    script_tnt(pt, "T");
    script_tsc(pt, US(10090));
    script_tnt(pt, "NTT");
    script_disable(pt, US(10100));
    script_enable(pt, US(30150), nap_2);
    script_tnt(pt, "TT");
    script_tsc(pt, US(30151));
    script_tnt(pt, "T");
    script_tsc(pt, US(35150));
    script_tnt(pt, "NT");
    script_interrupt(pt, US(35190), serve_2);
    if (has_pt)
        pt_scene_add_piece(f, 0, 0, pt->count, PT_PIECE_FRESH);

    const struct span_inputs inputs = {
        .model = f->model, .modules = f->modules, .functions = f->functions, .pt = &f->pt};
    struct analysis *analysis =
        analysis_new(f->model, &(struct report_options){.min_stall_ns = NS_PER_MS, .top = 10});
    analysis_follow_calls(analysis, &inputs, NULL);
    struct report *report = analysis_report(analysis);
    analysis_free(analysis);
    assert_int_equal(report->counts.decode_errors, 0);
    assert_int_equal(report->endpoints.count, 1);
    assert_int_equal(report->endpoints.items->slowest.count, 1);
    return report;
}

/* `frames` ends with NULL. */
static void assert_step(const struct report *report, uint64_t at_ns, const char *cause,
                        const char *const *frames)
{
    const struct report_step *step = report->endpoints.items->slowest.items[0]->path.items;
    while (step->window.end_ns <= at_ns)
        step++;
    assert_string_equal(step->cause, cause);
    assert_false(step->place.is_inferred);
    const struct stack *frame = step->place.stack;
    for (; *frames; frames++, frame = frame->caller) {
        assert_non_null(frame);
        assert_string_equal(frame->function->name, *frames);
    }
    assert_null(frame);
}

static void each_step_has_the_exact_calls(void **state)
{
    struct report *report = report_on_a_request(*state, true);
    assert_step(report, US(5000), "running", (const char *[]){"scan", "parse", "serve", NULL});
    assert_step(report, US(20000), "timer", (const char *[]){"nap", "back_off", "serve", NULL});
    assert_step(report, US(33000), "running", (const char *[]){"render", "serve", NULL});
    assert_string_equal(report->endpoints.items->parts.items[0].function, "nap");
    report_free(report);
}

static void the_profile_has_the_exact_calls(void **state)
{
    struct report *report = report_on_a_request(*state, true);
    const struct profile *profile = &report->profile;
    assert_string_equal(profile->functions.items[0].function->name, "scan");
    assert_string_equal(profile->functions.items[1].function->name, "render");
    assert_in_range(profile->functions.items[1].self_ns, US(4990), US(5010));
    assert_int_equal(profile_totals(profile).cpu_ns, report->threads.items->times.running_ns);
    assert_string_equal(profile->places.items[0].function->name, "nap");
    assert_string_equal(report->endpoints.items->slow_paths.places.items[1].function->name, "scan");
    report_free(report);
}

static void without_pt_the_same_steps_have_none(void **state)
{
    struct report *report = report_on_a_request(*state, false);
    assert_step(report, US(5000), "running", (const char *[]){NULL});
    assert_step(report, US(20000), "timer", (const char *[]){NULL});
    report_free(report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(each_step_has_the_exact_calls),
        SCENE_TEST(the_profile_has_the_exact_calls),
        SCENE_TEST(without_pt_the_same_steps_have_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Windows of any size, on events that contradict each other. */
#include "cli/conversion.h"
#include "tests/support/memory_capture.h"
#include "tests/support/random_events.h"
#include "tests/support/random_story.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <unistd.h>

#define SEEDS 60
#define STEPS 1500

struct noisy_capture {
    struct memory_capture capture;
    uint64_t seed;
};

static void add_with_nonsense(void *context, const struct event *event)
{
    struct noisy_capture *noisy = context;
    capture_add_event(noisy->capture.writer, event);
    if (random_next(&noisy->seed) % 8 == 0) {
        const struct event nonsense = random_event(&noisy->seed, event->time_ns);
        capture_add_event(noisy->capture.writer, &nonsense);
    }
}

static uint64_t life_ns(struct state_times times)
{
    return times.running_ns + times.runnable_ns + times.blocked_ns + times.unknown_ns;
}

static void assert_same_totals(const struct report *a, const struct report *b)
{
    assert_int_equal(a->counts.kernel_events, b->counts.kernel_events);
    assert_int_equal(a->counts.samples, b->counts.samples);
    assert_int_equal(a->triggers.count, b->triggers.count);
    assert_int_equal(a->threads.count, b->threads.count);
    for (size_t i = 0; i < a->threads.count; i++) {
        const struct report_thread *own = &a->threads.items[i], *other = &b->threads.items[i];
        assert_int_equal(own->syscalls, other->syscalls);
        assert_int_equal(life_ns(own->times), life_ns(other->times));
        assert_true(other->times.unknown_ns <= life_ns(other->times));
    }
}

static void nothing_is_counted_twice_or_lost_however_little_is_kept(void **state)
{
    (void)state;
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct noisy_capture noisy = {memory_capture_begin(), seed << 32};
        capture_add_start(noisy.capture.writer, STORY_START_NS);
        capture_add_end(noisy.capture.writer,
                        random_story(seed, STEPS, &(struct event_sink){add_with_nonsense, &noisy}));
        struct error error;
        assert_int_equal(capture_flush(noisy.capture.writer, &error), 0);

        struct conversion_options options = {.input_name = "capture",
                                             .report = {.min_stall_ns = 100 * NS_PER_US, .top = 3},
                                             .timeline = {.jobs = 1,
                                                          .limit_rows = seed % 3 ? 0 : 300,
                                                          .min_call_ns = seed % 2 * 999},
                                             .timeline_fd = nowhere,
                                             .timeline_name = "nowhere"};
        struct conversion whole, cut;
        assert_int_equal(conversion_run(&whole, noisy.capture.fd, &options, &error), 0);
        options.sizes = (struct window_sizes){1000 + seed * 300, seed % 4 * 500, seed % 5 * 5000};
        assert_int_equal(conversion_run(&cut, noisy.capture.fd, &options, &error), 0);
        assert_true(cut.recording->model->owned_from_ns);
        assert_same_totals(whole.report, cut.report);
        conversion_fini(&whole);
        conversion_fini(&cut);
        capture_writer_free(noisy.capture.writer);
        close(noisy.capture.fd);
    }
    close(nowhere);
}

/* Now and then, puts the thread's process into one of three services, and retitles it. */
static void add_with_identity(void *context, const struct event *event)
{
    static const char *const names[] = {"a b c", "a b d", "a e"};
    struct noisy_capture *noisy = context;
    capture_add_event(noisy->capture.writer, event);
    if (random_next(&noisy->seed) % 8)
        return;
    struct event added = {.time_ns = event->time_ns,
                          .tid = event->tid,
                          .kind = EVENT_SERVICE,
                          .text = names[event->tid % 3],
                          .service = {1 + event->tid % 3, SERVICE_NAME}};
    capture_add_event(noisy->capture.writer, &added);
    added.kind = EVENT_TITLE;
    added.text = names[random_next(&noisy->seed) % 2];
    added.title.kind = TITLE_SAMPLED;
    capture_add_event(noisy->capture.writer, &added);
}

static void titles_and_services_are_those_of_one_model(void **state)
{
    (void)state;
    size_t titled = 0;
    for (uint64_t seed = 0; seed < SEEDS / 6; seed++) {
        struct noisy_capture noisy = {memory_capture_begin(), seed << 32};
        capture_add_start(noisy.capture.writer, STORY_START_NS);
        capture_add_end(noisy.capture.writer,
                        random_story(seed, STEPS, &(struct event_sink){add_with_identity, &noisy}));
        struct error error;
        assert_int_equal(capture_flush(noisy.capture.writer, &error), 0);
        struct conversion_options options = {.input_name = "capture",
                                             .report = {.min_stall_ns = 100 * NS_PER_US, .top = 3},
                                             .timeline_fd = -1};
        struct conversion whole, cut;
        assert_int_equal(conversion_run(&whole, noisy.capture.fd, &options, &error), 0);
        options.sizes = (struct window_sizes){3000, 500, seed * 2000};
        assert_int_equal(conversion_run(&cut, noisy.capture.fd, &options, &error), 0);
        assert_true(cut.recording->model->owned_from_ns);

        assert_same_totals(whole.report, cut.report);
        for (size_t i = 0; i < cut.report->threads.count; i++) {
            const struct report_task a = whole.report->threads.items[i].task,
                                     b = cut.report->threads.items[i].task;
            assert_string_equal(a.title ? a.title : "", b.title ? b.title : "");
            assert_string_equal(service_name(a.service), service_name(b.service));
            titled += b.title && b.service;
        }
        uint64_t stalled_ns = 0;
        vec_foreach(service, &cut.report->services)
            stalled_ns += service->stalled_ns;
        assert_int_equal(stalled_ns, cut.report->counts.stalled_ns);
        assert_int_equal(cut.report->services.count, whole.report->services.count);
        conversion_fini(&whole);
        conversion_fini(&cut);
        capture_writer_free(noisy.capture.writer);
        close(noisy.capture.fd);
    }
    assert_true(titled > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_counted_twice_or_lost_however_little_is_kept),
        cmocka_unit_test(titles_and_services_are_those_of_one_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Seeded random recordings, losses included, from the capture's bytes to spans and blame. */
#include "input/recording.h"
#include "tests/support/memory_capture.h"
#include "tests/support/properties.h"
#include "tests/support/random_events.h"
#include "tests/support/random_story.h"
#include "tests/support/unit.h"

#include <unistd.h>

#define SEEDS 200
#define STEPS 500

struct tally {
    uint64_t stalls;
    uint64_t gaps;
    uint64_t probes;
    uint64_t unknown_ns;
};

struct teller {
    struct memory_capture capture;
    uint64_t seed;
    bool adds_nonsense;
};

static void add_event(void *context, const struct event *event)
{
    struct teller *teller = context;
    capture_add_event(teller->capture.writer, event);
    if (teller->adds_nonsense && random_next(&teller->seed) % 4 == 0) {
        const struct event nonsense = random_event(&teller->seed, event->time_ns);
        capture_add_event(teller->capture.writer, &nonsense);
    }
}

static struct recording *random_recording(uint64_t seed, bool adds_nonsense)
{
    struct teller teller = {memory_capture_begin(), seed << 32, adds_nonsense};
    capture_add_start(teller.capture.writer, STORY_START_NS);
    capture_add_end(teller.capture.writer,
                    random_story(seed, STEPS, &(struct event_sink){add_event, &teller}));
    struct error error;
    assert_int_equal(capture_flush(teller.capture.writer, &error), 0);
    struct recording *recording = NULL;
    assert_int_equal(recording_open(teller.capture.fd, "capture", &(struct recording_options){0},
                                    &recording, &error),
                     0);
    capture_writer_free(teller.capture.writer);
    close(teller.capture.fd);
    return recording;
}

static void check_all_seeds(bool adds_nonsense)
{
    struct tally seen = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct recording *recording = random_recording(seed, adds_nonsense);
        const struct model *model = recording->model;
        struct report *report = report_of(model, (struct report_options){1, .top = 10});
        assert_spans_nest(&(struct span_inputs){model, .functions = recording->functions});
        assert_states_cover_lives(model, report);
        assert_stalls_add_up(model, &report->options);
        seen.stalls += report->counts.stalls;
        seen.gaps += model->gaps.count;
        vec_foreach(thread, &model->threads)
            seen.probes += thread->probes.count;
        vec_foreach(totals, &report->threads)
            seen.unknown_ns += totals->times.unknown_ns;
        report_free(report);
        recording_free(recording);
    }
    assert_true(seen.stalls > SEEDS && seen.gaps > SEEDS && seen.probes > SEEDS && seen.unknown_ns);
}

static void the_properties_hold_for_what_a_kernel_could_record(void **state)
{
    (void)state;
    check_all_seeds(false);
}

static void and_with_impossible_events_in_between(void **state)
{
    (void)state;
    check_all_seeds(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_properties_hold_for_what_a_kernel_could_record),
        cmocka_unit_test(and_with_impossible_events_in_between),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

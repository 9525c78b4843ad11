#include "tests/fuzz/harness.h"

#include "cli/pipeline.h"
#include "output/html/report.h"
#include "output/json/report.h"
#include "output/profile/folded.h"
#include "output/profile/pprof.h"
#include "output/text/report.h"
#include "perf/export/export.h"
#include "tests/support/properties.h"
#include "tests/support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

enum variant_bit {
    WITH_LIBIPT = 1 << 0,
    WITH_NATIVE_RECORDS = 1 << 1,
    WITH_CUT = 1 << 2,
    WITHOUT_TIMELINE = 1 << 3,
};

static FILE *nowhere;

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer declares it so. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    hash_secret = 1; /* so that a run can be repeated */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    /* An input's build-ids must not be sent anywhere, or match what this user has cached. */
    unsetenv("DEBUGINFOD_URLS");
    unsetenv("HOME");
    nowhere = fopen("/dev/null", "we");
    return 0;
}

int harness_file(const void *bytes, size_t size_bytes)
{
    const int fd = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(pwrite(fd, bytes, size_bytes, 0), size_bytes);
    return fd;
}

/* A notifier makes the messages be formatted, which reads what they name. */
static void drop_message(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static const struct notifier notifier = {.show = drop_message};

static const struct report_options report_options = {.min_stall_ns = 1, .top = 3};

static struct report *analyse(const struct span_inputs *inputs, size_t variant)
{
    struct timeline_options options = {.jobs = 1};
    if (variant & WITH_NATIVE_RECORDS)
        options.sched_records = SCHED_RECORDS_NATIVE;
    if (variant & WITH_CUT) {
        options.from_ns = (inputs->model->end_ns - inputs->model->start_ns) / 4;
        options.to_ns = 3 * options.from_ns;
        options.min_call_ns = 10;
    }
    if (variant & WITHOUT_TIMELINE)
        return pipeline_run(inputs, &report_options, NULL);
    struct timeline *timeline = timeline_start(fileno(nowhere), inputs, &options);
    struct report *report = pipeline_run(inputs, &report_options, timeline);
    struct error error;
    timeline_finish(timeline, "nowhere", &error);
    return report;
}

static void write_results(const struct recording *recording, size_t variant)
{
    const struct span_inputs inputs = {
        .model = recording->model,
        .modules = recording->modules,
        .functions = recording->functions,
        .pt = &recording->pt,
        .branches = &recording->branches,
        .notifier = &notifier,
        .pt_options = {variant & WITH_LIBIPT ? PT_DECODER_LIBIPT : PT_DECODER_AUTO, .jobs = 1},
    };
    struct report *report = analyse(&inputs, variant);
    assert_states_cover_lives(recording->model, report);
    assert_stalls_add_up(recording->model, &report_options);
    assert_spans_nest(&inputs);
    recording_name_missing(recording, &notifier);

    struct error error;
    assert_int_equal(report_json_write(nowhere, "nowhere", report, &error), 0);
    assert_int_equal(report_html_write(nowhere, "nowhere", report, &error), 0);
    assert_int_equal(folded_write(nowhere, "nowhere", report, &error), 0);
    assert_int_equal(pprof_write(nowhere, "nowhere", report, &error), 0);
    assert_int_equal(report_text_write(nowhere, "nowhere", report, variant & 1, &error), 0);
    report_free(report);
    const int exported = harness_file("", 0);
    export_perf_data(&(struct export_job){recording, "input", "export", exported}, &error);
    close(exported);
}

/* The recording, or NULL if it is refused. */
static struct recording *open_input(int fd)
{
    static const struct recording_options options = {
        .without_lines = true, .symfs = "/dev/null", .notifier = &notifier};
    struct recording *recording = NULL;
    struct error error;
    recording_open(fd, "input", &options, &recording, &error);
    return recording;
}

void harness_open(const uint8_t *bytes, size_t size_bytes)
{
    const int fd = harness_file(bytes, size_bytes);
    recording_free(open_input(fd));
    close(fd);
}

void harness_convert(const uint8_t *bytes, size_t size_bytes, size_t variant)
{
    const int fd = harness_file(bytes, size_bytes);
    struct recording *recording = open_input(fd);
    if (recording)
        write_results(recording, variant);
    recording_free(recording);
    close(fd);
}

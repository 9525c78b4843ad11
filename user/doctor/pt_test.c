#include "doctor/pt_test.h"

#include "base/descriptors.h"
#include "base/output_file.h"
#include "base/safe_open.h"
#include "base/text.h"
#include "doctor/judge.h"
#include "doctor/known_calls.h"
#include "doctor/scrub.h"
#include "doctor/trial.h"
#include "record/flight_recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define SUBJECT "PT self-test"
#define CAPTURE_SUFFIX ".htrace"
#define ANSWER_SUFFIX ".answer"
#define PART_COLUMNS 11

/* The names of the parts with each verdict, as text. */
struct pt_tally {
    struct buffer parts[VERDICT_WRONG + 1];
};

struct part_run {
    const struct pt_part *part;
    struct pt_workload *workload;
    struct trial trial;
    struct stop_request done;
    char trigger[32];
    enum verdict if_failed;
};

static void tally_add(struct pt_tally *tally, const char *part, enum verdict verdict)
{
    struct buffer *list = &tally->parts[verdict];
    buffer_printf(list, "%s%s", list->count ? ", " : "", text_name(part, PART_COLUMNS).text);
}

/* Frees it, and sums it up unless `sink` is NULL. */
static void tally_finish(struct pt_tally *tally, const struct finding_sink *sink)
{
    static const char *const words[] = {[VERDICT_OK] = "right",
                                        [VERDICT_NO] = "limited or not proven, see above",
                                        [VERDICT_WRONG] = "wrong"};
    struct buffer text = {0};
    enum verdict worst = VERDICT_OK;
    for (size_t verdict = ARRAY_SIZE(tally->parts); verdict--;) {
        struct buffer *list = &tally->parts[verdict];
        if (list->count) {
            worst = text.count ? worst : (enum verdict)verdict;
            buffer_printf(&text, "%s%s: %s", text.count ? "; " : "", words[verdict], list->items);
        }
        vec_fini(list);
    }
    if (text.count && sink)
        finding_say(sink, SUBJECT, worst, "%s", text.items);
    vec_fini(&text);
}

static struct short_text subject_of(const char *part)
{
    struct short_text subject;
    snprintf(subject.text, sizeof(subject.text), "PT %.28s", text_name(part, PART_COLUMNS).text);
    return subject;
}

static int open_capture(const struct buffer *capture, const char *name, struct recording **out,
                        struct error *error)
{
    const int fd = memory_file_new(error);
    if (fd < 0)
        return fd;
    int result = write_all(fd, capture->items, capture->count);
    result = result ? write_error(error, -result, name)
                    : memory_file_open_recording(fd, name, out, error);
    close_if_open(fd);
    return result;
}

/* The bundle has the part's answer. */
static int judge_part(const struct pt_test *test, const char *part, struct pt_tally *tally,
                      struct error *error)
{
    const struct shown_name shown = text_name(part, PART_COLUMNS);
    char *answer_name = xasprintf("the bundle's %s" ANSWER_SUFFIX, shown.text);
    char *capture_name = xasprintf("the bundle's %s" CAPTURE_SUFFIX, shown.text);
    const struct buffer *capture = bundle_find(test->bundle, part, CAPTURE_SUFFIX);
    struct answer answer;
    struct recording *recording = NULL;
    int result =
        answer_parse(&answer, bundle_find(test->bundle, part, ANSWER_SUFFIX), answer_name, error);
    if (!result)
        result = capture ? open_capture(capture, capture_name, &recording, error)
                         : error_set(error, ENOENT, "%s is missing; get it again", capture_name);
    if (!result)
        tally_add(tally, part,
                  judge_recording(recording, &answer, test->decoder, subject_of(part).text,
                                  test->public_sink));
    recording_free(recording);
    answer_fini(&answer);
    free(capture_name);
    free(answer_name);
    return result;
}

/* Either trigger wakes the thread that freezes PT, and neither changes the workload's code. */
static int choose_options(struct part_run *run, bool kernel, struct error *error)
{
    struct record_options *options = &run->trial.options;
    options->kernel = kernel && run->part->wants_kernel;
    options->calls = CALLS_PT;
    options->duration_ns = WORKLOAD_PATIENCE_NS;
    options->pt.snapshot_bytes = run->part->ring_bytes;
    options->pt.timer_resolution = run->part->ring_bytes ? "noretcomp=1" : NULL;
    if (!run->part->has_trigger) {
        run->done.fd = workload_done_fd(run->workload);
        options->stop = &run->done;
        return 0;
    }
    options->window_ns = WORKLOAD_PATIENCE_NS;
    snprintf(run->trigger, sizeof(run->trigger), "addr:%" PRIxPTR,
             (uintptr_t)KNOWN_SYMBOLS[KNOWN_TRIGGER].start);
    return trigger_specs_add(
        &options->triggers,
        options->kernel ? "syscall:" WORKLOAD_TRIGGER_SYSCALL ":1ns" : run->trigger, error);
}

static int attach(struct part_run *run, bool kernel, struct error *error)
{
    int result = workload_start(run->part, &run->workload, error);
    if (result || (result = choose_options(run, kernel, error)))
        return result;
    uint32_t tids[WORKLOAD_THREAD_LIMIT];
    workload_tids(run->workload, tids);
    run->trial.target.scope = TARGET_PROCESSES;
    result = target_attach(&run->trial.target, &(struct id_list){.items = tids, .count = 1}, NULL,
                           error);
    return result ? result : trial_start(&run->trial, error);
}

static int await_workload(struct part_run *run, uint64_t timeout_ns, struct error *error)
{
    const int result = workload_wait(run->workload, timeout_ns, error);
    if (result)
        run->if_failed = VERDICT_NO;
    return result;
}

/* The workload goes on between the freeze and the copy, and none of that may be in the rings. */
static int record_flight(struct part_run *run, struct error *error)
{
    struct flight *flight = flight_new(run->trial.recorder);
    struct flight_result fired;
    workload_open_gate(run->workload);
    int result = flight_wait(flight, true, &fired, error);
    workload_open_gate(run->workload);
    if (!result && !(result = await_workload(run, WORKLOAD_PATIENCE_NS, error)))
        result = flight_save(flight, run->trial.fd, "the self-test's capture", error);
    flight_free(flight);
    return result;
}

static int record_to_the_end(struct part_run *run, struct error *error)
{
    workload_open_gate(run->workload);
    const int result = recorder_run(run->trial.recorder, error);
    return result ? result : await_workload(run, 0, error);
}

static int add_to_bundle(const struct part_run *run, struct bundle *bundle, struct error *error)
{
    const int fd = memory_file_new(error);
    if (fd < 0)
        return fd;
    uint32_t tids[WORKLOAD_THREAD_LIMIT];
    workload_tids(run->workload, tids);
    struct buffer capture = {0};
    uint64_t foreign_addresses = 0;
    memory_file_read(run->trial.fd, &capture);
    const int result = scrub_capture(&capture, tids, fd, &foreign_addresses, error);
    if (!result) {
        memory_file_read(fd, bundle_add(bundle, run->part->name, CAPTURE_SUFFIX));
        struct buffer *answer = bundle_add(bundle, run->part->name, ANSWER_SUFFIX);
        if (foreign_addresses)
            buffer_printf(answer, "foreign %" PRIu64 "\n", foreign_addresses);
        workload_write_answer(run->workload, run->trial.options.kernel, answer);
    }
    vec_fini(&capture);
    close_if_open(fd);
    return result;
}

static int record_part(struct part_run *run, bool kernel, struct bundle *bundle,
                       struct error *error)
{
    int result = trial_init(&run->trial, error);
    if (!result && !(result = attach(run, kernel, error))) {
        run->if_failed = VERDICT_WRONG;
        result = run->part->has_trigger ? record_flight(run, error) : record_to_the_end(run, error);
    }
    trial_stop(&run->trial);
    if (!result)
        result = add_to_bundle(run, bundle, error);
    trial_fini(&run->trial);
    workload_free(run->workload);
    return result;
}

void pt_test_run(const struct pt_test *test, bool kernel)
{
    descriptors_raise_limit();
    struct pt_tally tally = {0};
    for (const struct pt_part *part = PT_PART_TABLE; part < PT_PART_TABLE + PT_PARTS; part++) {
        struct part_run run = {.part = part, .if_failed = VERDICT_NO};
        struct error error;
        const int result =
            part->hop_period && !part->ring_bytes && !workload_can_migrate()
                ? error_set(&error, ENODEV, "there is one CPU to use; allow a second")
                : record_part(&run, kernel, test->bundle, &error);
        if (!result && judge_part(test, part->name, &tally, &error) == 0)
            continue;
        /* If the plainest part cannot even start, the others would only say the same. */
        if (part == PT_PART_TABLE && run.if_failed == VERDICT_NO) {
            finding_say(test->sink, SUBJECT, VERDICT_NO, "%s", error.message);
            break;
        }
        tally_add(&tally, part->name,
                  finding_say(test->sink, subject_of(part->name).text, run.if_failed, "%s",
                              error.message));
    }
    tally_finish(&tally, test->public_sink);
}

int pt_test_replay(const struct pt_test *test, const char *name, struct error *error)
{
    struct pt_tally tally = {0};
    bool has_part = false;
    int result = 0;
    vec_foreach(file, &test->bundle->files) {
        const char *suffix = strrchr(file->name, '.');
        if (result || !suffix || strcmp(suffix, ANSWER_SUFFIX) != 0)
            continue;
        char *part = xasprintf("%.*s", (int)(suffix - file->name), file->name);
        result = judge_part(test, part, &tally, error);
        free(part);
        has_part = true;
    }
    tally_finish(&tally, result ? NULL : test->public_sink);
    if (!has_part)
        return error_set(error, ENOENT,
                         "%s holds no recording of PT; make it with `doctor --bundle` on a machine "
                         "where that can run",
                         name);
    return result;
}

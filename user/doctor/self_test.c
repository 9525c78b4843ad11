#include "doctor/self_test.h"

#include "arch/x86_64/syscall.h"
#include "doctor/known_calls.h"
#include "input/recording.h"
#include "record/recorder.h"
#include "spans/spans.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CAPTURE_NAME "of the self-test"

struct steps {
    struct known_step *items;
    size_t count;
    size_t capacity;
};

struct reader {
    struct steps seen;
    VEC(bool) open; /* whether each open span is a step */
    uint32_t depth;
};

static const char *step_name(const struct span_edge *edge)
{
    char scratch[SYSCALL_NAME_BYTES];
    if (edge->category == SPAN_SYSCALL &&
        strcmp(syscall_name(edge->syscall->abi, edge->syscall->number, scratch), "getppid") == 0)
        return "getppid";
    if (edge->category != SPAN_CALL)
        return NULL;
    const char *name = edge->function->name;
    const bool is_known = strncmp(name, KNOWN_CALLS_PREFIX, strlen(KNOWN_CALLS_PREFIX)) == 0;
    return is_known && strcmp(name, "known_start") != 0 ? name : NULL;
}

static void read_edges(void *context, thread_id thread, const struct span_edge *edges, size_t count)
{
    (void)thread;
    struct reader *reader = context;
    for (const struct span_edge *edge = edges; edge < edges + count; edge++) {
        if (edge->kind == EDGE_END && reader->open.count)
            reader->depth -= reader->open.items[--reader->open.count];
        if (edge->kind != EDGE_BEGIN)
            continue;
        const char *name = step_name(edge);
        *vec_add(&reader->open) = name != NULL;
        if (name)
            *vec_add(&reader->seen) =
                (struct known_step){name, reader->depth++, edge->category == SPAN_SYSCALL};
    }
}

static struct steps expected_steps(const struct self_test *test)
{
    struct steps steps = {0};
    if (test->pt)
        *vec_add(&steps) = (struct known_step){"known_rounds", 0, false};
    for (uint32_t i = 0; i < KNOWN_CALLS_ROUNDS * KNOWN_STEPS; i++) {
        struct known_step step = KNOWN_ROUND[i % KNOWN_STEPS];
        step.depth = test->pt ? step.depth : 0;
        if (step.is_syscall ? test->kernel : test->pt)
            *vec_add(&steps) = step;
    }
    return steps;
}

static int compare(struct self_test *test, const struct steps *seen, struct error *error)
{
    static const struct known_step nothing = {"nothing", 0, false};
    struct steps expected = expected_steps(test);
    int result = 0;
    for (size_t i = 0; !result && i < max_u64(seen->count, expected.count); i++) {
        const struct known_step *is = i < seen->count ? &seen->items[i] : &nothing;
        const struct known_step *must = i < expected.count ? &expected.items[i] : &nothing;
        if (is->depth == must->depth && strcmp(is->name, must->name) == 0)
            test->steps++;
        else
            result = error_set(error, EPROTO,
                               "step %zu of %zu is %s at depth %" PRIu32
                               ", and should be %s at depth %" PRIu32
                               "; report this, with the capture of `hybridtrace %s--capture FILE "
                               "-- hybridtrace " KNOWN_CALLS_COMMAND "`",
                               i + 1, expected.count, is->name, is->depth, must->name, must->depth,
                               test->kernel ? "--kernel " : "");
    }
    vec_fini(&expected);
    return result;
}

static int check(struct self_test *test, int fd, struct error *error)
{
    struct recording *recording = NULL;
    lseek(fd, 0, SEEK_SET);
    int result = recording_open(
        fd, CAPTURE_NAME, &(struct recording_options){.without_lines = true}, &recording, error);
    if (result)
        return result;
    const struct span_inputs inputs = {.model = recording->model,
                                       .modules = recording->modules,
                                       .functions = recording->functions,
                                       .pt = &recording->pt};
    struct reader reader = {0};
    struct call_counts counts;
    spans_generate(&inputs, &(struct span_sink){.add = read_edges, .context = &reader}, &counts);
    result = compare(test, &reader.seen, error);
    vec_fini(&reader.seen);
    vec_fini(&reader.open);
    recording_free(recording);
    return result;
}

static void keep_remark(void *error, const char *message)
{
    error_format(error, "%s", message);
}

static int record(struct self_test *test, struct target *target, int fd, struct error *error)
{
    struct error remark = {{0}};
    const struct record_options options = {.kernel = test->kernel,
                                           .calls = test->pt ? CALLS_PT : CALLS_NONE,
                                           .stacks = STACKS_NONE,
                                           .sample_rate_hz = 1,
                                           .min_stall_ns = NS_PER_MS,
                                           .notifier = &(struct notifier){keep_remark, &remark}};
    struct capture_writer *writer = capture_writer_new(fd, CAPTURE_NAME);
    struct recorder *recorder = NULL;
    int result = recorder_start(target, writer, &options, &recorder, error);
    if (!result && test->pt && !recorder_has_pt(recorder))
        result = error_set(error, ENODEV, "%s", remark.message);
    test->could_open = !result;
    if (!result)
        result = recorder_run(recorder, error);
    recorder_free(recorder);
    capture_writer_free(writer);
    if (!result)
        target_wait(target);
    return result;
}

int self_test_run(struct self_test *test, struct error *error)
{
    static char program[] = "/proc/self/exe";
    static char command[] = KNOWN_CALLS_COMMAND;
    char *const argv[] = {program, command, NULL};
    const int fd = memfd_create("capture", MFD_CLOEXEC);
    if (fd < 0)
        return error_set(error, errno, "cannot make a file in memory (%s); raise `ulimit -n`",
                         strerror(errno));
    struct target target = TARGET_NONE;
    int result = target_launch(&target, argv, NULL, error);
    if (!result)
        result = record(test, &target, fd, error);
    target_fini(&target);
    if (!result)
        result = check(test, fd, error);
    close(fd);
    return result;
}

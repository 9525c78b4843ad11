#include "tests/support/opened_text.h"

#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

struct opened open_bytes(const void *bytes, size_t size_bytes, const char *perf_map)
{
    struct opened opened = {.log = span_log_new()};
    const struct notifier notifier = remarks_notifier(&opened.remarks);
    const struct recording_options options = {.notifier = &notifier, .perf_map = perf_map};
    const int fd = memfd_create("text", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size_bytes), size_bytes);
    recording_open(fd, "text", &options, &opened.recording, &opened.error);
    close(fd);
    const struct recording *recording = opened.recording;
    if (recording)
        spans_generate(&(struct span_inputs){.model = recording->model,
                                             .functions = recording->functions,
                                             .branches = &recording->branches},
                       &opened.log->sink, &opened.counts);
    return opened;
}

struct opened open_text(const char *text)
{
    const struct opened opened = open_bytes(text, strlen(text), NULL);
    assert_non_null(opened.recording);
    return opened;
}

void close_text(struct opened *opened)
{
    span_log_free(opened->log);
    recording_free(opened->recording);
}

const char *spans_of(const struct opened *opened, uint32_t tid)
{
    return span_log_text(opened->log, model_find_thread(opened->recording->model, tid, 0));
}

void assert_remark(const struct opened *opened, const char *words)
{
    if (opened->remarks.count != (words != NULL) || (words && !strstr(opened->remarks.text, words)))
        fail_msg("wanted \"%s\", not \"%s\"", words ? words : "", opened->remarks.text);
}

void assert_spans(const char *text, const char *expected, const char *remark)
{
    struct opened opened = open_text(text);
    assert_string_equal(spans_of(&opened, 7), expected);
    assert_remark(&opened, remark);
    close_text(&opened);
}

const struct sample *only_sample(const struct opened *opened)
{
    const struct thread *thread = thread_of(opened->recording->model, 7, 100);
    assert_int_equal(thread->samples.count, 1);
    return thread->samples.items;
}

const struct thread *thread_in(const struct opened *opened, uint32_t tid)
{
    return thread_of(opened->recording->model, tid, 0);
}

void assert_text_states(const char *text, uint32_t tid, const char *expected)
{
    struct opened opened = open_text(text);
    assert_states(thread_in(&opened, tid), expected);
    close_text(&opened);
}

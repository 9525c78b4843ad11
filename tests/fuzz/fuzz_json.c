/* A saved report, which is compared with itself, and both ways with a fixed one. */
#include "tests/fuzz/harness.h"

#include "input/json/input.h"
#include "output/json/comparison.h"
#include "output/text/comparison.h"

#include <assert.h>

static const char FIXED[] =
    "{\"schema\": 1, \"call_source\": \"samples\", \"start_ns\": 0, \"duration_ns\": 1e9,"
    " \"has_wakeups\": true, \"profile\": {}, \"causes\": [], \"threads\": [{\"pid\": 7,"
    " \"tid\": 7, \"name\": \"a\", \"running_ns\": 1e7, \"blocked_ns\": 99e7}], \"requests\": ["
    "{\"source\": \"socket\", \"name\": \":80\", \"count\": 900, \"p50_ns\": 1e4, \"p99_ns\": 2e4,"
    " \"sum_ns\": 9e6, \"typical\": {\"requests\": 1, \"parts\": [{\"cause\": \"running\","
    " \"function\": \"f\", \"time_ns\": 1e4}]}}]}";

static bool read_text(const void *text, size_t size_bytes, struct summary *summary)
{
    struct error error;
    return saved_report_detect(text, size_bytes) &&
           saved_report_read(&(struct text_source){text, size_bytes, .rest_fd = -1}, "input",
                             summary, &error) == 0;
}

static void compare(const struct summary *before, const struct summary *after)
{
    struct comparison comparison;
    comparison_init(&comparison, before, after);
    assert(before != after || !outcome_is_change(comparison.outcome));
    char *text = NULL;
    size_t size_bytes = 0, lines = 0;
    FILE *out = open_memstream(&text, &size_bytes);
    struct error error;
    comparison_text_write(out, "text", &comparison, false, &error);
    for (size_t i = 0; i < size_bytes; i++) {
        lines += text[i] == '\n';
        assert(text[i] == '\n' || (uint8_t)text[i] >= ' ');
    }
    assert(lines <= 24);
    comparison_json_write(out, "JSON", &comparison, &error);
    fclose(out);
    free(text);
    comparison_fini(&comparison);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct summary input = {0}, fixed = {0};
    if (read_text(data, size_bytes, &input)) {
        if (!read_text(FIXED, strlen(FIXED), &fixed))
            abort();
        compare(&input, &input);
        compare(&input, &fixed);
        compare(&fixed, &input);
    }
    summary_fini(&input);
    summary_fini(&fixed);
    return 0;
}

#include "cli/commands.h"

#include "base/descriptors.h"
#include "cli/conversion.h"
#include "cli/input_path.h"
#include "cli/interruption.h"
#include "cli/results.h"
#include "input/json/input.h"
#include "output/json/report.h"

#define EXIT_REGRESSION 3

/* By way of its JSON, so that a recording and its saved report cannot differ. */
static int summarize(const struct report *report, const char *name, struct summary *summary,
                     struct error *error)
{
    char *text = NULL;
    size_t size_bytes = 0;
    FILE *stream = open_memstream(&text, &size_bytes);
    if (!stream)
        out_of_memory();
    int result = report_json_write(stream, name, report, error);
    fclose(stream);
    if (!result)
        result = saved_report_read(
            &(struct text_source){(const uint8_t *)text, size_bytes, .rest_fd = -1}, name, summary,
            error);
    free(text);
    return result;
}

static int read_summary(const struct opened_input *input, const struct options *options,
                        struct console *console, struct summary *summary, struct error *error)
{
    struct conversion_options converting =
        results_conversion_options(&(struct results){0}, input->name, options, console);
    converting.reading.saved_report = summary;
    struct conversion conversion;
    int result = conversion_run(&conversion, input->fd, &converting, error);
    if (!result && conversion.report) {
        recording_name_missing(conversion.recording, &console->notifier);
        result = summarize(conversion.report, input->name, summary, error);
    }
    conversion_fini(&conversion);
    console_clear(console);
    return result;
}

/* Gives the exit status. */
static int check_limit(const struct comparison *comparison, const struct options *options,
                       const struct notifier *notifier)
{
    if (options->fail_above_percent < 0)
        return EXIT_SUCCESS;
    if (comparison->regression_percent > options->fail_above_percent) {
        notify(notifier, "a regression is above the %g%% of --fail-above",
               options->fail_above_percent);
        return EXIT_REGRESSION;
    }
    if (comparison->outcome == OUTCOME_UNKNOWN)
        notify(notifier, "--fail-above passes, but these recordings cannot rule a regression out");
    return EXIT_SUCCESS;
}

static int compare(const struct summary *before, const struct summary *after,
                   const struct results *results, const struct options *options,
                   struct console *console, struct error *error)
{
    struct comparison comparison;
    comparison_init(&comparison, before, after);
    int result = results_write_comparison(results, &comparison, options, error);
    if (!result)
        result = check_limit(&comparison, options, &console->notifier);
    comparison_fini(&comparison);
    return result;
}

int command_diff(const struct options *options, struct console *console, struct error *error)
{
    descriptors_raise_limit();
    heap_use_huge_pages();
    const char *const paths[] = {options->input_path, options->after_path};
    struct opened_input inputs[ARRAY_SIZE(paths)] = {0};
    struct summary summaries[ARRAY_SIZE(paths)] = {0};
    struct results results = {0};

    int result = interruption_listen(NULL, error);
    for (size_t i = 0; !result && i < ARRAY_SIZE(paths); i++)
        result = input_path_open(paths[i], &inputs[i], error);
    if (!result)
        result = results_open(&results, options, error);
    for (size_t i = 0; !result && i < ARRAY_SIZE(paths); i++)
        result = read_summary(&inputs[i], options, console, &summaries[i], error);
    if (!result)
        result = compare(&summaries[0], &summaries[1], &results, options, console, error);

    results_close(&results);
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        summary_fini(&summaries[i]);
        input_path_close(&inputs[i]);
    }
    return result;
}

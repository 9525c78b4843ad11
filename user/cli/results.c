#include "cli/results.h"

#include "base/buffer.h"
#include "base/text.h"
#include "cli/omission.h"
#include "output/text/comparison.h"
#include "output/text/report.h"
#include "perf/export/export.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_dash(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

/* Gives the last name, or NULL if the folder is missing. */
static const char *stat_folder(const char *path, struct stat *status)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    char *folder = xasprintf("%.*s.", (int)(name - path), path);
    const bool exists = stat(folder, status) == 0;
    free(folder);
    return exists ? name : NULL;
}

static bool is_same_new_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    const char *first_name = stat_folder(a, &first), *second_name = stat_folder(b, &second);
    return first_name && second_name && strcmp(first_name, second_name) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    if (!a || !b || is_dash(a) || is_dash(b))
        return false;
    if (stat(a, &first) != 0 || stat(b, &second) != 0)
        return is_same_new_file(a, b);
    return S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int check_distinct(const struct options *options, struct error *error)
{
    const char *paths[2 + REPORT_OUTPUTS] = {options->capture_path, options->timeline_path};
    const char *flags[2 + REPORT_OUTPUTS] = {"--capture", "-o"};
    for (size_t i = 0; i < REPORT_OUTPUTS; i++) {
        paths[2 + i] = options->report_paths[i];
        flags[2 + i] = report_outputs[i].flag;
    }
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        if (is_same_file(options->input_path, paths[i]) ||
            is_same_file(options->after_path, paths[i]))
            return error_set(error, EINVAL,
                             "%s is the input, and an output would overwrite it; give another "
                             "name with %s",
                             paths[i], flags[i]);
        for (size_t j = 0; j < i; j++)
            if (is_same_file(paths[i], paths[j]))
                return error_set(error, EINVAL,
                                 "%s is named twice, and one use would overwrite the other; choose "
                                 "another name",
                                 paths[i]);
    }
    return 0;
}

static int check_symfs(const struct options *options, struct error *error)
{
    struct stat status;
    if (options->symfs && (stat(options->symfs, &status) != 0 || !S_ISDIR(status.st_mode)))
        return error_set(error, ENOENT, "--symfs %s is not a folder; check its name",
                         options->symfs);
    return 0;
}

/* A terminal or /dev/null is not read back, so it may take several outputs. */
static bool takes_stdout(const struct output_file *file)
{
    struct stat own;
    struct stat out;
    return file && fstat(output_file_fd(file), &own) == 0 && fstat(STDOUT_FILENO, &out) == 0 &&
           own.st_dev == out.st_dev && own.st_ino == out.st_ino && !S_ISCHR(own.st_mode);
}

static int check_stdout(const struct results *results, const struct options *options,
                        struct error *error)
{
    const char *first = takes_stdout(results->timeline) ? "the timeline" : NULL;
    for (size_t i = 0; i < REPORT_OUTPUTS; i++) {
        if (!is_dash(options->report_paths[i]) && !takes_stdout(results->reports[i]))
            continue;
        if (first)
            return error_set(error, EINVAL,
                             "%s and %s would both go to standard output; name a file for one of "
                             "them",
                             first, report_outputs[i].noun);
        first = report_outputs[i].noun;
    }
    return 0;
}

int results_open(struct results *results, const struct options *options, struct error *error)
{
    int result = check_distinct(options, error);
    if (!result)
        result = check_symfs(options, error);
    if (!result && options->timeline_path)
        result = output_file_open(options->timeline_path, &results->timeline, error);
    if (results->timeline && options->keeps_earlier_timeline)
        output_file_keep_earlier(results->timeline);
    for (size_t i = 0; !result && i < REPORT_OUTPUTS; i++)
        if (options->report_paths[i] && !is_dash(options->report_paths[i]))
            result = output_file_open(options->report_paths[i], &results->reports[i], error);
    return result ? result : check_stdout(results, options, error);
}

/* What the outputs are written from: one of the two. */
struct result_value {
    const struct report *report;
    const struct comparison *comparison;
};

static int write_stream(const struct report_output *output, FILE *out, const char *name,
                        struct result_value value, struct error *error)
{
    return value.report ? output->write(out, name, value.report, error)
                        : output->write_comparison(out, name, value.comparison, error);
}

static int write_file(const struct report_output *output, struct output_file *file,
                      const char *name, struct result_value value, struct error *error)
{
    FILE *stream = fdopen(dup(output_file_fd(file)), "w");
    if (!stream)
        return write_error(error, errno, name);
    const int result = write_stream(output, stream, name, value, error);
    fclose(stream);
    return result ? result : output_file_commit(file, error);
}

static int print_report(const struct results *results, struct result_value value,
                        const struct options *options, struct error *error)
{
    bool is_displaced = takes_stdout(results->timeline);
    for (size_t i = 0; i < REPORT_OUTPUTS; i++) {
        if (is_dash(options->report_paths[i]))
            return write_stream(&report_outputs[i], stdout, "standard output", value, error);
        is_displaced |= takes_stdout(results->reports[i]);
    }
    FILE *out = is_displaced ? stderr : stdout;
    const char *name = is_displaced ? "standard error" : "standard output";
    const bool colour = report_text_wants_colour(out);
    return value.report ? report_text_write(out, name, value.report, colour, error)
                        : comparison_text_write(out, name, value.comparison, colour, error);
}

/* Each form is written whatever became of the others. `error` gets the first failure. */
static int write_report(const struct results *results, struct result_value value,
                        const struct options *options, struct error *error)
{
    int result = 0;
    struct error later;
    for (size_t i = 0; i < REPORT_OUTPUTS; i++) {
        if (!results->reports[i])
            continue;
        const int written = write_file(&report_outputs[i], results->reports[i],
                                       options->report_paths[i], value, result ? &later : error);
        result = result ? result : written;
    }
    const int printed = print_report(results, value, options, result ? &later : error);
    return result ? result : printed;
}

int results_write_comparison(const struct results *results, const struct comparison *comparison,
                             const struct options *options, struct error *error)
{
    return write_report(results, (struct result_value){.comparison = comparison}, options, error);
}

static int write_perf_data(struct output_file *file, const struct recording *recording,
                           const char *input_name, const char *path, struct error *error)
{
    const struct export_job job = {recording, input_name, path, output_file_fd(file)};
    const int result = export_perf_data(&job, error);
    return result ? result : output_file_commit(file, error);
}

static void announce_timeline(const struct output_file *file, const struct options *options,
                              const struct notifier *notifier)
{
    struct stat status;
    if (!file || output_file_is_in_place(file) || fstat(output_file_fd(file), &status) != 0)
        return;
    struct buffer advice = {0};
    if (options->writes_perf_data)
        buffer_printf(&advice, "read it with perf script -i");
    else
        buffer_shell_path(&advice, "see it with hybridtrace open ", options->timeline_path);
    notify(notifier, "wrote %s (%s); %s", options->timeline_path,
           text_size((uint64_t)status.st_size).text, (const char *)advice.items);
    vec_fini(&advice);
}

/* Every output but the text has the profile of waits, and all but the JSON show its stacks. */
static struct report_options report_options_of(const struct options *options)
{
    struct report_options report = options->report;
    if (options->command == COMMAND_DIFF)
        return report; /* as for --json alone, which is what it compares */
    report.is_for_text_only = true;
    for (size_t i = 0; i < REPORT_OUTPUTS; i++) {
        report.is_for_text_only &= !options->report_paths[i];
        report.needs_all_calls |= options->report_paths[i] && i != REPORT_JSON;
    }
    return report;
}

struct conversion_options results_conversion_options(const struct results *results,
                                                     const char *input_name,
                                                     const struct options *options,
                                                     struct console *console)
{
    const bool draws = results->timeline && !options->writes_perf_data;
    return (struct conversion_options){
        .input_name = input_name,
        .reading =
            {
                .without_lines =
                    true, /* a capture has its own; line tables would slow every import */
                .symfs = options->symfs,
                .perf_map = options->perf_map,
                .pids = options->pids.items,
                .pid_count = options->command == COMMAND_RECORD ? 0 : options->pids.count,
                .notifier = &console->notifier,
                .progress = &console->progress,
            },
        /* A perf.data is written from one model. */
        .sizes = options->writes_perf_data ? (struct window_sizes){0} : DEFAULT_WINDOW_SIZES,
        .pt = {.decoder = options->decoder, .jobs = options->timeline.jobs},
        .report = report_options_of(options),
        .timeline = options->timeline,
        .timeline_fd = draws ? output_file_fd(results->timeline) : -1,
        .timeline_name = options->timeline_path,
    };
}

int results_write(struct results *results, int input_fd, const char *input_name,
                  const struct options *options, struct console *console, struct error *error)
{
    const struct conversion_options converting =
        results_conversion_options(results, input_name, options, console);
    struct conversion conversion;
    int result = conversion_run(&conversion, input_fd, &converting, error);
    const struct recording *recording = conversion.recording;
    const struct report *report = conversion.report;
    if (!report) {
        conversion_fini(&conversion);
        return result;
    }
    if (options->writes_perf_data)
        result = write_perf_data(results->timeline, recording, input_name, options->timeline_path,
                                 error);
    else if (!result && results->timeline)
        result = output_file_commit(results->timeline, error);

    recording_name_missing(recording, &console->notifier);
    console_clear(console);
    const struct result_value value = {.report = report};
    struct error later;
    if (result && write_report(results, value, options, &later))
        notify(&console->notifier, "%s", later.message);
    if (!result && !(result = write_report(results, value, options, error)))
        announce_timeline(results->timeline, options, &console->notifier);
    results->keeps_input = !result && conversion.omission.rows;
    if (results->keeps_input)
        omission_tell(&conversion.omission, access(input_name, F_OK) == 0 ? input_name : NULL,
                      options, &console->notifier);
    conversion_fini(&conversion);
    return result;
}

void results_close(struct results *results)
{
    output_file_close(results->timeline);
    for (size_t i = 0; i < REPORT_OUTPUTS; i++)
        output_file_close(results->reports[i]);
    *results = (struct results){0};
}

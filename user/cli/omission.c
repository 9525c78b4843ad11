#include "cli/omission.h"

#include "base/buffer.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

static void add_text(struct buffer *command, const char *text)
{
    buffer_bytes(command, text, strlen(text));
}

static void add_number(struct buffer *command, const char *before, uint64_t number)
{
    char *text = xasprintf("%s%" PRIu64, before, number);
    add_text(command, text);
    free(text);
}

/* Exactly, in the largest unit that divides it. */
static void add_time(struct buffer *command, const char *before, uint64_t time_ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    for (; unit + 1 < ARRAY_SIZE(units) && time_ns % 1000 == 0; unit++)
        time_ns /= 1000;
    add_number(command, before, time_ns);
    add_text(command, units[unit]);
}

/* The options that decide what a timeline holds. */
static void add_options(struct buffer *command, const struct options *options)
{
    for (size_t i = 0; options->command != COMMAND_RECORD && i < options->pids.count; i++)
        add_number(command, i ? "," : " -p ", options->pids.items[i]);
    if (options->symfs)
        buffer_shell_path(command, " --symfs ", options->symfs);
    if (options->perf_map)
        buffer_shell_path(command, " --perf-map ", options->perf_map);
    if (options->timeline.min_call_ns)
        add_time(command, " --min-call ", options->timeline.min_call_ns);
    if (options->timeline.limit_rows != DEFAULT_TIMELINE_ROWS)
        add_number(command, " --timeline-limit ", options->timeline.limit_rows);
}

void omission_tell(const struct omission *omission, const char *input_path,
                   const struct options *options, const struct notifier *notifier)
{
    notify(notifier,
           "the timeline would have %s rows, over the --timeline-limit of %s, so it has %s of %s, "
           "around the report's findings; for another part, choose --from and --to in:",
           text_count(omission->rows).text, text_count(options->timeline.limit_rows).text,
           text_duration(omission->kept_ns).text, text_duration(omission->shown_ns).text);
    struct buffer command = {0};
    buffer_shell_path(&command, "hybridtrace convert ", input_path ? input_path : "FILE");
    add_options(&command, options);
    add_time(&command, " --from ", omission->example.start_ns);
    add_time(&command, " --to ", omission->example.end_ns);
    buffer_string(&command, " -o part.fxt.gz");
    notify(notifier, "%s", (const char *)command.items);
    vec_fini(&command);
}

#include "cli/take.h"

#include "cli/series_names.h"

#include <unistd.h>

int take_new(const struct options *options, uint32_t number, struct take **out, struct error *error)
{
    struct take *take = xmalloc(sizeof(*take));
    *take = (struct take){.options = *options, .number = number, .capture = CAPTURE_FILE_NONE};
    take->options.timeline_path = series_name(&take->names, options->timeline_path, number);
    for (size_t i = 0; i < REPORT_OUTPUTS; i++)
        take->options.report_paths[i] = series_name(&take->names, options->report_paths[i], number);
    take->options.capture_path = series_name(&take->names, options->capture_path, number);
    int result = results_open(&take->results, &take->options, error);
    if (result || (result = capture_file_open(&take->capture, take->options.capture_path, error))) {
        take_free(take);
        take = NULL;
    }
    *out = take;
    return result;
}

int take_end_capture(struct take *take, int result, const struct notifier *notifier,
                     struct error *error)
{
    if (result || (result = capture_file_commit(&take->capture, error)))
        capture_file_rescue(&take->capture, notifier);
    return result;
}

int take_convert(struct take *take, struct console *console, struct error *error)
{
    struct capture_file *capture = &take->capture;
    lseek(capture->fd, 0, SEEK_SET);
    const int result = results_write(&take->results, capture->fd, capture_file_name(capture),
                                     &take->options, console, error);
    if (result)
        capture_file_rescue(capture, &console->notifier);
    if (take->results.keeps_input)
        capture->is_temporary = false;
    return result;
}

void take_free(struct take *take)
{
    if (!take)
        return;
    results_close(&take->results);
    capture_file_close(&take->capture);
    arena_fini(&take->names);
    free(take);
}

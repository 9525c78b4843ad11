#include "input/recording.h"

#include "base/text.h"
#include "capture/reader.h"
#include "input/capture_input.h"
#include "input/input_file.h"
#include "input/json/input.h"
#include "input/perf_data/input.h"
#include "input/perf_text/input.h"
#include "perf/file/header.h"

#include <errno.h>
#include <sys/mman.h>

#define LISTED_FILES 8
#define LISTED_COLUMNS 70

struct input_format {
    bool (*detect)(const uint8_t *file, size_t size_bytes);
    int (*read)(struct recording *recording, const char *name,
                const struct recording_options *options, struct error *error);
    bool streams; /* reads on from `rest_fd` */
};

static const struct input_format formats[] = {
    {capture_detect, capture_input_read, .streams = false},
    {perf_file_detect, perf_input_read, .streams = false},
    {text_detect, text_input_read, .streams = true},
};

static const struct input_format *detect_format(const uint8_t *file, size_t size_bytes)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (formats[i].detect(file, size_bytes))
            return &formats[i];
    return NULL;
}

static bool needs_all(const uint8_t *start, size_t size_bytes)
{
    const struct input_format *format = detect_format(start, size_bytes);
    return format && !format->streams;
}

static struct module_set *new_modules(const struct recording *recording,
                                      const struct recording_options *options)
{
    return module_set_new(recording->functions,
                          &(struct module_set_options){.symfs = options->symfs,
                                                       .notifier = options->notifier,
                                                       .without_lines = options->without_lines,
                                                       .keeps_quiet_about_missing = true});
}

static int fill(struct recording *recording, int fd, const char *name,
                const struct recording_options *options, struct error *error)
{
    const int status = input_file_load(recording, fd, name, needs_all, error);
    if (status)
        return status;
    if (!recording->file_bytes)
        return error_set(error, EINVAL,
                         "%s is empty; check that the program that wrote it succeeded", name);
    if (options->saved_report && saved_report_detect(recording->file, recording->file_bytes))
        return saved_report_read(&(struct text_source){recording->file, recording->file_bytes,
                                                       .rest_fd = recording->rest_fd},
                                 name, options->saved_report, error);
    const struct input_format *format = detect_format(recording->file, recording->file_bytes);
    if (!format)
        return error_set(
            error, EINVAL,
            "%s is not a hybridtrace capture, %sa perf.data or the text of perf script: "
            "it seems to be %s",
            name, options->saved_report ? "a JSON report, " : "",
            input_file_guess(recording->file, recording->file_bytes));

    recording->functions = function_table_new();
    recording->modules = new_modules(recording, options);
    return format->read(recording, name, options, error);
}

int recording_open(int fd, const char *name, const struct recording_options *options,
                   struct recording **out, struct error *error)
{
    struct recording *recording = xcalloc(1, sizeof(*recording));
    recording->rest_fd = -1;
    const int status = fill(recording, fd, name, options, error);
    if (status)
        recording_free(recording);
    else
        *out = recording;
    return status;
}

int recording_read_again(struct recording *recording, const char *name,
                         const struct recording_options *options, struct error *error)
{
    model_free(recording->model);
    recording->model = NULL;
    module_set_free(recording->modules);
    recording->modules = new_modules(recording, options);
    clock_map_fini(&recording->pt.clock);
    recording->pt = (struct pt_data){0};
    recording->kernel_module = 0;
    const struct input_format *format = detect_format(recording->file, recording->file_bytes);
    if (!format || format->streams)
        return error_set(error, EINVAL, "%s changed while it was read; convert a copy", name);
    return format->read(recording, name, options, error);
}

void recording_name_missing(const struct recording *recording, const struct notifier *notifier)
{
    struct buffer list = {0};
    size_t count = 0;
    uint32_t *ids = module_set_ids(recording->modules);
    for (const uint32_t *id = ids; *id; id++) {
        struct module *module = module_set_get(recording->modules, *id);
        if (!module_is_missing(module) || ++count > LISTED_FILES)
            continue;
        const struct shown_name path = text_name(module_path(module), LISTED_COLUMNS);
        buffer_bytes(&list, ", ", count > 1 ? 2 : 0);
        buffer_bytes(&list, path.text, strlen(path.text));
    }
    free(ids);
    buffer_string(&list, count > LISTED_FILES ? " and more" : "");
    if (count)
        notify(notifier,
               "%zu %s missing or from another build, so code there is unnamed and PT cannot "
               "follow it; give --symfs a folder that holds what ran: %s",
               count, count == 1 ? "file is" : "files are", (const char *)list.items);
    vec_fini(&list);
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    model_free(recording->model);
    stack_table_fini(&recording->stacks);
    if (recording->functions) {
        module_set_free(recording->modules);
        function_table_free(recording->functions);
    }
    branch_store_fini(&recording->branch_store);
    vec_fini(&recording->pt.pieces);
    clock_map_fini(&recording->pt.clock);
    if (recording->file)
        munmap((void *)recording->file, recording->file_bytes);
    free(recording->folder);
    free(recording);
}

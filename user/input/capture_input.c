#include "input/capture_input.h"

#include "capture/reader.h"
#include "capture/writer.h"
#include "input/import/stack_namer.h"
#include "model/builder.h"

#include <errno.h>

#define PROGRESS_STEP_EVENTS 65536

/* A module that cannot be read costs only names, so it is no reason to fail. */
static void read_modules(struct capture_reader *reader, struct module_set *modules,
                         const char *name, const struct notifier *notifier)
{
    const size_t count = capture_reader_contents(reader)->module_count;
    for (size_t i = 0; i < count; i++) {
        const struct cursor bytes = capture_read_module(reader, i);
        struct error error = {"its bytes are malformed"};
        if (bytes.failed || module_set_import(modules, bytes.next, cursor_left(&bytes), &error))
            notify(notifier, "%s: skipped a module, so some functions may lack names: %s", name,
                   error.message);
    }
}

static void add_event(struct model_builder *builder, struct stack_namer *namer,
                      const struct event *event)
{
    if (LIKELY(event->kind != EVENT_SAMPLE && event->kind != EVENT_PROBE)) {
        model_builder_add(builder, event);
        return;
    }
    struct event named = *event;
    if (event->kind == EVENT_SAMPLE)
        stack_namer_name(namer, &named);
    else
        named.probe.function = stack_namer_function(
            namer, (struct location){.module = event->probe.module, .offset = event->probe.offset});
    model_builder_add(builder, &named);
}

static const char *info_of(const struct capture_contents *contents, const char *key)
{
    vec_foreach(info, &contents->info)
        if (strcmp(info->key, key) == 0)
            return info->value;
    return "";
}

static struct model_facts facts_of(const struct capture_contents *contents,
                                   const struct recording_options *options)
{
    struct model_facts facts = {.target_ids = options->pids,
                                .target_id_count = options->pid_count,
                                .is_cut_off = contents->is_cut_off};
    facts.sample_period_ns =
        min_u64(strtoull(info_of(contents, CAPTURE_INFO_SAMPLE_PERIOD), NULL, 10), NS_PER_S);
    return facts;
}

static int read_model(struct recording *recording, struct capture_reader *reader, const char *name,
                      const struct recording_options *options, struct error *error)
{
    const struct progress *progress = options->progress;
    struct stack_namer namer = {.recording = recording};
    const struct capture_contents *contents = capture_reader_contents(reader);
    struct model_builder *builder = model_builder_new(contents->start_ns);
    model_builder_name_machine(builder, info_of(contents, CAPTURE_INFO_HOST),
                               info_of(contents, CAPTURE_INFO_KERNEL));
    /* Only Intel PT and an export need mappings, and neither is cut into windows. Each fork would
     * copy them all. */
    const bool needs_mappings = contents->pt.pieces.count || !options->windows;
    if (!contents->pt.pieces.count)
        model_builder_use_windows(builder, options->windows);
    uint64_t done = 0, shown = 0;
    const struct event *events;
    bool is_full = false;
    for (size_t count; !is_full && (count = capture_read_events(reader, &events)); done += count) {
        for (size_t i = 0; i < count && !is_full; i++) {
            if (LIKELY(events[i].kind != EVENT_MAP) || needs_mappings)
                add_event(builder, &namer, &events[i]);
            is_full = UNLIKELY(events[i].kind > EVENT_MIGRATE) &&
                      model_builder_has_too_many_mappings(builder);
        }
        if (done - shown >= PROGRESS_STEP_EVENTS) {
            progress_show(progress, "reading events", done, contents->event_count);
            shown = done;
        }
    }
    progress_show(progress, "reading events", contents->event_count, contents->event_count);
    const struct model_facts facts = facts_of(contents, options);
    model_builder_set_facts(builder, &facts);
    recording->model = model_builder_finish(builder, contents->end_ns);
    stack_namer_fini(&namer);
    if (is_full)
        return error_set(error, EFBIG,
                         "%s has more than 16 million mappings, which is the limit; record a "
                         "shorter time or fewer processes",
                         name);
    return 0;
}

int capture_input_read(struct recording *recording, const char *name,
                       const struct recording_options *options, struct error *error)
{
    struct capture_reader *reader;
    int status = capture_reader_new_mapped(recording->file, recording->file_bytes, name,
                                           options->notifier, &reader, error);
    if (status)
        return status;
    read_modules(reader, recording->modules, name, options->notifier);
    status = read_model(recording, reader, name, options, error);
    struct capture_contents *contents = capture_reader_contents(reader);
    /* Other processes cannot become targets, as their syscalls and stacks were not recorded. */
    for (size_t i = 0; i < options->pid_count; i++)
        if (!model_has_target(recording->model, options->pids[i]))
            notify(options->notifier,
                   "process %u was no target of %s; leave out -p to see which were",
                   options->pids[i], name);
    recording->pt = contents->pt;
    contents->pt = (struct pt_data){0};
    capture_reader_free(reader);
    return status;
}

#include "cli/conversion.h"

#include "analysis/analysis.h"
#include "base/output_file.h"
#include "cli/pipeline.h"
#include "output/fxt/row_counts.h"
#include "report/merge.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define EDGES_PER_CHECK (UINT64_C(1) << 20)

struct converter {
    struct conversion *conversion;
    const struct conversion_options *options;
    struct span_inputs inputs; /* with the only model, or the outline of a series */
    struct model_windows windows;
    struct lessons lessons;
    bool is_series;

    struct row_counts rows;
    struct periods drawn;
    struct stitcher *stitcher;
    struct timeline *timeline;
    VEC(struct window) stall_times; /* for each model, the hull of its stalls */
    size_t models_drawn;
};

static bool wants_timeline(const struct converter *converter)
{
    return converter->options->timeline_fd >= 0;
}

static bool counts_rows(const struct converter *converter)
{
    return wants_timeline(converter) && converter->options->timeline.limit_rows;
}

static struct span_inputs inputs_with(const struct converter *converter, const struct model *model)
{
    struct span_inputs inputs = converter->inputs;
    inputs.model = model;
    inputs.modules = converter->conversion->recording->modules;
    return inputs;
}

/* A span may end just after the recording, so a period that reaches its end has none. */
static void start_stitching(struct converter *converter, struct span_sink sink)
{
    struct periods *drawn = &converter->drawn;
    if (drawn->count && vec_last(drawn)->end_ns == converter->inputs.model->end_ns)
        vec_last(drawn)->end_ns = UINT64_MAX;
    if (drawn->count && drawn->items->start_ns == converter->inputs.model->start_ns)
        drawn->items->start_ns = 0;
    stitcher_free(converter->stitcher);
    converter->stitcher = stitcher_new(drawn, sink);
}

/* ---- Counting rows, and choosing what to draw ---- */

static void start_counting(struct converter *converter)
{
    const struct timeline_options *options = &converter->options->timeline;
    const struct window shown = timeline_shown(converter->inputs.model, options);
    row_counts_init(&converter->rows, shown, options->min_call_ns);
    if (window_ns(shown))
        *vec_add(&converter->drawn) = shown;
    start_stitching(converter, row_counts_span_sink(&converter->rows));
}

static void count_stall(void *context, struct window stall)
{
    struct converter *converter = context;
    struct window *hull = vec_last(&converter->stall_times);
    *hull = window_hull(*hull, stall);
    row_counts_add_stall(&converter->rows, stall);
}

static void count_stalls(struct converter *converter, const struct analysis *analysis)
{
    *vec_add(&converter->stall_times) = (struct window){UINT64_MAX, 0};
    analysis_each_stall_time(analysis, count_stall, converter);
}

static bool is_over_limit(const struct converter *converter)
{
    const uint64_t limit_rows = converter->options->timeline.limit_rows;
    return limit_rows && row_counts_total(&converter->rows) > limit_rows;
}

/* False if everything fits. */
static bool choose_periods(struct converter *converter)
{
    const struct row_counts *rows = &converter->rows;
    const uint64_t limit_rows = converter->options->timeline.limit_rows;
    if (!is_over_limit(converter))
        return false;
    struct periods *drawn = &converter->drawn;
    vec_fini(drawn);
    *drawn = row_counts_choose(rows, converter->conversion->report, limit_rows);

    struct omission *omission = &converter->conversion->omission;
    *omission =
        (struct omission){.rows = row_counts_total(rows), .shown_ns = window_ns(rows->shown)};
    vec_foreach(period, drawn)
        omission->kept_ns += window_ns(*period);
    const bool keeps_start = drawn->count && drawn->items->start_ns == rows->shown.start_ns;
    const struct window example = row_counts_period_from(
        rows, keeps_start ? drawn->items->end_ns : rows->shown.start_ns, limit_rows);
    const uint64_t start_ns = converter->inputs.model->start_ns;
    omission->example = (struct window){example.start_ns - start_ns, example.end_ns - start_ns};
    return true;
}

/* ---- Drawing ---- */

static void start_drawing(struct converter *converter)
{
    const struct conversion_options *options = converter->options;
    const bool omits = choose_periods(converter);
    converter->timeline = timeline_new(options->timeline_fd, &converter->inputs, &options->timeline,
                                       omits ? &converter->drawn : NULL);
    start_stitching(converter, timeline_span_sink(converter->timeline));
}

static void draw_stall(void *context, const struct thread *thread, const struct finding *stall)
{
    timeline_add_stall(context, thread, stall);
}

static void draw_stalls(const struct converter *converter, struct analysis *analysis)
{
    analysis_each_stall(analysis, timeline_window(converter->timeline),
                        &(struct stall_sink){draw_stall, converter->timeline});
}

/* ---- One model ---- */

/* Has only those periods of Intel PT decoded. */
static struct pt_window *decode_only(struct span_inputs *inputs, const struct periods *periods)
{
    struct pt_window *windows = xcalloc(periods->count + 1, sizeof(*windows));
    const struct window all = {inputs->model->start_ns, inputs->model->end_ns};
    for (size_t i = 0; i < periods->count; i++) {
        const struct window period = window_clip(periods->items[i], all);
        windows[i] = (struct pt_window){period.start_ns, period.end_ns};
    }
    const bool is_all = windows->start_ns == all.start_ns && windows->end_ns == all.end_ns;
    inputs->pt_options.windows = is_all ? NULL : windows;
    inputs->pt_options.window_count = is_all ? 0 : max_u64(periods->count, 1);
    return windows;
}

/* Counts every span, and draws them too for as long as the timeline may still fit. */
struct first_draft {
    struct converter *converter;
    struct span_sink counter;
    struct span_sink drawer; /* its `add` is NULL if nothing is drawn, or no longer */
    uint64_t unchecked_edges;
};

static void draft_edges(void *context, thread_id thread, const struct span_edge *edges,
                        size_t count)
{
    struct first_draft *draft = context;
    draft->counter.add(draft->counter.context, thread, edges, count);
    if (!draft->drawer.add)
        return;
    draft->drawer.add(draft->drawer.context, thread, edges, count);
    if ((draft->unchecked_edges += count) < EDGES_PER_CHECK)
        return;
    draft->unchecked_edges = 0;
    if (is_over_limit(draft->converter))
        draft->drawer.add = NULL;
}

static void draft_frequency(void *context, thread_id thread, uint64_t time_ns, uint64_t mhz)
{
    const struct first_draft *draft = context;
    if (draft->drawer.add)
        draft->drawer.set_frequency(draft->drawer.context, thread, time_ns, mhz);
}

static bool can_start_over(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && !status.st_size &&
           !lseek(fd, 0, SEEK_CUR);
}

/* False, with errno, if the file could not be emptied. */
static bool discard_draft(struct converter *converter)
{
    const int fd = converter->options->timeline_fd;
    struct error ignored;
    timeline_finish(converter->timeline, "", &ignored);
    converter->timeline = NULL;
    return ftruncate(fd, 0) == 0 && !lseek(fd, 0, SEEK_SET);
}

static void draw_what_fits(struct converter *converter)
{
    const struct model *model = converter->inputs.model;
    struct span_inputs inputs = converter->inputs;
    start_drawing(converter);
    timeline_add_model(converter->timeline, model);
    struct pt_window *decoded = decode_only(&inputs, &converter->drawn);
    inputs.notifier = NULL;
    const struct span_sink drawer = timeline_span_sink(converter->timeline);
    if (converter->conversion->omission.rows)
        stitcher_add_model(converter->stitcher, &inputs);
    else
        spans_generate(&inputs, &drawer, &(struct call_counts){0});
    free(decoded);
}

/*
 * Most timelines that might pass the limit do not, so one is drawn as its spans are counted. They
 * are generated a second time only if it does, or if the output cannot be taken back.
 */
static int convert_large_model(struct converter *converter, struct error *error)
{
    const struct conversion_options *options = converter->options;
    const struct model *model = converter->inputs.model;
    struct span_inputs inputs = converter->inputs;
    struct analysis *analysis = analysis_new(model, &options->report);
    start_counting(converter);
    row_counts_add_model(&converter->rows, model);
    struct first_draft draft = {converter, .counter = row_counts_span_sink(&converter->rows)};
    if (can_start_over(options->timeline_fd) && !is_over_limit(converter)) {
        converter->timeline = timeline_start(options->timeline_fd, &inputs, &options->timeline);
        draft.drawer = timeline_span_sink(converter->timeline);
    }
    struct pt_window *decoded = decode_only(&inputs, &converter->drawn);
    analysis_follow_calls(analysis, &inputs,
                          &(struct span_sink){draft_edges, &draft, draft_frequency});
    free(decoded);
    converter->conversion->report = analysis_report(analysis);
    count_stalls(converter, analysis);

    int result = 0;
    if (converter->timeline && is_over_limit(converter) && !discard_draft(converter))
        result = write_error(error, errno, options->timeline_name);
    else if (!converter->timeline)
        draw_what_fits(converter);
    if (!result) {
        draw_stalls(converter, analysis);
        timeline_add_triggers(converter->timeline, converter->conversion->report);
    }
    analysis_free(analysis);
    return result;
}

static int convert_model(struct converter *converter, struct error *error)
{
    const struct conversion_options *options = converter->options;
    if (counts_rows(converter) && rows_at_most(&converter->inputs, options->report.min_stall_ns) >
                                      options->timeline.limit_rows)
        return convert_large_model(converter, error);
    if (wants_timeline(converter))
        converter->timeline =
            timeline_start(options->timeline_fd, &converter->inputs, &options->timeline);
    converter->conversion->report =
        pipeline_run(&converter->inputs, &options->report, converter->timeline);
    return 0;
}

/* ---- A series of models ---- */

static void learn_from(void *context, const struct model *model)
{
    struct converter *converter = context;
    converter->is_series = true;
    analysis_learn(&converter->lessons, model, &converter->options->report);
}

static void report_on(void *context, const struct model *model)
{
    struct converter *converter = context;
    struct analysis *analysis =
        analysis_new_in_series(model, &converter->options->report, &converter->lessons);
    struct report *earlier = converter->conversion->report, *later = analysis_report(analysis);
    if (wants_timeline(converter)) {
        count_stalls(converter, analysis);
        row_counts_add_model(&converter->rows, model);
    }
    analysis_free(analysis);
    converter->conversion->report = earlier ? report_merge(earlier, later) : later;
    if (earlier) {
        report_free(earlier);
        report_free(later);
    }
    const struct span_inputs inputs = inputs_with(converter, model);
    if (counts_rows(converter))
        stitcher_add_model(converter->stitcher, &inputs);
}

static void draw(void *context, const struct model *model)
{
    struct converter *converter = context;
    const struct span_inputs inputs = inputs_with(converter, model);
    timeline_add_model(converter->timeline, model);
    stitcher_add_model(converter->stitcher, &inputs);
    const size_t index = converter->models_drawn++;
    if (index >= converter->stall_times.count || !window_ns(converter->stall_times.items[index]) ||
        !periods_touch(&converter->drawn, converter->stall_times.items[index]))
        return;
    struct analysis *analysis =
        analysis_new_in_series(model, &converter->options->report, &converter->lessons);
    analysis_adopt_report(analysis, converter->conversion->report);
    draw_stalls(converter, analysis);
    analysis_free(analysis);
}

/* The first reading has given all the warnings. */
static int read_again(struct converter *converter, void (*take)(void *, const struct model *),
                      struct error *error)
{
    struct recording *recording = converter->conversion->recording;
    struct recording_options reading = converter->options->reading;
    reading.notifier = NULL;
    reading.windows = &converter->windows;
    converter->windows.take = take;
    const int result =
        recording_read_again(recording, converter->options->input_name, &reading, error);
    if (!result)
        take(converter, recording->model);
    return result;
}

static int convert_series(struct converter *converter, struct error *error)
{
    struct conversion *conversion = converter->conversion;
    struct model *outline = conversion->recording->model;
    learn_from(converter, outline);
    model_drop_events(outline);
    conversion->recording->model = NULL;
    converter->windows.outline = outline;
    converter->inputs.progress = NULL; /* the reader shows it */
    if (wants_timeline(converter))
        start_counting(converter);
    int result = read_again(converter, report_on, error);
    if (result) {
        report_free(conversion->report);
        conversion->report = NULL;
    } else if (wants_timeline(converter)) {
        start_drawing(converter);
        result = read_again(converter, draw, error);
        if (!result)
            timeline_add_triggers(converter->timeline, conversion->report);
    }
    model_free(outline);
    return result;
}

static int convert(struct converter *converter, int input_fd, struct error *error)
{
    const struct conversion_options *options = converter->options;
    struct recording_options reading = options->reading;
    reading.windows = options->sizes.window_bytes ? &converter->windows : NULL;
    const int result = recording_open(input_fd, options->input_name, &reading,
                                      &converter->conversion->recording, error);
    if (result)
        return result;
    struct recording *recording = converter->conversion->recording;
    converter->inputs = (struct span_inputs){
        .model = recording->model,
        .modules = recording->modules,
        .functions = recording->functions,
        .pt = &recording->pt,
        .branches = &recording->branches,
        .pt_options = options->pt,
        .notifier = reading.notifier,
        .progress = reading.progress,
    };
    if (converter->is_series)
        return convert_series(converter, error);
    return convert_model(converter, error);
}

int conversion_run(struct conversion *conversion, int input_fd,
                   const struct conversion_options *options, struct error *error)
{
    *conversion = (struct conversion){0};
    struct converter converter = {
        .conversion = conversion,
        .options = options,
        .windows = {.sizes = options->sizes, .take = learn_from, .context = &converter},
    };
    int result = convert(&converter, input_fd, error);
    if (converter.timeline) {
        struct error later;
        const int written =
            timeline_finish(converter.timeline, options->timeline_name, result ? &later : error);
        result = result ? result : written;
    }
    stitcher_free(converter.stitcher);
    row_counts_fini(&converter.rows);
    lessons_fini(&converter.lessons);
    vec_fini(&converter.drawn);
    vec_fini(&converter.stall_times);
    return result;
}

void conversion_fini(struct conversion *conversion)
{
    report_free(conversion->report);
    recording_free(conversion->recording);
}

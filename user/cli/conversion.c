#include "cli/conversion.h"

#include "analysis/analysis.h"
#include "base/output_file.h"
#include "cli/pipeline.h"
#include "output/fxt/paths.h"
#include "output/fxt/row_counts.h"
#include "report/merge.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define EDGES_PER_CHECK (UINT64_C(1) << 20)

struct conversion_state {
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

static bool wants_timeline(const struct conversion_state *state)
{
    return state->options->timeline_fd >= 0;
}

static bool counts_rows(const struct conversion_state *state)
{
    return wants_timeline(state) && state->options->timeline.limit_rows;
}

static struct span_inputs inputs_with(const struct conversion_state *state,
                                      const struct model *model)
{
    struct span_inputs inputs = state->inputs;
    inputs.model = model;
    inputs.modules = state->conversion->recording->modules;
    return inputs;
}

/* A span may end just after the recording, so a period that reaches its end has none. */
static void start_stitching(struct conversion_state *state, struct span_sink sink)
{
    struct periods *drawn = &state->drawn;
    if (drawn->count && vec_last(drawn)->end_ns == state->inputs.model->end_ns)
        vec_last(drawn)->end_ns = UINT64_MAX;
    if (drawn->count && drawn->items->start_ns == state->inputs.model->start_ns)
        drawn->items->start_ns = 0;
    stitcher_free(state->stitcher);
    state->stitcher = stitcher_new(drawn, sink);
}

/* ---- Counting rows, and choosing what to draw ---- */

static void start_counting(struct conversion_state *state)
{
    const struct timeline_options *options = &state->options->timeline;
    const struct window shown = timeline_shown(state->inputs.model, options);
    row_counts_init(&state->rows, shown, options->min_call_ns);
    if (window_ns(shown))
        *vec_add(&state->drawn) = shown;
    start_stitching(state, row_counts_span_sink(&state->rows));
}

static void count_stall(void *context, struct window stall)
{
    struct conversion_state *state = context;
    struct window *hull = vec_last(&state->stall_times);
    *hull = window_hull(*hull, stall);
    row_counts_add_stall(&state->rows, stall);
}

static void count_stalls(struct conversion_state *state, const struct analysis *analysis)
{
    *vec_add(&state->stall_times) = (struct window){UINT64_MAX, 0};
    analysis_each_stall_time(analysis, count_stall, state);
}

static void count_paths(struct conversion_state *state)
{
    row_counts_add_paths(&state->rows, state->conversion->report,
                         state->options->timeline.limit_rows);
}

static bool is_over_limit(const struct conversion_state *state)
{
    const uint64_t limit_rows = state->options->timeline.limit_rows;
    return limit_rows && row_counts_total(&state->rows) > limit_rows;
}

/* False if everything fits. */
static bool choose_periods(struct conversion_state *state)
{
    const struct row_counts *rows = &state->rows;
    const uint64_t limit_rows = state->options->timeline.limit_rows;
    if (!is_over_limit(state))
        return false;
    struct periods *drawn = &state->drawn;
    vec_fini(drawn);
    *drawn = row_counts_choose(rows, state->conversion->report, limit_rows);

    struct omission *omission = &state->conversion->omission;
    *omission =
        (struct omission){.rows = row_counts_total(rows), .shown_ns = window_ns(rows->shown)};
    vec_foreach(period, drawn)
        omission->kept_ns += window_ns(*period);
    const bool keeps_start = drawn->count && drawn->items->start_ns == rows->shown.start_ns;
    const struct window example = row_counts_period_from(
        rows, keeps_start ? drawn->items->end_ns : rows->shown.start_ns, limit_rows);
    const uint64_t start_ns = state->inputs.model->start_ns;
    omission->example = (struct window){example.start_ns - start_ns, example.end_ns - start_ns};
    return true;
}

/* ---- Drawing ---- */

static void start_drawing(struct conversion_state *state)
{
    const struct conversion_options *options = state->options;
    const bool omits = choose_periods(state);
    state->timeline = timeline_new(options->timeline_fd, &state->inputs, &options->timeline,
                                   omits ? &state->drawn : NULL);
    start_stitching(state, timeline_span_sink(state->timeline));
}

static void draw_stall(void *context, const struct thread *thread, const struct finding *stall)
{
    timeline_add_stall(context, thread, stall);
}

static void draw_stalls(const struct conversion_state *state, struct analysis *analysis)
{
    analysis_each_stall(analysis, timeline_window(state->timeline),
                        &(struct stall_sink){draw_stall, state->timeline});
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
    struct conversion_state *state;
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
    if (is_over_limit(draft->state))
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
static bool discard_draft(struct conversion_state *state)
{
    const int fd = state->options->timeline_fd;
    struct error ignored;
    timeline_finish(state->timeline, "", &ignored);
    state->timeline = NULL;
    return ftruncate(fd, 0) == 0 && !lseek(fd, 0, SEEK_SET);
}

static void draw_what_fits(struct conversion_state *state)
{
    const struct model *model = state->inputs.model;
    struct span_inputs inputs = state->inputs;
    start_drawing(state);
    timeline_add_model(state->timeline, model);
    struct pt_window *decoded = decode_only(&inputs, &state->drawn);
    inputs.notifier = NULL;
    const struct span_sink drawer = timeline_span_sink(state->timeline);
    if (state->conversion->omission.rows)
        stitcher_add_model(state->stitcher, &inputs);
    else
        spans_generate(&inputs, &drawer, &(struct call_counts){0});
    free(decoded);
}

/*
 * Most timelines that might pass the limit do not, so one is drawn as its spans are counted. They
 * are generated a second time only if it does, or if the output cannot be taken back.
 */
static int convert_large_model(struct conversion_state *state, struct error *error)
{
    const struct conversion_options *options = state->options;
    const struct model *model = state->inputs.model;
    struct span_inputs inputs = state->inputs;
    struct analysis *analysis = analysis_new(model, &options->report);
    start_counting(state);
    row_counts_add_model(&state->rows, model);
    struct first_draft draft = {state, .counter = row_counts_span_sink(&state->rows)};
    if (can_start_over(options->timeline_fd) && !is_over_limit(state)) {
        state->timeline = timeline_start(options->timeline_fd, &inputs, &options->timeline);
        draft.drawer = timeline_span_sink(state->timeline);
    }
    struct pt_window *decoded = decode_only(&inputs, &state->drawn);
    analysis_follow_calls(analysis, &inputs,
                          &(struct span_sink){draft_edges, &draft, draft_frequency});
    free(decoded);
    state->conversion->report = analysis_report(analysis);
    count_stalls(state, analysis);
    count_paths(state);

    int result = 0;
    if (state->timeline && is_over_limit(state) && !discard_draft(state))
        result = write_error(error, errno, options->timeline_name);
    else if (!state->timeline)
        draw_what_fits(state);
    if (!result) {
        draw_stalls(state, analysis);
        timeline_add_report(state->timeline, state->conversion->report);
    }
    analysis_free(analysis);
    return result;
}

static int convert_model(struct conversion_state *state, struct error *error)
{
    const struct conversion_options *options = state->options;
    const uint64_t limit_rows = options->timeline.limit_rows;
    if (counts_rows(state) && rows_at_most(&state->inputs, options->report.min_stall_ns) >
                                  limit_rows - paths_row_budget(limit_rows))
        return convert_large_model(state, error);
    if (wants_timeline(state))
        state->timeline = timeline_start(options->timeline_fd, &state->inputs, &options->timeline);
    state->conversion->report = pipeline_run(&state->inputs, &options->report, state->timeline);
    return 0;
}

/* ---- A series of models ---- */

static void learn_from(void *context, const struct model *model)
{
    struct conversion_state *state = context;
    state->is_series = true;
    analysis_learn(&state->lessons, model, &state->options->report);
}

static void report_on(void *context, const struct model *model)
{
    struct conversion_state *state = context;
    struct analysis *analysis =
        analysis_new_in_series(model, &state->options->report, &state->lessons);
    struct report *earlier = state->conversion->report, *later = analysis_report(analysis);
    if (wants_timeline(state)) {
        count_stalls(state, analysis);
        row_counts_add_model(&state->rows, model);
    }
    analysis_free(analysis);
    state->conversion->report = earlier ? report_merge(earlier, later) : later;
    if (earlier) {
        report_free(earlier);
        report_free(later);
    }
    const struct span_inputs inputs = inputs_with(state, model);
    if (counts_rows(state))
        stitcher_add_model(state->stitcher, &inputs);
}

static void draw(void *context, const struct model *model)
{
    struct conversion_state *state = context;
    const struct span_inputs inputs = inputs_with(state, model);
    timeline_add_model(state->timeline, model);
    stitcher_add_model(state->stitcher, &inputs);
    const size_t index = state->models_drawn++;
    if (index >= state->stall_times.count || !window_ns(state->stall_times.items[index]) ||
        !periods_touch(&state->drawn, state->stall_times.items[index]))
        return;
    struct analysis *analysis =
        analysis_new_in_series(model, &state->options->report, &state->lessons);
    analysis_adopt_report(analysis, state->conversion->report);
    draw_stalls(state, analysis);
    analysis_free(analysis);
}

/* The first reading has given all the warnings. */
static int read_again(struct conversion_state *state, void (*take)(void *, const struct model *),
                      struct error *error)
{
    struct recording *recording = state->conversion->recording;
    struct recording_options reading = state->options->reading;
    reading.notifier = NULL;
    reading.windows = &state->windows;
    state->windows.take = take;
    const int result = recording_read_again(recording, state->options->input_name, &reading, error);
    if (!result)
        take(state, recording->model);
    return result;
}

static int convert_series(struct conversion_state *state, struct error *error)
{
    struct conversion *conversion = state->conversion;
    struct model *outline = conversion->recording->model;
    learn_from(state, outline);
    model_drop_events(outline);
    conversion->recording->model = NULL;
    state->windows.outline = outline;
    state->inputs.progress = NULL; /* the reader shows it */
    if (wants_timeline(state))
        start_counting(state);
    int result = read_again(state, report_on, error);
    if (result) {
        report_free(conversion->report);
        conversion->report = NULL;
    } else if (wants_timeline(state)) {
        count_paths(state);
        start_drawing(state);
        result = read_again(state, draw, error);
        if (!result)
            timeline_add_report(state->timeline, conversion->report);
    }
    model_free(outline);
    return result;
}

static int convert(struct conversion_state *state, int input_fd, struct error *error)
{
    const struct conversion_options *options = state->options;
    struct recording_options reading = options->reading;
    reading.windows = options->sizes.window_bytes ? &state->windows : NULL;
    const int result = recording_open(input_fd, options->input_name, &reading,
                                      &state->conversion->recording, error);
    struct recording *recording = state->conversion->recording;
    if (result || !recording->model)
        return result;
    state->inputs = (struct span_inputs){
        .model = recording->model,
        .modules = recording->modules,
        .functions = recording->functions,
        .pt = &recording->pt,
        .branches = &recording->branches,
        .pt_options = options->pt,
        .notifier = reading.notifier,
        .progress = reading.progress,
    };
    if (state->is_series)
        return convert_series(state, error);
    return convert_model(state, error);
}

int conversion_run(struct conversion *conversion, int input_fd,
                   const struct conversion_options *options, struct error *error)
{
    *conversion = (struct conversion){0};
    struct conversion_state state = {
        .conversion = conversion,
        .options = options,
        .windows = {.sizes = options->sizes, .take = learn_from, .context = &state},
    };
    int result = convert(&state, input_fd, error);
    if (state.timeline) {
        struct error later;
        const int written =
            timeline_finish(state.timeline, options->timeline_name, result ? &later : error);
        result = result ? result : written;
    }
    stitcher_free(state.stitcher);
    row_counts_fini(&state.rows);
    lessons_fini(&state.lessons);
    vec_fini(&state.drawn);
    vec_fini(&state.stall_times);
    return result;
}

void conversion_fini(struct conversion *conversion)
{
    report_free(conversion->report);
    recording_free(conversion->recording);
}

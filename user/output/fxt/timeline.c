#include "output/fxt/timeline.h"

#include "base/output_file.h"
#include "base/text.h"
#include "output/fxt/draw_findings.h"
#include "output/fxt/draw_goroutines.h"
#include "output/fxt/draw_paths.h"
#include "output/fxt/draw_sched.h"
#include "output/fxt/draw_spans.h"
#include "output/fxt/draw_verdict.h"
#include "output/fxt/sched_replay.h"
#include "spans/losses.h"

/* Perfetto refuses a whole file in which ftrace events name a CPU beyond these. */
#define FTRACE_CPU_LIMIT 1024

struct timeline {
    struct canvas canvas;
    struct span_drawer *spans;
    struct goroutine_tracks goroutine_tracks;
    enum sched_records sched_records;
    uint32_t limit_rows;
    const struct progress *progress;
};

/* Slices of one track may not overlap, so a gap starts no earlier than the last one ended. */
static void draw_gaps(struct canvas *canvas)
{
    struct tracks *tracks = canvas->tracks;
    struct map track_end_ns = {0};
    vec_foreach(gap, &canvas->model->gaps) {
        if (!canvas_shows(canvas, gap->start_ns, gap->end_ns) ||
            !periods_touch(canvas->kept, (struct window){gap->start_ns, gap->end_ns}))
            continue;
        const uint64_t key = (uint64_t)gap->what << 16 | gap->cpu;
        const uint64_t start_ns =
            max_u64(canvas_clamp(canvas, gap->start_ns), map_get(&track_end_ns, key));
        const uint64_t end_ns = max_u64(canvas_clamp(canvas, gap->end_ns), start_ns);
        map_set(&track_end_ns, key, end_ns);

        const struct track_ref track = canvas_gap_track(canvas, gap->cpu, gap->what);
        tracks_arg_int(tracks, "count", (int64_t)gap->count);
        if (gap->cpu != CPU_UNKNOWN)
            tracks_arg_int(tracks, "cpu", gap->cpu);
        tracks_event(tracks, track, TRACK_BEGIN, "gap", loss_text(gap->what), start_ns);
        tracks_end(tracks, track, end_ns);
    }
    map_fini(&track_end_ns);
}

static void draw_note(struct canvas *canvas, enum note_track kind, const char *text,
                      struct window window)
{
    if (!window_ns(window))
        return;
    struct tracks *tracks = canvas->tracks;
    const struct track_ref track = canvas_note_track(canvas, kind);
    if (kind == NOTE_LEFT_OUT) {
        tracks_arg_int(tracks, "from_ns", (int64_t)(window.start_ns - canvas->model->start_ns));
        tracks_arg_int(tracks, "to_ns", (int64_t)(window.end_ns - canvas->model->start_ns));
    }
    tracks_event(tracks, track, TRACK_BEGIN, "note", text, window.start_ns);
    tracks_end(tracks, track, window.end_ns);
}

static void draw_notes(struct canvas *canvas)
{
    const struct window shown = {canvas->start_ns, canvas->end_ns};
    if (canvas->model->lacks_times)
        draw_note(canvas, NOTE_NO_TIMES, "the input has no times: samples are evenly spaced",
                  shown);
    const struct periods *kept = canvas->kept;
    for (size_t i = 0; kept && i <= kept->count; i++)
        draw_note(canvas, NOTE_LEFT_OUT, "left out: over --timeline-limit",
                  (struct window){i ? kept->items[i - 1].end_ns : shown.start_ns,
                                  i < kept->count ? kept->items[i].start_ns : shown.end_ns});
}

struct window timeline_shown(const struct model *model, const struct timeline_options *options)
{
    const uint64_t length_ns = model->end_ns - model->start_ns;
    const uint64_t to_ns = options->to_ns ? min_u64(options->to_ns, length_ns) : length_ns;
    return (struct window){model->start_ns + min_u64(options->from_ns, to_ns),
                           model->start_ns + to_ns};
}

struct timeline *timeline_new(int fd, const struct span_inputs *inputs,
                              const struct timeline_options *options, const struct periods *kept)
{
    const struct model *model = inputs->model;
    const struct window shown = timeline_shown(model, options);
    if (!window_ns(shown) && options->from_ns)
        notify(inputs->notifier, "the timeline is empty: it ends after %s, so lower --from",
               text_duration(shown.end_ns - model->start_ns).text);
    struct timeline *timeline = xmalloc(sizeof(*timeline));
    *timeline = (struct timeline){
        .canvas = {.fxt = fxt_new(fd, options->gzip, options->jobs),
                   .model = model,
                   .start_ns = shown.start_ns,
                   .end_ns = shown.end_ns,
                   .kept = kept},
        .sched_records = options->sched_records,
        .limit_rows = options->limit_rows,
        .progress = inputs->progress,
    };
    if (options->sched_records == SCHED_RECORDS_PERFETTO && model->cpus.count > FTRACE_CPU_LIMIT) {
        notify(inputs->notifier, "Perfetto takes its own scheduling records for 1,024 CPUs at "
                                 "most, so the timeline has those of --sched-records native");
        timeline->sched_records = SCHED_RECORDS_NATIVE;
    }
    timeline->canvas.tracks = tracks_new(
        timeline->canvas.fxt, options->sched_records == SCHED_RECORDS_NATIVE, shown.start_ns);
    canvas_name_tasks(&timeline->canvas);
    draw_notes(&timeline->canvas);
    timeline->spans = span_drawer_new(&timeline->canvas, options->min_call_ns);
    return timeline;
}

void timeline_add_model(struct timeline *timeline, const struct model *model)
{
    struct canvas *canvas = &timeline->canvas;
    canvas->model = model;
    if (timeline->sched_records == SCHED_RECORDS_NATIVE)
        draw_sched_native(canvas, timeline->progress);
    else
        draw_sched_perfetto(canvas, timeline->progress);
    draw_goroutine_calls(canvas, &timeline->goroutine_tracks);
    if (model_is_last(model))
        draw_gaps(canvas);
}

struct timeline *timeline_start(int fd, const struct span_inputs *inputs,
                                const struct timeline_options *options)
{
    struct timeline *timeline = timeline_new(fd, inputs, options, NULL);
    timeline_add_model(timeline, inputs->model);
    return timeline;
}

struct window timeline_window(const struct timeline *timeline)
{
    return (struct window){timeline->canvas.start_ns, timeline->canvas.end_ns};
}

struct span_sink timeline_span_sink(struct timeline *timeline)
{
    return span_drawer_sink(timeline->spans);
}

void timeline_add_stall(struct timeline *timeline, const struct thread *thread,
                        const struct finding *stall)
{
    if (periods_touch(timeline->canvas.kept, stall->window))
        draw_stall(&timeline->canvas, thread, stall);
}

void timeline_add_report(struct timeline *timeline, const struct report *report)
{
    draw_verdict(&timeline->canvas, report, timeline->limit_rows);
    draw_triggers(&timeline->canvas, report);
    draw_paths(&timeline->canvas, report, timeline->limit_rows);
}

int timeline_finish(struct timeline *timeline, const char *name, struct error *error)
{
    tracks_finish(timeline->canvas.tracks);
    span_drawer_free(timeline->spans);
    vec_fini(&timeline->goroutine_tracks);
    sched_replay_forget(&timeline->canvas);
    map_fini(&timeline->canvas.named);
    map_fini(&timeline->canvas.stalled_until_ns);
    string_pool_fini(&timeline->canvas.constants);
    const int result = fxt_finish(timeline->canvas.fxt);
    free(timeline);
    return result < 0 ? write_error(error, -result, name) : 0;
}

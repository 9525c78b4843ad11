#include "output/fxt/timeline.h"

#include "base/output_file.h"
#include "base/text.h"
#include "output/fxt/draw_findings.h"
#include "output/fxt/draw_sched.h"
#include "output/fxt/draw_spans.h"
#include "spans/losses.h"

/* Perfetto refuses a whole file in which ftrace events name a CPU beyond these. */
#define FTRACE_CPU_LIMIT 1024

struct timeline {
    struct canvas canvas;
    struct span_drawer *spans;
};

/* Slices of one track may not overlap, so a gap starts no earlier than the last one ended. */
static void draw_gaps(struct canvas *canvas)
{
    struct fxt *fxt = canvas->fxt;
    struct map track_end_ns = {0};
    vec_foreach(gap, &canvas->model->gaps) {
        if (!canvas_shows(canvas, gap->start_ns, gap->end_ns))
            continue;
        const uint64_t key = (uint64_t)gap->what << 16 | gap->cpu;
        const uint64_t start_ns =
            max_u64(canvas_clamp(canvas, gap->start_ns), map_get(&track_end_ns, key));
        const uint64_t end_ns = max_u64(canvas_clamp(canvas, gap->end_ns), start_ns);
        map_set(&track_end_ns, key, end_ns);

        const fxt_thread track = canvas_gap_track(canvas, gap->cpu, gap->what);
        const uint64_t header = fxt_event_header(FXT_BEGIN, track, fxt_constant(fxt, "gap"),
                                                 fxt_constant(fxt, loss_text(gap->what)));
        fxt_arg_int(fxt, "count", (int64_t)gap->count);
        if (gap->cpu != CPU_UNKNOWN)
            fxt_arg_int(fxt, "cpu", gap->cpu);
        fxt_event(fxt, header, start_ns);
        fxt_bare_event(fxt, fxt_event_header(FXT_END, track, 0, 0), end_ns);
    }
    map_fini(&track_end_ns);
}

static void draw_sched(struct canvas *canvas, const struct span_inputs *inputs,
                       enum sched_records records)
{
    if (records == SCHED_RECORDS_PERFETTO && canvas->model->cpus.count > FTRACE_CPU_LIMIT) {
        notify(inputs->notifier, "Perfetto takes its own scheduling records for 1,024 CPUs at "
                                 "most, so the timeline has those of --sched-records native");
        records = SCHED_RECORDS_NATIVE;
    }
    if (records == SCHED_RECORDS_NATIVE)
        draw_sched_native(canvas, inputs->progress);
    else
        draw_sched_perfetto(canvas, inputs->progress);
}

struct timeline *timeline_start(int fd, const struct span_inputs *inputs,
                                const struct timeline_options *options)
{
    const struct model *model = inputs->model;
    const uint64_t length_ns = model->end_ns - model->start_ns;
    const uint64_t to_ns = options->to_ns ? min_u64(options->to_ns, length_ns) : length_ns;
    if (options->from_ns >= to_ns && options->from_ns)
        notify(inputs->notifier, "the timeline is empty: it ends after %s, so lower --from",
               text_duration(to_ns).text);
    struct timeline *timeline = xcalloc(1, sizeof(*timeline));
    struct canvas *canvas = &timeline->canvas;
    *canvas = (struct canvas){
        .fxt = fxt_new(fd, options->gzip, options->jobs),
        .model = model,
        .start_ns = model->start_ns + min_u64(options->from_ns, to_ns),
        .end_ns = model->start_ns + to_ns,
    };
    canvas_name_tasks(canvas);
    draw_sched(canvas, inputs, options->sched_records);
    draw_gaps(canvas);
    timeline->spans = span_drawer_new(canvas, options->min_call_ns, inputs->notifier);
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
    draw_stall(&timeline->canvas, thread, stall);
}

void timeline_add_triggers(struct timeline *timeline, const struct report *report)
{
    draw_triggers(&timeline->canvas, report);
}

int timeline_finish(struct timeline *timeline, const char *name, struct error *error)
{
    span_drawer_free(timeline->spans);
    map_fini(&timeline->canvas.named);
    const int result = fxt_finish(timeline->canvas.fxt);
    free(timeline);
    return result < 0 ? write_error(error, -result, name) : 0;
}

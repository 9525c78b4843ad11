#include "output/fxt/timeline.h"

#include "analysis/exact_stacks.h"
#include "base/output_file.h"
#include "base/text.h"
#include "output/fxt/draw_sched.h"
#include "output/fxt/draw_spans.h"
#include "output/fxt/draw_stalls.h"
#include "output/triggers.h"
#include "spans/losses.h"

/* Perfetto refuses a whole file in which ftrace events name a CPU beyond these. */
#define FTRACE_CPU_LIMIT 1024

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

static void draw_spans(struct canvas *canvas, const struct span_inputs *inputs,
                       struct report *report, uint64_t min_call_ns, struct call_counts *counts)
{
    struct span_drawer *drawer = span_drawer_new(canvas, min_call_ns, inputs->notifier);
    const struct span_sink sink = span_drawer_sink(drawer);
    const struct pt_window shown = {canvas->start_ns, canvas->end_ns};
    struct span_inputs wanted = *inputs;
    if (shown.start_ns > canvas->model->start_ns || shown.end_ns < canvas->model->end_ns) {
        wanted.pt_options.windows = &shown;
        wanted.pt_options.window_count = 1;
    }
    exact_stacks_generate(report, &wanted, &sink, counts);
    span_drawer_free(drawer);
}

int timeline_write(int fd, const char *name, const struct span_inputs *inputs,
                   struct report *report, const struct timeline_options *options,
                   struct call_counts *counts, struct error *error)
{
    const struct model *model = report->model;
    const uint64_t length_ns = model->end_ns - model->start_ns;
    const uint64_t to_ns = options->to_ns ? min_u64(options->to_ns, length_ns) : length_ns;
    if (options->from_ns >= to_ns && options->from_ns)
        notify(inputs->notifier, "the timeline is empty: it ends after %s, so lower --from",
               text_duration(to_ns).text);
    struct canvas canvas = {
        .fxt = fxt_new(fd, options->gzip, options->jobs),
        .model = model,
        .start_ns = model->start_ns + min_u64(options->from_ns, to_ns),
        .end_ns = model->start_ns + to_ns,
    };
    canvas_name_tasks(&canvas);
    draw_sched(&canvas, inputs, options->sched_records);
    draw_gaps(&canvas);
    draw_spans(&canvas, inputs, report, options->min_call_ns, counts);
    draw_stalls(&canvas, report);
    draw_triggers(&canvas, report);
    map_fini(&canvas.named);
    const int result = fxt_finish(canvas.fxt);
    return result < 0 ? write_error(error, -result, name) : 0;
}

#include "output/fxt/draw_findings.h"

/* An FXT event has room for 15 arguments. */
#define MAX_LINES 11

/* Slices of one track may not overlap, though two models may disagree on where a stall ends. */
static struct window take_room(struct canvas *canvas, const struct thread *thread,
                               struct window stall)
{
    const uint64_t key = (uint64_t)(thread - canvas->model->threads.items);
    stall.start_ns =
        max_u64(canvas_clamp(canvas, stall.start_ns), map_get(&canvas->stalled_until_ns, key));
    stall.end_ns = max_u64(canvas_clamp(canvas, stall.end_ns), stall.start_ns);
    map_set(&canvas->stalled_until_ns, key, stall.end_ns);
    return stall;
}

/* A flow needs a slice at each end, and a culprit may have none: an instant serves. */
static void draw_flow(struct canvas *canvas, const struct thread *thread,
                      const struct finding *stall, struct window shown)
{
    struct fxt *fxt = canvas->fxt;
    const uint64_t flow = ++canvas->flows;
    const struct report_culprit *culprit = stall->culprits.items;
    const uint64_t from_ns = min_u64(canvas_clamp(canvas, culprit->start_ns), shown.end_ns - 1);
    const fxt_string category = fxt_constant(fxt, "culprit");
    const fxt_string name = fxt_constant(fxt, "culprit");
    const fxt_thread source = fxt_thread_ref(fxt, culprit->task.pid, culprit->task.tid);
    fxt_arg_constant(fxt, "cause", canvas_constant(canvas, stall->parts.items[0].cause));
    fxt_arg_int(fxt, "stalled_tid", stall->task.tid);
    fxt_arg_int(fxt, "share_ns", (int64_t)culprit->share_ns);
    fxt_event(fxt, fxt_event_header(FXT_INSTANT, source, category, name), from_ns);
    fxt_flow(fxt, fxt_event_header(FXT_FLOW_BEGIN, source, category, name), from_ns, flow);
    fxt_flow(fxt,
             fxt_event_header(FXT_FLOW_END, canvas_stall_track(canvas, thread), category, name),
             max_u64(from_ns, shown.start_ns), flow);
}

void draw_stall(struct canvas *canvas, const struct thread *thread, const struct finding *stall)
{
    struct fxt *fxt = canvas->fxt;
    const struct window shown = take_room(canvas, thread, stall->window);
    const fxt_thread track = canvas_stall_track(canvas, thread);
    const uint64_t header =
        fxt_event_header(FXT_BEGIN, track, fxt_constant(fxt, "stall"),
                         fxt_constant(fxt, canvas_constant(canvas, stall->parts.items[0].cause)));
    fxt_arg_int(fxt, "tid", stall->task.tid);
    fxt_arg_int(fxt, "stalled_ns", (int64_t)stall->duration_ns);
    if (stall->task.title && thread->owner->titles.count > 1 && stall->lines.count < MAX_LINES)
        fxt_arg_text(fxt, "title", stall->task.title);
    if (stall->place.is_partial)
        fxt_arg_true(fxt, "stack_is_partial");
    if (stall->place.is_inferred)
        fxt_arg_true(fxt, "stack_is_inferred");
    for (size_t i = 0; i < min_u64(stall->lines.count, MAX_LINES); i++)
        fxt_arg_text(fxt, canvas_constant(canvas, stall->lines.items[i].key),
                     stall->lines.items[i].text);
    fxt_event(fxt, header, shown.start_ns);
    if (stall->culprits.count && window_ns(shown))
        draw_flow(canvas, thread, stall, shown);
    fxt_bare_event(fxt, fxt_event_header(FXT_END, canvas_stall_track(canvas, thread), 0, 0),
                   shown.end_ns);
}

static void draw_trigger(struct canvas *canvas, const struct report_trigger *trigger)
{
    struct fxt *fxt = canvas->fxt;
    const struct finding *timed = trigger->timed;
    const fxt_thread track = canvas_trigger_track(canvas, timed->task.pid);
    const fxt_string category = fxt_constant(fxt, "trigger");
    if (timed->task.name)
        fxt_arg_int(fxt, "tid", timed->task.tid);
    if (trigger->signal)
        fxt_arg_text(fxt, "signal", trigger->signal);
    if (trigger->has_indicator) {
        fxt_arg_int(fxt, "start_tsc", (int64_t)trigger->start_tsc);
        fxt_arg_int(fxt, "value", trigger->value);
    }
    if (trigger->has_pt) {
        fxt_arg_int(fxt, "pt_before_ns", (int64_t)trigger->pt_before_ns);
        fxt_arg_int(fxt, "pt_after_ns", (int64_t)trigger->freeze_delay_ns);
    }
    fxt_event(fxt,
              fxt_event_header(timed->duration_ns ? FXT_BEGIN : FXT_INSTANT, track, category,
                               fxt_string_once(fxt, trigger->spec)),
              canvas_clamp(canvas, timed->window.start_ns));
    if (timed->duration_ns)
        fxt_bare_event(fxt, fxt_event_header(FXT_END, track, 0, 0),
                       canvas_clamp(canvas, timed->window.end_ns));
}

void draw_triggers(struct canvas *canvas, const struct report *report)
{
    vec_foreach(trigger, &report->triggers)
        if (canvas_shows(canvas, trigger->timed->window.start_ns, trigger->timed->window.end_ns))
            draw_trigger(canvas, trigger);
}

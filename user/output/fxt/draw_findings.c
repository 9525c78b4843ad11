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

/*
 * A flow needs a slice at each end, and a culprit may have none: an instant serves. A culprit may
 * come late into a stall, and a flow runs forwards, so the stall takes it at its end.
 */
static void draw_flow(struct canvas *canvas, const struct finding *stall, uint64_t end_ns)
{
    struct tracks *tracks = canvas->tracks;
    const struct report_culprit *culprit = stall->culprits.items;
    tracks_arg_text(tracks, "cause", stall->parts.items[0].cause);
    tracks_arg_int(tracks, "stalled_tid", stall->task.tid);
    tracks_arg_int(tracks, "share_ns", (int64_t)culprit->share_ns);
    tracks_flow(tracks, FXT_FLOW_BEGIN, ++canvas->flows);
    tracks_event(tracks, (struct track_ref){.owner = {culprit->task.pid, culprit->task.tid}},
                 TRACK_INSTANT, "culprit", "culprit",
                 min_u64(canvas_clamp(canvas, culprit->start_ns), end_ns - 1));
    tracks_flow(tracks, FXT_FLOW_END, canvas->flows);
}

void draw_stall(struct canvas *canvas, const struct thread *thread, const struct finding *stall)
{
    struct tracks *tracks = canvas->tracks;
    const struct window shown = take_room(canvas, thread, stall->window);
    const struct track_ref track = canvas_stall_track(canvas, thread);
    tracks_arg_int(tracks, "tid", stall->task.tid);
    tracks_arg_int(tracks, "stalled_ns", (int64_t)stall->duration_ns);
    if (stall->task.title && thread->owner->titles.count > 1 && stall->lines.count < MAX_LINES)
        tracks_arg_text(tracks, "title", stall->task.title);
    if (stall->place.is_partial)
        tracks_arg_true(tracks, "stack_is_partial");
    if (stall->place.is_inferred)
        tracks_arg_true(tracks, "stack_is_inferred");
    for (size_t i = 0; i < min_u64(stall->lines.count, MAX_LINES); i++)
        tracks_arg_text(tracks, canvas_constant(canvas, stall->lines.items[i].key),
                        stall->lines.items[i].text);
    tracks_event(tracks, track, TRACK_BEGIN, "stall", stall->parts.items[0].cause, shown.start_ns);
    if (stall->culprits.count && window_ns(shown))
        draw_flow(canvas, stall, shown.end_ns);
    tracks_end(tracks, track, shown.end_ns);
}

static void draw_trigger(struct canvas *canvas, const struct report_trigger *trigger)
{
    struct tracks *tracks = canvas->tracks;
    const struct finding *timed = trigger->timed;
    const struct track_ref track =
        canvas_trigger_track(canvas, (struct task_id){timed->task.pid, timed->task.tid});
    if (timed->task.name)
        tracks_arg_int(tracks, "tid", timed->task.tid);
    if (trigger->signal)
        tracks_arg_text(tracks, "signal", trigger->signal);
    if (trigger->has_indicator) {
        tracks_arg_int(tracks, "start_tsc", (int64_t)trigger->start_tsc);
        tracks_arg_int(tracks, "value", trigger->value);
    }
    if (trigger->has_pt) {
        tracks_arg_int(tracks, "pt_before_ns", (int64_t)trigger->pt_before_ns);
        tracks_arg_int(tracks, "pt_after_ns", (int64_t)trigger->freeze_delay_ns);
    }
    tracks_event(tracks, track, timed->duration_ns ? TRACK_BEGIN : TRACK_INSTANT, "trigger",
                 trigger->spec, canvas_clamp(canvas, timed->window.start_ns));
    if (timed->duration_ns)
        tracks_end(tracks, track, canvas_clamp(canvas, timed->window.end_ns));
}

void draw_triggers(struct canvas *canvas, const struct report *report)
{
    vec_foreach(trigger, &report->triggers)
        if (canvas_shows(canvas, trigger->timed->window.start_ns, trigger->timed->window.end_ns))
            draw_trigger(canvas, trigger);
}

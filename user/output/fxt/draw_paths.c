/*
 * A path is one slice with its steps beneath it, and one flow. The flow binds to instants, as a
 * thread need not have a slice where the path reaches or leaves it. A viewer draws a flow from the
 * end of a slice unless it leads into that slice, so the first instant is within the path's own.
 */
#include "output/fxt/draw_paths.h"

#include "output/fxt/paths.h"

#include <string.h>

#define NAME_COLUMNS 80

/* A track, and until when it is taken. Slices of one track may not overlap. */
struct path_track {
    struct track_ref track;
    uint64_t taken_until_ns;
};

struct path_tracks {
    VEC(struct path_track); /* of one thread */
};

/* An instant that the latest flow goes through, or ends at. */
static void draw_waypoint(struct canvas *canvas, enum fxt_event_kind flow_kind,
                          struct track_ref track, const char *name, uint64_t time_ns)
{
    tracks_flow(canvas->tracks, flow_kind, canvas->flows);
    tracks_event(canvas->tracks, track, TRACK_INSTANT, "request", name, time_ns);
}

void add_place_args(struct canvas *canvas, struct report_task task,
                    const struct report_place *place)
{
    struct tracks *tracks = canvas->tracks;
    tracks_arg_int(tracks, "pid", task.pid);
    tracks_arg_int(tracks, "tid", task.tid);
    if (!place->stack)
        return;
    struct phrase frames = {0};
    for (const struct stack *frame = place->stack; frame; frame = frame->caller) {
        phrase_add(&frames, "%s", frame == place->stack ? "" : " < ");
        phrase_function(&frames, frame->function->name, NAME_COLUMNS);
    }
    tracks_arg_text(tracks, "stack", frames.text);
    if (place->is_partial)
        tracks_arg_true(tracks, "stack_is_partial");
    if (place->is_inferred)
        tracks_arg_true(tracks, "stack_is_inferred");
}

static void add_step_args(struct canvas *canvas, const struct report_step *step)
{
    struct tracks *tracks = canvas->tracks;
    tracks_arg_text(tracks, "cause", step->cause);
    tracks_arg_text(tracks, "root_cause", step->root_cause);
    add_place_args(canvas, step->task, &step->place);
    if (step->peer) {
        tracks_arg_text(tracks, "peer", step->peer);
        tracks_arg_int(tracks, "retransmits", step->retransmits);
    }
    if (step->culprits.count) {
        struct phrase culprit = {0};
        phrase_task(&culprit, step->culprits.items->task);
        phrase_place(&culprit, &step->culprits.items->place);
        tracks_arg_text(tracks, "culprit", culprit.text);
    }
    if (step->is_estimate)
        tracks_arg_true(tracks, "is_estimate");
}

void draw_step(struct canvas *canvas, struct track_ref track, const char *category,
               const struct report_step *step, struct window shown)
{
    struct phrase name = {0};
    phrase_add(&name, "%s%s", step->is_estimate ? "mostly " : "", step->cause);
    if (strcmp(step->cause, step->root_cause) != 0)
        phrase_add(&name, " (%s)", step->root_cause);
    phrase_add(&name, ": ");
    phrase_task(&name, step->task);
    phrase_place(&name, &step->place);
    add_step_args(canvas, step);
    tracks_event(canvas->tracks, track, TRACK_BEGIN, category, name.text, shown.start_ns);
    tracks_end(canvas->tracks, track, shown.end_ns);
}

static void draw_steps(struct canvas *canvas, const struct finding *finding, struct track_ref track,
                       struct window shown)
{
    vec_foreach(step, &finding->path) {
        const struct window part = window_clip(step->window, shown);
        if (!window_ns(part))
            continue;
        const struct track_ref own = {.owner = {step->task.pid, step->task.tid}};
        draw_step(canvas, track, "request", step, part);
        if (part.start_ns == shown.start_ns || step_is_handed_over(step - 1))
            draw_waypoint(canvas, FXT_FLOW_STEP, own, "path in", part.start_ns);
        const bool is_last = part.end_ns == shown.end_ns;
        if (is_last || step_is_handed_over(step))
            draw_waypoint(canvas, is_last ? FXT_FLOW_END : FXT_FLOW_STEP, own, "path out",
                          part.end_ns);
    }
}

void add_finding_args(struct canvas *canvas, const struct finding *finding)
{
    struct tracks *tracks = canvas->tracks;
    tracks_arg_int(tracks, "tid", finding->task.tid);
    tracks_arg_int(tracks, "duration_ns", (int64_t)finding->duration_ns);
    if (finding->peer)
        tracks_arg_text(tracks, "peer", finding->peer);
    for (size_t i = 0; i < finding->lines.count && tracks_have_room_for_arg(tracks); i++) {
        const struct report_line *line = &finding->lines.items[i];
        struct phrase text = {0};
        phrase_add(&text, "%s %s", line->label, line->text);
        tracks_arg_text(tracks, canvas_constant(canvas, line->key),
                        text.text + strspn(text.text, " "));
    }
}

static struct track_ref take_track(struct canvas *canvas, struct path_tracks *tracks,
                                   const struct shown_path *path, struct window shown)
{
    size_t index = 0;
    while (index < tracks->count && tracks->items[index].taken_until_ns > shown.start_ns)
        index++;
    const struct task_id owner = {path->finding->task.pid, path->finding->task.tid};
    if (index == tracks->count)
        vec_add(tracks)->track =
            canvas_new_track(canvas, owner, path->endpoint ? "slow requests" : "critical path");
    tracks->items[index].taken_until_ns = shown.end_ns;
    return tracks->items[index].track;
}

static void draw_path(struct canvas *canvas, struct path_tracks *tracks,
                      const struct shown_path *path)
{
    const struct finding *finding = path->finding;
    const struct window shown =
        window_clip(finding->window, (struct window){canvas->start_ns, canvas->end_ns});
    const struct track_ref track = take_track(canvas, tracks, path, shown);
    struct phrase command = {0};
    phrase_task(&command, finding->task);
    add_finding_args(canvas, finding);
    tracks_flow(canvas->tracks, FXT_FLOW_BEGIN, ++canvas->flows);
    tracks_event(canvas->tracks, track, TRACK_BEGIN, "request",
                 path->endpoint ? path->endpoint : command.text, shown.start_ns);
    draw_waypoint(canvas, FXT_FLOW_STEP, track, "path", shown.start_ns);
    draw_steps(canvas, finding, track, shown);
    tracks_end(canvas->tracks, track, shown.end_ns);
}

static int compare_starts(const void *left, const void *right)
{
    const struct finding *a = ((const struct shown_path *)left)->finding;
    const struct finding *b = ((const struct shown_path *)right)->finding;
    if (a->task.tid != b->task.tid)
        return compare_u64(a->task.tid, b->task.tid);
    return a->window.start_ns != b->window.start_ns
               ? compare_u64(a->window.start_ns, b->window.start_ns)
               : finding_compare(&a, &b);
}

void draw_paths(struct canvas *canvas, const struct report *report, uint64_t limit_rows)
{
    struct shown_paths paths =
        paths_choose(report, (struct window){canvas->start_ns, canvas->end_ns}, limit_rows);
    vec_sort(&paths, compare_starts);
    struct path_tracks tracks = {0};
    vec_foreach(path, &paths) {
        if (path != paths.items && path->finding->task.tid != path[-1].finding->task.tid)
            tracks.count = 0;
        draw_path(canvas, &tracks, path);
    }
    vec_fini(&tracks);
    vec_fini(&paths);
}

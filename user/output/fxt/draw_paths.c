/*
 * A path is one slice with its steps beneath it, and one flow. The flow binds to instants, as a
 * thread need not have a slice where the path reaches or leaves it. A viewer draws a flow from the
 * end of a slice unless it leads into that slice, so the first instant is within the path's own.
 */
#include "output/fxt/draw_paths.h"

#include "output/fxt/paths.h"
#include "report/phrase.h"

#include <string.h>

#define NAME_COLUMNS 80

/* A track, and until when it is taken. Slices of one track may not overlap. */
struct path_track {
    uint32_t tid;
    uint64_t taken_until_ns;
};

struct path_tracks {
    VEC(struct path_track); /* of one process */
};

static uint64_t header_of(struct canvas *canvas, enum fxt_event_kind kind, uint32_t pid,
                          uint32_t tid, fxt_string name)
{
    return fxt_event_header(kind, fxt_thread_ref(canvas->fxt, pid, tid),
                            fxt_constant(canvas->fxt, "request"), name);
}

/* An instant that the latest flow goes through, or ends at. */
static void draw_waypoint(struct canvas *canvas, enum fxt_event_kind flow_kind, uint32_t pid,
                          uint32_t tid, const char *constant, uint64_t time_ns)
{
    struct fxt *fxt = canvas->fxt;
    const fxt_string name = fxt_constant(fxt, constant);
    fxt_event(fxt, header_of(canvas, FXT_INSTANT, pid, tid, name), time_ns);
    fxt_flow(fxt, header_of(canvas, flow_kind, pid, tid, name), time_ns, canvas->flows);
}

static void add_stack(struct fxt *fxt, const struct report_place *place)
{
    if (!place->stack)
        return;
    struct phrase frames = {0};
    for (const struct stack *frame = place->stack; frame; frame = frame->caller) {
        phrase_add(&frames, "%s", frame == place->stack ? "" : " < ");
        phrase_function(&frames, frame->function->name, NAME_COLUMNS);
    }
    fxt_arg_text(fxt, "stack", frames.text);
    if (place->is_partial)
        fxt_arg_true(fxt, "stack_is_partial");
    if (place->is_inferred)
        fxt_arg_true(fxt, "stack_is_inferred");
}

static void add_step_args(struct fxt *fxt, const struct report_step *step)
{
    fxt_arg_int(fxt, "pid", step->task.pid);
    fxt_arg_int(fxt, "tid", step->task.tid);
    fxt_arg_text(fxt, "cause", step->cause);
    fxt_arg_text(fxt, "root_cause", step->root_cause);
    add_stack(fxt, &step->place);
    if (step->peer) {
        fxt_arg_text(fxt, "peer", step->peer);
        fxt_arg_int(fxt, "retransmits", step->retransmits);
    }
    if (step->culprits.count) {
        struct phrase culprit = {0};
        phrase_task(&culprit, step->culprits.items->task);
        phrase_place(&culprit, &step->culprits.items->place);
        fxt_arg_text(fxt, "culprit", culprit.text);
    }
    if (step->is_estimate)
        fxt_arg_true(fxt, "is_estimate");
}

/* "lock_wait (timer): postgres (83) in pg_sleep". */
static void draw_step(struct canvas *canvas, uint32_t pid, uint32_t track,
                      const struct report_step *step, struct window shown)
{
    struct fxt *fxt = canvas->fxt;
    struct phrase name = {0};
    phrase_add(&name, "%s%s", step->is_estimate ? "mostly " : "", step->cause);
    if (strcmp(step->cause, step->root_cause) != 0)
        phrase_add(&name, " (%s)", step->root_cause);
    phrase_add(&name, ": ");
    phrase_task(&name, step->task);
    phrase_place(&name, &step->place);
    const uint64_t header =
        header_of(canvas, FXT_BEGIN, pid, track, fxt_string_once(fxt, name.text));
    add_step_args(fxt, step);
    fxt_event(fxt, header, shown.start_ns);
    fxt_bare_event(fxt, header_of(canvas, FXT_END, pid, track, 0), shown.end_ns);
}

static void draw_steps(struct canvas *canvas, const struct finding *finding, uint32_t track,
                       struct window shown)
{
    vec_foreach(step, &finding->path) {
        const struct window part = window_clip(step->window, shown);
        if (!window_ns(part))
            continue;
        const struct report_task *task = &step->task;
        draw_step(canvas, finding->task.pid, track, step, part);
        if (part.start_ns == shown.start_ns || step_is_handed_over(step - 1))
            draw_waypoint(canvas, FXT_FLOW_STEP, task->pid, task->tid, "path in", part.start_ns);
        const bool is_last = part.end_ns == shown.end_ns;
        if (is_last || step_is_handed_over(step))
            draw_waypoint(canvas, is_last ? FXT_FLOW_END : FXT_FLOW_STEP, task->pid, task->tid,
                          "path out", part.end_ns);
    }
}

static void add_path_args(struct canvas *canvas, const struct finding *finding)
{
    struct fxt *fxt = canvas->fxt;
    fxt_arg_int(fxt, "tid", finding->task.tid);
    fxt_arg_int(fxt, "duration_ns", (int64_t)finding->duration_ns);
    if (finding->peer)
        fxt_arg_text(fxt, "peer", finding->peer);
    for (size_t i = 0; i < finding->lines.count && fxt->arg_count < FXT_MAX_ARGS; i++) {
        const struct report_line *line = &finding->lines.items[i];
        struct phrase text = {0};
        phrase_add(&text, "%s %s", line->label, line->text);
        fxt_arg_text(fxt, canvas_constant(canvas, line->key), text.text + strspn(text.text, " "));
    }
}

static uint32_t take_track(struct canvas *canvas, struct path_tracks *tracks,
                           const struct shown_path *path, struct window shown)
{
    size_t index = 0;
    while (index < tracks->count && tracks->items[index].taken_until_ns > shown.start_ns)
        index++;
    if (index == tracks->count)
        vec_add(tracks)->tid = canvas_new_path_track(
            canvas, path->finding->task.pid, path->endpoint ? "slow requests" : "critical path");
    tracks->items[index].taken_until_ns = shown.end_ns;
    return tracks->items[index].tid;
}

static void draw_path(struct canvas *canvas, struct path_tracks *tracks,
                      const struct shown_path *path)
{
    struct fxt *fxt = canvas->fxt;
    const struct finding *finding = path->finding;
    const struct window shown =
        window_clip(finding->window, (struct window){canvas->start_ns, canvas->end_ns});
    const uint32_t pid = finding->task.pid, track = take_track(canvas, tracks, path, shown);
    struct phrase command = {0};
    phrase_task(&command, finding->task);
    const fxt_string name = fxt_string_once(fxt, path->endpoint ? path->endpoint : command.text);
    const uint64_t header = header_of(canvas, FXT_BEGIN, pid, track, name);
    add_path_args(canvas, finding);
    fxt_event(fxt, header, shown.start_ns);
    fxt_flow(fxt, header_of(canvas, FXT_FLOW_BEGIN, pid, track, name), shown.start_ns,
             ++canvas->flows);
    draw_waypoint(canvas, FXT_FLOW_STEP, pid, track, "path", shown.start_ns);
    draw_steps(canvas, finding, track, shown);
    fxt_bare_event(fxt, header_of(canvas, FXT_END, pid, track, 0), shown.end_ns);
}

static int compare_starts(const void *left, const void *right)
{
    const struct finding *a = ((const struct shown_path *)left)->finding;
    const struct finding *b = ((const struct shown_path *)right)->finding;
    if (a->task.pid != b->task.pid)
        return compare_u64(a->task.pid, b->task.pid);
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
        if (path != paths.items && path->finding->task.pid != path[-1].finding->task.pid)
            tracks.count = 0;
        draw_path(canvas, &tracks, path);
    }
    vec_fini(&tracks);
    vec_fini(&paths);
}

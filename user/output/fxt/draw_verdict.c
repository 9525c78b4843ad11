#include "output/fxt/draw_verdict.h"

#include "base/text.h"
#include "output/fxt/draw_paths.h"
#include "output/fxt/paths.h"
#include "output/fxt/view.h"
#include "report/verdict.h"

#define MAX_THREADS 6
#define CULPRIT_ROLE "culprit "
/* A culprit or a step that had less than one such part of the finding is left to the arguments. */
#define TOLD_PARTS 50

struct verdict_thread {
    struct report_task task;
    struct track_ref track;
    uint64_t taken_until_ns;
};

struct verdict_drawer {
    struct canvas *canvas;
    uint64_t rows_left;
    struct window shown; /* of the finding */
    struct verdict_thread threads[MAX_THREADS];
    uint32_t thread_count;
};

static bool take_row(struct verdict_drawer *drawer)
{
    return drawer->rows_left && drawer->rows_left--;
}

static void raise_task(struct canvas *canvas, struct report_task task)
{
    if (task.name)
        tracks_raise(canvas->tracks, (struct task_id){task.pid, task.tid});
}

/* NULL if there are too many. Viewers sort these tracks by name, so each begins with its number. */
static struct verdict_thread *thread_for(struct verdict_drawer *drawer, struct report_task task,
                                         const char *role)
{
    for (uint32_t i = 0; i < drawer->thread_count; i++)
        if (drawer->threads[i].task.tid == task.tid && drawer->threads[i].task.pid == task.pid)
            return &drawer->threads[i];
    if (drawer->thread_count == MAX_THREADS || !task.name)
        return NULL;
    struct verdict_thread *thread = &drawer->threads[drawer->thread_count++];
    struct phrase name = {0};
    phrase_add(&name, "%u. %s", drawer->thread_count + 1, role);
    phrase_task(&name, task);
    *thread = (struct verdict_thread){
        .task = task,
        .track = canvas_verdict_track(drawer->canvas, drawer->thread_count + 1, name.text)};
    raise_task(drawer->canvas, task);
    return thread;
}

/* The thread whose track has been given that window, or NULL. One row is left for the details. */
static const struct verdict_thread *take_room(struct verdict_drawer *drawer,
                                              struct report_task task, const char *role,
                                              struct window window)
{
    struct verdict_thread *thread = drawer->rows_left > 1 ? thread_for(drawer, task, role) : NULL;
    if (!thread || thread->taken_until_ns > window.start_ns || !take_row(drawer))
        return NULL;
    thread->taken_until_ns = window.end_ns;
    return thread;
}

static void draw_slice(struct canvas *canvas, struct track_ref track, const char *name,
                       struct window window)
{
    tracks_event(canvas->tracks, track, TRACK_BEGIN, "verdict", name, window.start_ns);
    tracks_end(canvas->tracks, track, window.end_ns);
}

static bool is_worth_telling(const struct verdict_drawer *drawer, uint64_t share_ns)
{
    return share_ns && share_ns >= window_ns(drawer->shown) / TOLD_PARTS;
}

/* The report knows how much of a window a thread had, but not which moments, so the name says. */
static void draw_share(struct verdict_drawer *drawer, const char *role, const char *cause,
                       const struct report_culprit *share, struct window window)
{
    const struct verdict_thread *thread = is_worth_telling(drawer, share->share_ns)
                                              ? take_room(drawer, share->task, role, window)
                                              : NULL;
    if (!thread)
        return;
    struct phrase name = {0};
    phrase_add(&name, "%s: ", cause);
    phrase_task(&name, share->task);
    phrase_place(&name, &share->place);
    phrase_add(&name, ", for %s", text_duration(share->share_ns).text);
    add_place_args(drawer->canvas, share->task, &share->place);
    tracks_arg_int(drawer->canvas->tracks, "share_ns", (int64_t)share->share_ns);
    draw_slice(drawer->canvas, thread->track, name.text, window);
}

static void draw_culprit(struct verdict_drawer *drawer, const struct report_culprit *culprit,
                         struct window window)
{
    draw_share(drawer, CULPRIT_ROLE, "in the way", culprit, window);
}

/* So that a crowd of small steps does not use up the tracks. */
static void reserve_main_threads(struct verdict_drawer *drawer, const struct finding *finding)
{
    const struct report_step *longest = finding->path.items;
    vec_foreach(step, &finding->path) {
        if (window_ns(window_clip(step->window, drawer->shown)) >
            window_ns(drawer->shown) / (MAX_THREADS - 2))
            thread_for(drawer, step->task, "");
        if (window_ns(step->window) > window_ns(longest->window))
            longest = step;
    }
    if (!window_ns(window_clip(longest->window, drawer->shown)))
        return;
    thread_for(drawer, longest->task, "");
    if (longest->culprits.count)
        thread_for(drawer, longest->culprits.items->task, CULPRIT_ROLE);
}

/* The steps go first: they have more of a claim to a track's time than culprits have. */
static void draw_path_by_thread(struct verdict_drawer *drawer, const struct finding *finding)
{
    reserve_main_threads(drawer, finding);
    vec_foreach(step, &finding->path) {
        const struct window part = window_clip(step->window, drawer->shown);
        const struct verdict_thread *thread = is_worth_telling(drawer, window_ns(part))
                                                  ? take_room(drawer, step->task, "", part)
                                                  : NULL;
        if (thread)
            draw_step(drawer->canvas, thread->track, "verdict", step, part);
    }
    vec_foreach(step, &finding->path) {
        const struct window part = window_clip(step->window, drawer->shown);
        if (step->culprits.count && window_ns(part))
            draw_culprit(drawer, step->culprits.items, part);
    }
}

static void draw_chain_by_thread(struct verdict_drawer *drawer, const struct finding *finding)
{
    vec_foreach(link, &finding->chain)
        draw_share(drawer, "", link->cause,
                   &(struct report_culprit){
                       .task = link->task, .share_ns = link->stalled_ns, .place = link->place},
                   drawer->shown);
    vec_foreach(culprit, &finding->culprits)
        draw_culprit(drawer, culprit, drawer->shown);
}

/* "request of 30.9 ms: worker (12) in serve", with what the other threads did beneath it. */
static void draw_finding(struct verdict_drawer *drawer, const struct report_verdict *verdict)
{
    struct canvas *canvas = drawer->canvas;
    const struct finding *finding = verdict->finding;
    const struct verdict_thread *own = thread_for(drawer, finding->task, "");
    if (!own || !take_row(drawer))
        return;
    struct phrase name = {0};
    phrase_add(&name, "%s of %s: ", verdict_kind_name(verdict->kind),
               text_duration(verdict->duration_ns).text);
    phrase_task(&name, finding->task);
    phrase_place(&name, &finding->place);
    add_place_args(canvas, finding->task, &finding->place);
    tracks_event(canvas->tracks, own->track, TRACK_BEGIN, "verdict", name.text,
                 drawer->shown.start_ns);
    if (finding->path.count) {
        draw_path_by_thread(drawer, finding);
    } else {
        drawer->threads[0].taken_until_ns = drawer->shown.end_ns;
        draw_chain_by_thread(drawer, finding);
    }
    tracks_end(canvas->tracks, own->track, drawer->shown.end_ns);
}

/* Perfetto zooms out again if what is selected takes over half of the view. */
static struct window zoom_around(const struct canvas *canvas, struct window finding)
{
    const uint64_t margin_ns = window_ns(finding) / 2 + window_ns(finding) / 50 + 1;
    const uint64_t length_ns = window_ns(finding) + 2 * margin_ns;
    const uint64_t start_ns = canvas_clamp(canvas, min_u64(sub_or_zero(finding.start_ns, margin_ns),
                                                           sub_or_zero(canvas->end_ns, length_ns)));
    return (struct window){start_ns, start_ns + min_u64(length_ns, canvas->end_ns - start_ns)};
}

/*
 * A link selects a slice by its start and length, and Perfetto then opens the slice's group and
 * scrolls just far enough to show it. So this one is on the group's last track, and is 1 ns shorter
 * than the finding, which other slices span too.
 */
static void draw_details(struct verdict_drawer *drawer, const struct report *report)
{
    struct canvas *canvas = drawer->canvas;
    const struct view view = {zoom_around(canvas, drawer->shown),
                              {drawer->shown.start_ns, drawer->shown.end_ns - 1}};
    view_write(canvas->fxt, &view);
    if (!take_row(drawer))
        return;
    const uint32_t number = drawer->thread_count + 2;
    struct phrase label = {0}, name = {0};
    phrase_add(&label, "%u. details", number);
    const struct track_ref track = canvas_verdict_track(canvas, number, label.text);
    phrase_add(&name, "the %s at ", verdict_kind_name(report->verdict.kind));
    phrase_moment(&name, report, report->verdict.start_ns);
    add_finding_args(canvas, report->verdict.finding);
    draw_slice(canvas, track, name.text, view.selected);
}

static void raise_finding(struct canvas *canvas, const struct finding *finding)
{
    raise_task(canvas, finding->task);
    vec_foreach(step, &finding->path)
        raise_task(canvas, step->task);
    vec_foreach(link, &finding->chain)
        raise_task(canvas, link->task);
}

/* Then the other targets, which leaves last the tasks that merely shared the machine. */
static void raise_affected(struct canvas *canvas, const struct report *report)
{
    vec_foreach(trigger, &report->triggers)
        raise_finding(canvas, trigger->timed);
    vec_foreach(endpoint, &report->endpoints)
        vec_foreach(request, &endpoint->slowest)
            raise_finding(canvas, *request);
    vec_foreach(stall, &report->stalls)
        raise_finding(canvas, *stall);
    vec_foreach(thread, &report->threads)
        if (thread->times.running_ns)
            raise_task(canvas, thread->task);
}

/* Each spans the timeline, so that it can be read at any zoom. */
static void draw_sentences(struct verdict_drawer *drawer, const struct report_verdict *verdict)
{
    static const char *const unseen_keys[] = {"unseen", "unseen_2", "unseen_3", "unseen_4"};
    struct canvas *canvas = drawer->canvas;
    const struct track_ref track = canvas_verdict_track(canvas, 1, "1. verdict");
    size_t depth = 0;
    for (; depth < verdict->sentences.count && take_row(drawer); depth++) {
        for (size_t i = 0; !depth && i < min_u64(verdict->unseen.count, ARRAY_SIZE(unseen_keys));
             i++)
            tracks_arg_text(canvas->tracks, unseen_keys[i], verdict->unseen.items[i]);
        tracks_event(canvas->tracks, track, TRACK_BEGIN, "verdict", verdict->sentences.items[depth],
                     canvas->start_ns);
    }
    while (depth--)
        tracks_end(canvas->tracks, track, canvas->end_ns);
}

void draw_verdict(struct canvas *canvas, const struct report *report, uint64_t limit_rows)
{
    const struct report_verdict *verdict = &report->verdict;
    const struct window whole = {canvas->start_ns, canvas->end_ns};
    struct verdict_drawer drawer = {.canvas = canvas, .rows_left = verdict_row_budget(limit_rows)};
    if (!window_ns(whole))
        return;
    draw_sentences(&drawer, verdict);
    if (verdict->finding)
        drawer.shown =
            window_clip((struct window){verdict->start_ns, verdict->finding->window.end_ns}, whole);
    if (verdict->finding && window_ns(drawer.shown)) {
        draw_finding(&drawer, verdict);
        draw_details(&drawer, report);
    }
    raise_affected(canvas, report);
}

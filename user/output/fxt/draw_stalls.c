#include "output/fxt/draw_stalls.h"

#include "output/stall_story.h"

struct stall_drawer {
    struct canvas *canvas;
    const struct thread *thread;
    VEC(uint64_t) open_ends_ns; /* outermost first */
    uint64_t flows;
};

static void add_argument(void *context, const char *key, const char *label,
                         const struct phrase *text)
{
    (void)label;
    fxt_arg_text(context, key, text->text);
}

static void close_until(struct stall_drawer *drawer, uint64_t time_ns)
{
    while (drawer->open_ends_ns.count && *vec_last(&drawer->open_ends_ns) <= time_ns) {
        const fxt_thread track = canvas_stall_track(drawer->canvas, drawer->thread);
        fxt_bare_event(drawer->canvas->fxt, fxt_event_header(FXT_END, track, 0, 0),
                       drawer->open_ends_ns.items[--drawer->open_ends_ns.count]);
    }
}

/* A flow needs a slice at each end, and a culprit may have none: an instant serves. */
static void draw_flow(struct stall_drawer *drawer, const struct stall *stall,
                      const struct culprit *culprit, struct window shown)
{
    struct fxt *fxt = drawer->canvas->fxt;
    const uint64_t from_ns =
        min_u64(canvas_clamp(drawer->canvas, culprit->window.start_ns), shown.end_ns - 1);
    const fxt_string category = fxt_constant(fxt, "culprit");
    const fxt_string name = fxt_constant(fxt, "culprit");
    const fxt_thread source = fxt_thread_ref(fxt, culprit->thread->pid, culprit->thread->tid);
    fxt_arg_constant(fxt, "cause", cause_name(stall->cause));
    fxt_arg_int(fxt, "stalled_tid", stall->thread->tid);
    fxt_arg_int(fxt, "share_ns", (int64_t)culprit->share_ns);
    fxt_event(fxt, fxt_event_header(FXT_INSTANT, source, category, name), from_ns);
    fxt_flow(fxt, fxt_event_header(FXT_FLOW_BEGIN, source, category, name), from_ns,
             ++drawer->flows);
    const fxt_thread track = canvas_stall_track(drawer->canvas, stall->thread);
    fxt_flow(fxt, fxt_event_header(FXT_FLOW_END, track, category, name),
             max_u64(from_ns, shown.start_ns), drawer->flows);
}

static void draw_stall(struct stall_drawer *drawer, const struct explanation *explanation)
{
    struct canvas *canvas = drawer->canvas;
    struct fxt *fxt = canvas->fxt;
    const struct stall *stall = explanation->stall;
    struct window shown = {canvas_clamp(canvas, stall->start_ns),
                           canvas_clamp(canvas, stall->end_ns)};
    const bool is_same_track = drawer->thread && drawer->thread == stall->thread;
    close_until(drawer, is_same_track ? shown.start_ns : UINT64_MAX);
    drawer->thread = stall->thread;
    if (drawer->open_ends_ns.count)
        shown.end_ns = min_u64(shown.end_ns, *vec_last(&drawer->open_ends_ns));
    *vec_add(&drawer->open_ends_ns) = shown.end_ns;

    const fxt_thread track = canvas_stall_track(canvas, stall->thread);
    const uint64_t header = fxt_event_header(FXT_BEGIN, track, fxt_constant(fxt, "stall"),
                                             fxt_constant(fxt, cause_name(stall->cause)));
    fxt_arg_int(fxt, "tid", stall->thread->tid);
    fxt_arg_int(fxt, "stalled_ns", (int64_t)stall->duration_ns);
    stall_story_tell(explanation, &(struct story_sink){add_argument, fxt});
    fxt_event(fxt, header, shown.start_ns);
    if (explanation->blame.culprits.count && window_ns(shown))
        draw_flow(drawer, stall, explanation->blame.culprits.items, shown);
}

void draw_stalls(struct canvas *canvas, const struct report *report)
{
    struct map explained = {0};
    vec_foreach(explanation, &report->summary.longest)
        map_set_pointer(&explained, (uintptr_t)explanation->stall, explanation);
    vec_foreach(repeat, &report->summary.repeats)
        map_set_pointer(&explained, (uintptr_t)repeat->longest, &repeat->explanation);

    struct stall_drawer drawer = {.canvas = canvas};
    struct explanation brief = {0};
    vec_foreach(stall, &report->stalls) {
        if (!canvas_shows(canvas, stall->start_ns, stall->end_ns))
            continue;
        const struct explanation *full = map_get_pointer(&explained, (uintptr_t)stall);
        if (!full)
            explain(&brief, report->ledger, stall, EFFORT_BRIEF);
        draw_stall(&drawer, full ? full : &brief);
    }
    close_until(&drawer, UINT64_MAX);
    vec_fini(&drawer.open_ends_ns);
    explanation_fini(&brief);
    map_fini(&explained);
}

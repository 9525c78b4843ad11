#include "output/fxt/draw_goroutines.h"

struct drawn_call {
    const struct thread *thread;
    const struct loose_call *call;
};

static int compare_starts(const void *left, const void *right)
{
    const struct drawn_call *a = left, *b = right;
    if (a->call->window.start_ns != b->call->window.start_ns)
        return compare_u64(a->call->window.start_ns, b->call->window.start_ns);
    return a->thread != b->thread ? compare_u64((uintptr_t)a->thread, (uintptr_t)b->thread)
                                  : compare_u64((uintptr_t)a->call, (uintptr_t)b->call);
}

static struct track_ref take_track(struct canvas *canvas, struct goroutine_tracks *tracks,
                                   uint32_t pid, struct window shown)
{
    size_t index = 0;
    while (index < tracks->count && (tracks->items[index].track.owner.pid != pid ||
                                     tracks->items[index].taken_until_ns > shown.start_ns))
        index++;
    if (index == tracks->count)
        *vec_add(tracks) = (struct goroutine_track){
            .track = canvas_new_track(canvas, (struct task_id){.pid = pid}, "goroutine calls")};
    tracks->items[index].taken_until_ns = shown.end_ns;
    return tracks->items[index].track;
}

static void draw_call(struct canvas *canvas, struct goroutine_tracks *tracks,
                      const struct drawn_call *drawn)
{
    const struct loose_call *call = drawn->call;
    const struct window shown = {canvas_clamp(canvas, call->window.start_ns),
                                 canvas_clamp(canvas, call->window.end_ns)};
    const struct track_ref track = take_track(canvas, tracks, drawn->thread->pid, shown);
    tracks_arg_int(canvas->tracks, "first_tid",
                   canvas->model->threads.items[call->first_thread].tid);
    if (!(call->flags & PROBE_UNFINISHED))
        tracks_arg_int(canvas->tracks, "last_tid", drawn->thread->tid);
    if (call->flags & PROBE_OPEN_START)
        tracks_arg_true(canvas->tracks, "inferred_start");
    tracks_event(canvas->tracks, track, TRACK_BEGIN, "probe", call->function->name, shown.start_ns);
    tracks_end(canvas->tracks, track, shown.end_ns);
}

void draw_goroutine_calls(struct canvas *canvas, struct goroutine_tracks *tracks)
{
    VEC(struct drawn_call) calls = {0};
    vec_foreach(thread, &canvas->model->threads)
        vec_foreach(call, &thread->loose_calls)
            if (thread->is_target && window_ns(call->window) &&
                model_owns(canvas->model, call->window.end_ns) &&
                canvas_shows(canvas, call->window.start_ns, call->window.end_ns) &&
                periods_touch(canvas->kept, call->window))
                *vec_add(&calls) = (struct drawn_call){thread, call};
    vec_sort(&calls, compare_starts);
    vec_foreach(drawn, &calls)
        draw_call(canvas, tracks, drawn);
    vec_fini(&calls);
}

/*
 * Pairs the entries and exits of probed functions. At both, sp points to the return address, so
 * it tells a call from those around it; and once sp has been above a call, that call is over.
 */
#include "model/build_state.h"

#include <string.h>

/* Each call that turns out to predate the recording moves all of its thread's spans. */
#define OUTERMOST_LIMIT 1024

static struct probe_span *innermost_span(const struct track *track)
{
    return &track->thread.probes.items[vec_last(&track->probes.open)->span];
}

static void end_innermost(struct track *track, uint64_t at_ns, uint8_t flags)
{
    struct probe_span *span = innermost_span(track);
    span->end_ns = max_u64(span->start_ns, at_ns);
    span->flags |= flags;
    /* It was over before the model began, and so were those within it. */
    if (span->flags & PROBE_OPEN_START && span->end_ns == span->start_ns)
        track->thread.probes.count = vec_last(&track->probes.open)->span;
    track->probes.open.count--;
}

/* Ends the calls that lie at `sp` or deeper. */
static void unwind_to(struct track *track, uint64_t sp, uint64_t at_ns, uint8_t flags)
{
    while (track->probes.open.count && vec_last(&track->probes.open)->sp <= sp)
        end_innermost(track, at_ns, PROBE_UNFINISHED | flags);
}

static bool is_innermost(const struct track *track, const struct function *function)
{
    return track->probes.open.count && innermost_span(track)->function == function;
}

static void enter(const struct model_builder *builder, struct track *track,
                  const struct event *event)
{
    struct probe_state *state = &track->probes;
    if (state->restarting == event->probe.function) {
        state->restarting = NULL;
        return;
    }
    unwind_to(track, event->probe.sp, builder->now_ns, 0);
    *vec_add(&state->open) = (struct open_probe){event->probe.sp, track->thread.probes.count};
    *vec_add(&track->thread.probes) =
        (struct probe_span){.start_ns = builder->now_ns,
                            .function = event->probe.function,
                            .flags = builder->in_scene ? PROBE_OPEN_START : 0};
}

/* Go restarts a function after moving the whole stack to a larger one. */
static void restart(struct track *track, const struct event *event)
{
    track->probes.restarting = event->probe.function;
    if (!is_innermost(track, event->probe.function))
        return;
    const uint64_t moved_bytes = event->probe.sp - vec_last(&track->probes.open)->sp;
    vec_foreach(open, &track->probes.open)
        open->sp += moved_bytes;
}

/* It was running when the recording began, and so holds all spans so far. */
static void add_outermost(struct thread *thread, const struct function *function, uint64_t now_ns)
{
    const size_t count = thread->probes.count;
    (void)vec_add(&thread->probes);
    memmove(thread->probes.items + 1, thread->probes.items, count * sizeof(*thread->probes.items));
    thread->probes.items[0] =
        (struct probe_span){thread->start_ns, now_ns, function, PROBE_OPEN_START};
}

/* Hits in a row that are left out share one gap. */
static void lose_hit(struct model *model, uint64_t now_ns)
{
    struct gap *last = model->gaps.count ? vec_last(&model->gaps) : NULL;
    if (!last || last->what != LOST_PROBES) {
        last = vec_add(&model->gaps);
        *last = (struct gap){.start_ns = now_ns, .cpu = CPU_UNKNOWN, .what = LOST_PROBES};
    }
    last->end_ns = now_ns;
    last->count++;
    model->counts.lost_probe_hits++;
}

static void leave(const struct model_builder *builder, struct track *track,
                  const struct event *event)
{
    struct probe_state *state = &track->probes;
    const uint64_t sp = event->probe.sp;
    unwind_to(track, sub_or_zero(sp, 1), builder->now_ns, 0);
    const bool predates_recording = !state->open.count && sp > state->highest_sp && !track->born &&
                                    !builder->in_scene && !builder->has_lost_probes;
    if (is_innermost(track, event->probe.function) && vec_last(&state->open)->sp == sp)
        end_innermost(track, builder->now_ns, 0);
    else if (predates_recording && state->outermost_count++ < OUTERMOST_LIMIT)
        add_outermost(&track->thread, event->probe.function, builder->now_ns);
    else if (predates_recording)
        lose_hit(builder->model, builder->now_ns);
}

void probes_add(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_current(builder, event->tid, event->cpu);
    if (track_is_idle(track) || !event->probe.function)
        return;
    if (!track->probes.is_listed)
        *vec_add(&builder->probing) = track;
    track->probes.is_listed = true;
    if (event->probe.step == PROBE_ENTER)
        enter(builder, track, event);
    else if (event->probe.step == PROBE_LEAVE)
        leave(builder, track, event);
    else if (event->probe.step == PROBE_RESTART)
        restart(track, event);
    else if (event->probe.step == PROBE_UNWOUND)
        unwind_to(track, event->probe.sp, builder->now_ns, PROBE_LANDED);
    if (event->probe.step != PROBE_RESTART)
        track->probes.highest_sp = max_u64(track->probes.highest_sp, event->probe.sp);
}

void probes_abandon(struct track *track, uint64_t at_ns)
{
    unwind_to(track, UINT64_MAX, at_ns, 0);
    vec_fini(&track->probes.open);
    track->probes = (struct probe_state){.highest_sp = UINT64_MAX};
}

void probes_lose(struct model_builder *builder)
{
    vec_foreach(track, &builder->probing)
        if (!(*track)->thread.died)
            probes_abandon(*track, builder->now_ns);
    builder->probing.count = 0;
    builder->has_lost_probes = true;
}

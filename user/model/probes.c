/* Pairs the entries and exits of probed functions into spans, by bpf/abi/probe_rules.h. */
#include "model/build_state.h"

#include "bpf/abi/probe_rules.h"

#include <string.h>

/* Each call that turns out to predate the recording moves all of its thread's spans. */
#define OUTERMOST_LIMIT 1024

_Static_assert((int)STEP_ENTER == PROBE_ENTER && (int)STEP_LEAVE == PROBE_LEAVE &&
                   (int)STEP_RESTART == PROBE_RESTART && (int)STEP_UNWOUND == PROBE_UNWOUND,
               "the rules number their steps as captures do");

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

/* Applies a step to the open calls. True if it is the return of one of them. */
static bool take_step(struct track *track, const struct call_step *step, uint64_t at_ns)
{
    static const uint8_t flags[] = {[CALL_RETURNED] = 0,
                                    [CALL_UNWOUND] = PROBE_UNFINISHED | PROBE_LANDED,
                                    [CALL_VANISHED] = PROBE_UNFINISHED};
    struct probe_state *state = &track->probes;
    while (state->open.count) {
        const uint64_t sp = vec_last(&state->open)->sp;
        const uint64_t function = (uintptr_t)innermost_span(track)->function;
        const uint64_t shift_bytes = call_stack_shift(step, sp, function);
        for (size_t i = 0; shift_bytes && i < state->open.count; i++)
            state->open.items[i].sp += shift_bytes;
        const enum call_fate fate = call_fate_at(step, sp, function);
        if (fate == CALL_GOES_ON)
            break;
        end_innermost(track, at_ns, flags[fate]);
        if (fate == CALL_RETURNED)
            return true;
    }
    return false;
}

static void begin_call(const struct model_builder *builder, struct track *track,
                       const struct event *event)
{
    *vec_add(&track->probes.open) =
        (struct open_probe){event->probe.sp, track->thread.probes.count};
    *vec_add(&track->thread.probes) =
        (struct probe_span){.start_ns = builder->now_ns,
                            .function = event->probe.function,
                            .flags = builder->in_scene ? PROBE_OPEN_START : 0};
}

/* Adds a call that was running when the recording began, and so encloses all spans so far. */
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

void probes_count_lone_exit(const struct model_builder *builder, struct track *track,
                            const struct event *event)
{
    if (!builder->in_scene)
        *vec_add(&track->thread.loose_calls) = (struct loose_call){
            {builder->now_ns, builder->now_ns}, event->probe.function, track->id, PROBE_OPEN_START};
}

/* An exit without an entry. */
static void leave_unknown_call(const struct model_builder *builder, struct track *track,
                               const struct event *event)
{
    struct probe_state *state = &track->probes;
    const uint64_t sp = event->probe.sp;
    const bool predates_recording = !state->open.count && sp > state->highest_sp && !track->born &&
                                    !builder->in_scene && !builder->has_lost_probes;
    if (predates_recording && state->outermost_count++ < OUTERMOST_LIMIT)
        add_outermost(&track->thread, event->probe.function, builder->now_ns);
    else if (predates_recording)
        lose_hit(builder->model, builder->now_ns);
    else
        probes_count_lone_exit(builder, track, event);
}

void probes_add(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_current(builder, event->tid, event->cpu);
    if (track_is_idle(track) || !event->probe.function)
        return;
    if (event->probe.step == PROBE_LONE_EXIT) {
        probes_count_lone_exit(builder, track, event);
        return;
    }
    if (event->probe.goroutine) {
        goroutine_calls_add(builder, track, event);
        return;
    }
    if (!track->probes.is_listed)
        *vec_add(&builder->probing) = track;
    track->probes.is_listed = true;
    const struct call_step step = {event->probe.sp, (uintptr_t)event->probe.function,
                                   (uint32_t)min_u64(event->probe.step, STEP_NONE)};
    __u64 restarting = track->probes.restarting;
    if (call_step_counts(&restarting, &step)) {
        const bool has_returned = take_step(track, &step, builder->now_ns);
        if (step.kind == STEP_ENTER)
            begin_call(builder, track, event);
        else if (step.kind == STEP_LEAVE && !has_returned)
            leave_unknown_call(builder, track, event);
    }
    track->probes.restarting = restarting;
    if (event->probe.step != PROBE_RESTART)
        track->probes.highest_sp = max_u64(track->probes.highest_sp, event->probe.sp);
}

void probes_abandon(struct track *track, uint64_t at_ns)
{
    while (track->probes.open.count)
        end_innermost(track, at_ns, PROBE_UNFINISHED);
    vec_fini(&track->probes.open);
    track->probes = (struct probe_state){.highest_sp = UINT64_MAX};
}

void probes_lose(struct model_builder *builder)
{
    vec_foreach(track, &builder->probing)
        if (!(*track)->thread.died)
            probes_abandon(*track, builder->now_ns);
    builder->probing.count = 0;
    goroutine_calls_abandon(builder);
    builder->has_lost_probes = true;
}

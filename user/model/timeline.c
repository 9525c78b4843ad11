#include "model/build_state.h"

/* An interval of no length says nothing, unless it is a sleep, which may name a waker. */
static bool is_superseded(const struct interval *last, uint64_t at_ns)
{
    return last->start_ns == at_ns &&
           (!state_is_blocked(last->state) || (last->flags & INTERVAL_OPEN_START));
}

void timeline_set_state(struct model_builder *builder, struct track *track, uint64_t at_ns,
                        enum thread_state state, uint8_t flags)
{
    struct thread *thread = &track->thread;
    if (thread->intervals.count) {
        const struct interval *last = vec_last(&thread->intervals);
        at_ns = max_u64(at_ns, last->start_ns);
        thread->intervals.count -= is_superseded(last, at_ns);
    }
    *vec_add(&thread->intervals) = (struct interval){
        .start_ns = at_ns,
        .waker = THREAD_NONE,
        .cpu = track->cpu,
        .waker_cpu = CPU_UNKNOWN,
        .context = CONTEXT_UNKNOWN,
        .state = (uint8_t)state,
        .flags = builder->in_scene ? flags | INTERVAL_OPEN_START : flags,
        .priority = track->priority,
    };
    track->state = state;
    track->placed = true;
    track_confirm(builder, track, at_ns);
}

void timeline_restart(struct model_builder *builder, struct track *track, uint64_t start_ns,
                      enum thread_state state, uint8_t flags)
{
    struct forgotten *forgotten = &track->thread.forgotten;
    forgotten->running_ns = forgotten->runnable_ns = forgotten->blocked_ns = 0;
    track->thread.intervals.count = 0;
    track->thread.start_ns = start_ns;
    timeline_set_state(builder, track, start_ns, state, flags);
    track->placed = false;
}

void timeline_set_holder(struct model_builder *builder, uint16_t cpu, uint64_t at_ns,
                         struct track *track)
{
    struct cpu_track *state = builder_cpu(builder, cpu);
    if (!state)
        return;
    state->holder = track;
    state->eviction.track = NULL;
    if (state->cpu.slices.count) {
        const struct sched_slice *last = vec_last(&state->cpu.slices);
        if (!track && last->thread == THREAD_NONE)
            return;
        at_ns = max_u64(at_ns, last->start_ns);
        state->cpu.slices.count -= last->start_ns == at_ns;
    }
    *vec_add(&state->cpu.slices) = (struct sched_slice){
        .start_ns = at_ns,
        .thread = track ? track->id : THREAD_NONE,
        .priority = (int16_t)(track ? track->priority : DEFAULT_PRIORITY),
        .policy = track ? track->policy : 0,
    };
}

static void vacate(struct model_builder *builder, const struct track *track, uint64_t at_ns)
{
    if (builder_holder(builder, track->cpu) == track)
        timeline_set_holder(builder, track->cpu, at_ns, NULL);
}

void timeline_forget(struct model_builder *builder, struct track *track, uint64_t at_ns,
                     uint8_t flags)
{
    vacate(builder, track, at_ns);
    track->early_waking.time_ns = 0;
    struct interval *last = vec_last(&track->thread.intervals);
    if (last->state == THREAD_UNKNOWN && (last->flags & flags) == flags) {
        track_confirm(builder, track, max_u64(at_ns, track->seen_ns));
        return;
    }
    if (last->woken_ns > at_ns) {
        last->woken_ns = 0;
        last->waker = THREAD_NONE;
        last->context = CONTEXT_UNKNOWN;
    }
    timeline_set_state(builder, track, at_ns, THREAD_UNKNOWN, flags);
}

void timeline_end_thread(struct model_builder *builder, struct track *track, uint64_t at_ns)
{
    struct thread *thread = &track->thread;
    if (thread->died)
        return;
    const struct interval *last = vec_last(&thread->intervals);
    at_ns = max_u64(at_ns, max_u64(last->start_ns, last->woken_ns));
    if (thread->syscalls.count)
        at_ns = max_u64(at_ns, vec_last(&thread->syscalls)->end_ns);
    thread->intervals.count -= last->start_ns == at_ns;
    vacate(builder, track, at_ns);
    syscalls_abandon(track, at_ns);
    track->state = THREAD_DEAD;
    thread->died = true;
    thread->end_ns = at_ns;
}

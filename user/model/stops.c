/* Who stopped, traced or froze a thread, and the freezing of a thread that is already asleep. */
#include "model/build_state.h"

static bool is_asleep_in(const struct track *track, enum thread_state state)
{
    return track->state == state && !vec_last(&track->thread.intervals)->woken_ns;
}

void stops_add(struct model_builder *builder, const struct event *event)
{
    static const enum thread_state states[] = {[STOP_SIGNAL] = THREAD_STOPPED,
                                               [STOP_PTRACE] = THREAD_TRACED,
                                               [STOP_FREEZER] = THREAD_FROZEN};
    if (!event->tid || event->stop.kind >= ARRAY_SIZE(states))
        return;
    struct track *track = identity_latest(builder, event->tid);
    losses_settle(builder, track);
    if (event->stop.kind == STOP_FREEZER && is_asleep_in(track, THREAD_SLEEPING))
        timeline_set_state(builder, track, builder->now_ns, THREAD_FROZEN, 0);
    if (track->state != states[event->stop.kind])
        return;

    /* Each snapshot of the tasks repeats the stops that still last. */
    struct thread *thread = &track->thread;
    if (thread->stops.count &&
        vec_last(&thread->stops)->time_ns >= vec_last(&thread->intervals)->start_ns) {
        if (!event->stop.by_tid)
            return;
        thread->stops.count--;
    }
    /* The sender of a signal may have exited by now. */
    const thread_id by =
        event->stop.by_tid ? identity_latest(builder, event->stop.by_tid)->id : THREAD_NONE;
    *vec_add(&thread->stops) = (struct stop){vec_last(&thread->intervals)->start_ns, by,
                                             event->stop.kind, event->stop.signal};
}

void stops_thaw(struct model_builder *builder, const struct event *event)
{
    struct track *track = identity_latest(builder, event->tid);
    losses_settle(builder, track);
    if (is_asleep_in(track, THREAD_FROZEN))
        timeline_set_state(builder, track, builder->now_ns, THREAD_SLEEPING, 0);
}

/*
 * What lost events do to the threads. A loss on a CPU hides what happened there, so it affects the
 * threads that run on it, are queued for it, or last ran on it and would most likely wake there.
 * It affects those queued for other CPUs too, as it may have taken one and given it back unseen.
 * Any other thread keeps its state unless a later event contradicts it: then it must have been
 * drawn to that CPU, and becomes unknown from the loss on.
 *
 * Threads are brought up to date when they are next looked at, so a loss costs no walk over them.
 */
#include "model/build_state.h"

#define NEVER UINT64_MAX

static void append(struct loss_list *list, struct lost_range loss)
{
    if (list->losses.count)
        loss.end_ns = max_u64(loss.end_ns, vec_last(&list->losses)->end_ns);
    *vec_add(&list->losses) = loss;
}

static void mark_cpu_lost(struct model_builder *builder, uint16_t cpu, uint64_t end_ns)
{
    const struct lost_range loss = {builder->lost_anywhere.losses.count + 1, builder->now_ns,
                                    end_ns};
    struct cpu_track *state = builder_cpu(builder, cpu);
    append(&builder->lost_anywhere, loss);
    append(state ? &builder->lost_placed : &builder->lost_unplaced, loss);
    if (state)
        append(&state->lost, loss);

    const uint16_t end = state ? cpu + 1 : (uint16_t)builder->cpus.count;
    for (uint16_t each = state ? cpu : 0; each < end; each++) {
        struct track *holder = builder_holder(builder, each);
        if (holder)
            losses_apply_own(builder, holder);
        timeline_set_holder(builder, each, builder->now_ns, NULL);
    }
}

void losses_add(struct model_builder *builder, const struct event *event)
{
    struct model *model = builder->model;
    const uint64_t end_ns =
        event->time_ns + min_u64(event->lost.duration_ns, UINT64_MAX - event->time_ns);
    const enum lost_kind what =
        event->lost.what <= LOST_TRANSFERS ? event->lost.what : LOST_SIDEBAND;
    if (what == LOST_KERNEL_EVENTS || (what == LOST_SIDEBAND && !builder->has_full_switches))
        mark_cpu_lost(builder, event->cpu, end_ns);
    if (what == LOST_PROBES)
        probes_lose(builder);
    if (what == LOST_SYSCALLS)
        builder->syscalls_lost_until_ns = max_u64(builder->syscalls_lost_until_ns, end_ns);
    if (what == LOST_TRANSFERS)
        builder->transfers_lost_until_ns = max_u64(builder->transfers_lost_until_ns, end_ns);
    if (end_ns < model->start_ns)
        return;

    *vec_add(&model->gaps) =
        (struct gap){builder->now_ns, end_ns, event->lost.count, event->cpu, what};
    if (what == LOST_SAMPLES)
        model->counts.lost_samples += event->lost.count;
    else if (what == LOST_PROBES)
        model->counts.lost_probe_hits += event->lost.count;
    else if (what != LOST_SIDEBAND)
        model->counts.lost_kernel_events += event->lost.count;
}

/*
 * From when the list's losses put the thread's state in doubt. One that names no CPU is a few
 * events in a long time, so what was recorded in its midst is believed as long as it lasts.
 */
static uint64_t doubt_ns(const struct model_builder *builder, const struct loss_list *list,
                         const struct track *track)
{
    const size_t earlier = vec_count_up_to(&list->losses, serial, track->losses_seen);
    const uint64_t end_ns = earlier ? list->losses.items[earlier - 1].end_ns : 0;
    if (track->seen_ns < end_ns && (end_ns <= builder->now_ns || list != &builder->lost_unplaced))
        return track->seen_ns;
    return earlier < list->losses.count ? list->losses.items[earlier].start_ns : NEVER;
}

static bool lose_track(struct model_builder *builder, struct track *track, uint64_t from_ns)
{
    if (from_ns == NEVER || track->thread.died || track_is_idle(track))
        return false;
    syscalls_abandon(track, from_ns);
    timeline_forget(builder, track, from_ns, INTERVAL_LOST);
    return true;
}

bool losses_explain(struct model_builder *builder, struct track *track)
{
    return builder->lost_anywhere.losses.count &&
           lose_track(builder, track, doubt_ns(builder, &builder->lost_anywhere, track));
}

void losses_apply_own(struct model_builder *builder, struct track *track)
{
    if (track->losses_seen == builder->lost_anywhere.losses.count &&
        track->seen_ns >= losses_end_ns(builder))
        return;
    const struct cpu_track *state = builder_cpu(builder, track->cpu);
    const bool may_be_anywhere =
        !state || track->state == THREAD_UNKNOWN || track->state == THREAD_RUNNABLE;
    lose_track(
        builder, track,
        min_u64(doubt_ns(builder, may_be_anywhere ? &builder->lost_placed : &state->lost, track),
                doubt_ns(builder, &builder->lost_unplaced, track)));
}

uint64_t losses_end_ns(const struct model_builder *builder)
{
    const struct loss_list *list = &builder->lost_anywhere;
    return list->losses.count ? vec_last(&list->losses)->end_ns : 0;
}

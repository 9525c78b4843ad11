/*
 * Switches that the kernel never reported. One shows when an event contradicts the model: a thread
 * leaves a CPU that it never got, say, or gets one while it holds another. The thread is then
 * unknown from the last moment at which its state was confirmed.
 *
 * Some kernels leave out every switch away from certain tasks. So that those do not put a warning
 * on each report, a switch counts as lost only if it hides the state of a target or of a target's
 * waker.
 */
#include "model/build_state.h"

/* How far the clocks of two CPUs may disagree in an imported recording. */
#define MAX_DISORDER_NS (10 * NS_PER_US)

/* A guess, such as the state of a new thread before its first wake-up, may simply be wrong. */
static bool was_certain(const struct model_builder *builder, const struct track *track)
{
    return builder->has_full_switches && track->state != THREAD_UNKNOWN &&
           (track->placed || state_is_blocked(track->state));
}

void unreported_switch(struct model_builder *builder, struct track *track, uint16_t cpu)
{
    if (losses_explain(builder, track))
        return;
    const uint64_t since_ns = max_u64(track->seen_ns, vec_last(&track->thread.intervals)->woken_ns);
    const bool is_loss = was_certain(builder, track);
    if (is_loss && !builder->in_scene) {
        const struct cpu_track *state = builder_cpu(builder, cpu);
        const uint64_t switched_ns =
            state && state->cpu.slices.count ? vec_last(&state->cpu.slices)->start_ns : 0;
        *vec_add(&builder->unreported) = (struct unreported_switch){
            {max_u64(since_ns, switched_ns), builder->now_ns, 1, cpu, LOST_KERNEL_EVENTS}, track};
    }
    timeline_forget(builder, track, since_ns, is_loss ? INTERVAL_LOST : 0);
}

void unreported_evict(struct model_builder *builder, struct track *track)
{
    const struct eviction eviction = {track, builder->now_ns, builder->unreported.count};
    unreported_switch(builder, track, track->cpu);
    builder_cpu(builder, track->cpu)->eviction = eviction;
}

bool unreported_take_back(struct model_builder *builder, const struct track *track, uint16_t cpu)
{
    struct cpu_track *state = builder_cpu(builder, cpu);
    if (LIKELY(!state || state->eviction.track != track) || track->state != THREAD_RUNNING ||
        builder->now_ns - state->eviction.time_ns > MAX_DISORDER_NS)
        return false;
    const struct eviction *eviction = &state->eviction;
    if (eviction->unreported_count == builder->unreported.count ||
        builder->unreported.items[eviction->unreported_count].track != track)
        return true;
    builder->unreported.items[eviction->unreported_count].track = NULL;

    struct sched_slice *slice = vec_last(&state->cpu.slices);
    struct interval *run = vec_last(&track->thread.intervals) - (track->thread.intervals.count > 1);
    if (run->state != THREAD_UNKNOWN || run->start_ns != slice->start_ns || run->cpu != cpu)
        return true;
    run->state = THREAD_RUNNING;
    run->flags = 0;
    *slice = (struct sched_slice){run->start_ns, track->id, run->priority, track->policy};
    timeline_set_holder(builder, cpu, interval_end_ns(&track->thread, run), NULL);
    return true;
}

static bool is_watched(const struct track *track)
{
    return track->thread.is_target || track->wake_distance;
}

void unreported_note_waker(struct track *waker, const struct track *woken)
{
    if (is_watched(waker) || waker->thread.is_kernel_thread || !is_watched(woken))
        return;
    const uint8_t distance = woken->thread.is_target ? 0 : woken->wake_distance;
    if (distance < MAX_WAKE_DISTANCE)
        waker->wake_distance = distance + 1;
}

static int compare_gaps(const void *left, const void *right)
{
    const struct gap *a = left, *b = right;
    if (a->start_ns != b->start_ns)
        return compare_u64(a->start_ns, b->start_ns);
    if (a->end_ns != b->end_ns)
        return compare_u64(a->end_ns, b->end_ns);
    return a->cpu != b->cpu ? compare_u64(a->cpu, b->cpu) : compare_u64(a->what, b->what);
}

/* Switches that were never asked for are not lost. */
static void withdraw_losses(const struct model_builder *builder)
{
    if (builder->lost_anywhere.losses.count)
        return;
    vec_foreach(thread, &builder->model->threads)
        vec_foreach(interval, &thread->intervals)
            interval->flags &= (uint8_t)~INTERVAL_LOST;
}

void unreported_finish(struct model_builder *builder)
{
    if (facts_leave_switches_out(builder)) {
        withdraw_losses(builder);
        return;
    }
    struct model *model = builder->model;
    struct gap *last = NULL;
    vec_foreach(each, &builder->unreported) {
        if (!each->track || !is_watched(each->track))
            continue;
        /* One switch hides the states of two threads. */
        if (last && last->cpu == each->gap.cpu && last->end_ns == each->gap.end_ns) {
            last->start_ns = max_u64(last->start_ns, each->gap.start_ns);
            continue;
        }
        last = vec_add(&model->gaps);
        *last = each->gap;
        model->counts.lost_kernel_events++;
    }
    if (last)
        vec_sort(&model->gaps, compare_gaps);
}

#include "analysis/causes/kernel_lock.h"

#include "analysis/index/stack_text.h"

/* Of the frames within the one that took the lock, so many are shown. */
#define INNER_FRAMES 2

static const struct stack *waiting_stack(const struct segment *segment)
{
    if (segment->interval->state == THREAD_RUNNING)
        return place_of_ticks(segment->thread, segment->observed).kernel;
    return place_sampled_at_wait(segment->thread, segment->interval).kernel;
}

const struct kernel_lock *kernel_lock_of(const struct model_index *index,
                                         const struct segment *segment)
{
    if (segment->cause != CAUSE_LOCK_WAIT)
        return NULL;
    if (segment->interval->state == THREAD_RUNNING)
        return kernel_lock_spun_for(index, waiting_stack(segment));
    return kernel_lock_slept_for(index, segment->thread, segment->interval);
}

bool kernel_lock_claims_spin(const struct model_index *index, const struct segment *rest,
                             struct claim *claim)
{
    const struct storms *spins = index_spins(index, rest->thread);
    if (!spins->count || rest->interval->state != THREAD_RUNNING)
        return false;
    const size_t next = vec_count_up_to(spins, end_ns, rest->window.start_ns);
    if (next == spins->count)
        return false;
    claim->taken = window_clip(storm_window(&spins->items[next]), rest->window);
    claim->resume_ns = claim->taken.end_ns;
    return window_ns(claim->taken);
}

void kernel_lock_blame_spin(struct blame *blame, const struct segment *segment)
{
    const struct model_index *index = blame->index;
    const struct stack *waiting = waiting_stack(segment);
    const struct kernel_lock *lock = kernel_lock_spun_for(index, waiting);
    struct culprit holder = {.share_ns = window_ns(segment->window),
                             .window = segment->window,
                             .woken_ns = segment->window.end_ns,
                             .role = CULPRIT_HELD};
    for (size_t cpu = 0; lock && cpu < index->model->cpus.count; cpu++) {
        const struct sched_slice *slice =
            model_slice_at(index->model, (uint16_t)cpu, window_middle_ns(segment->window));
        if (!slice || !slice_is_task(slice))
            continue;
        const struct thread *thread = index_thread(index, slice->thread);
        const struct stack *kernel = place_of_ticks(thread, segment->window).kernel;
        if (kernel_lock_spun_for(index, kernel) == lock ||
            !kernel_lock_holding_frame(lock, waiting, kernel))
            continue;
        if (holder.thread)
            return;
        holder.thread = thread;
    }
    if (holder.thread)
        blame_charge(blame, &holder);
}

void kernel_lock_say(struct story *story, const struct model_index *index,
                     const struct segment *segment)
{
    const struct kernel_lock *lock = kernel_lock_of(index, segment);
    if (!lock)
        return;
    const struct stack *taker = kernel_lock_taker(waiting_stack(segment));
    phrase_add(&story->text, "%s", lock->phrase);
    if (!lock->is_named && taker && !(taker->function->flags & FUNCTION_UNNAMED)) {
        phrase_add(&story->text, ", wanted by ");
        phrase_name(&story->text, taker->function->name, STORY_COLUMNS / 2);
    }
    story_say(story, "kernel_lock", "lock");
}

void kernel_lock_say_holding(struct story *story, const struct cause_view *view,
                             const struct kernel_lock *lock)
{
    if (!view->culprit_count || view->culprits->thread->is_kernel_thread)
        return;
    const struct stack *shown = view->shown->place.kernel_stack;
    const struct stack *taker =
        kernel_lock_holding_frame(lock, waiting_stack(view->segment), shown);
    while (taker && shown->depth > taker->depth + INNER_FRAMES)
        shown = shown->caller;
    phrase_stack(&story->text, &(struct report_place){.stack = shown}, STORY_COLUMNS);
    story_say(story, "holder_kernel_stack", "which was in");
}

#include "analysis/causes/blame.h"

#include "analysis/index/works.h"

void blame_init(struct blame *blame, const struct model_index *index)
{
    *blame = (struct blame){
        .index = index, .places = xcalloc(index->model->threads.count + 1, sizeof(*blame->places))};
}

void blame_fini(struct blame *blame)
{
    vec_fini(&blame->culprits);
    free(blame->places);
}

/* `places` is never cleared: a stale entry fails the comparison. */
static inline struct culprit *entry_of(struct blame *blame, const struct thread *thread,
                                       struct window window)
{
    uint32_t *place = &blame->places[index_id_of(blame->index, thread)];
    if (*place < blame->first || *place >= blame->culprits.count ||
        blame->culprits.items[*place].thread != thread) {
        *place = (uint32_t)blame->culprits.count;
        *vec_add(&blame->culprits) = (struct culprit){.thread = thread, .extent = window};
    }
    struct culprit *culprit = &blame->culprits.items[*place];
    culprit->extent = window_hull(culprit->extent, window);
    return culprit;
}

static uint64_t scaled_ns(const struct blame *blame, uint64_t share_ns)
{
    return scale_u64(share_ns, blame->stands_for_ns, blame->observed_ns);
}

void blame_charge(struct blame *blame, const struct culprit *charge)
{
    if (!charge->share_ns)
        return;
    struct culprit *culprit = entry_of(blame, charge->thread, charge->window);
    const uint64_t share_ns = culprit->share_ns + scaled_ns(blame, charge->share_ns);
    const struct window extent = culprit->extent;
    if (!culprit->share_ns || window_ns(charge->window) > window_ns(culprit->window))
        *culprit = *charge;
    culprit->share_ns = share_ns;
    culprit->extent = extent;
}

void blame_charge_slice(struct blame *blame, const struct slice_walk *walk, uint64_t share_ns)
{
    if (!share_ns)
        return;
    struct culprit *culprit =
        entry_of(blame, index_thread(blame->index, walk->slice->thread), walk->part);
    culprit->share_ns += scaled_ns(blame, share_ns);
    if (window_ns(walk->part) <= window_ns(culprit->window))
        return;
    culprit->window = walk->part;
    culprit->role = CULPRIT_RAN;
    culprit->priority = walk->slice->priority;
    culprit->policy = walk->slice->policy;
}

void blame_add_up(struct blame *blame, const struct culprit *added)
{
    struct culprit *culprit = entry_of(blame, added->thread, added->extent);
    if (culprit->share_ns)
        culprit->share_ns += added->share_ns;
    else
        *culprit = *added;
}

void culprits_rank_first(struct culprit *culprits, size_t count, size_t wanted)
{
    for (size_t first = 0; first < min_u64(wanted, count); first++) {
        size_t largest = first;
        for (size_t i = first + 1; i < count; i++)
            if (culprits[i].share_ns >= culprits[largest].share_ns &&
                culprit_compare(&culprits[i], &culprits[largest]) < 0)
                largest = i;
        const struct culprit moved = culprits[first];
        culprits[first] = culprits[largest];
        culprits[largest] = moved;
    }
}

struct slice_walk blame_walk(const struct blame *blame, const struct segment *segment, uint16_t cpu,
                             struct window window)
{
    const size_t limit =
        blame->slice_limit == EVERY_SLICE
            ? EVERY_SLICE
            : 1 + scale_u64(blame->slice_limit, window_ns(segment->window), blame->whole_ns);
    return slice_walk_start(&index_cpu(blame->index, cpu)->slices, window, limit);
}

int culprit_compare(const void *left, const void *right)
{
    const struct culprit *a = left, *b = right;
    if (a->share_ns != b->share_ns)
        return compare_u64(b->share_ns, a->share_ns);
    return rank_compare((struct rank){a->share_ns, a->extent.start_ns, a->thread->tid},
                        (struct rank){b->share_ns, b->extent.start_ns, b->thread->tid});
}

static struct code_place culprit_place(const struct model_index *index,
                                       const struct culprit *culprit)
{
    const struct thread *thread = culprit->thread;
    if (!thread->samples.count && !index->exact)
        return (struct code_place){0};
    if (culprit->role == CULPRIT_HELD) {
        const struct code_place place =
            place_of_holder(index, thread, culprit->window, culprit->woken_ns);
        /* A wait that is made of many short sleeps has no tick in most of them. */
        const bool is_dense = is_most_of(culprit->share_ns, window_ns(culprit->extent));
        return place.user || place.kernel || !is_dense ? place
                                                       : place_of_ticks(thread, culprit->extent);
    }
    if (culprit->role == CULPRIT_ACTED)
        return (struct code_place){0};
    if (culprit->role == CULPRIT_STALLED && culprit->interval->state != THREAD_RUNNING)
        return place_of_wait(index, thread, culprit->interval);
    const struct code_place ticks = place_of_ticks(thread, culprit->extent);
    return ticks.user || ticks.kernel ? ticks : place_of_running(index, thread, culprit->window);
}

struct report_culprit culprit_for_report(const struct model_index *index,
                                         const struct culprit *culprit)
{
    const bool ran = culprit->role == CULPRIT_RAN;
    const int16_t priority = culprit->priority;
    struct report_place place =
        place_for_report(culprit->thread, culprit_place(index, culprit), NULL);
    const struct window until_woken = {culprit->extent.start_ns,
                                       max_u64(culprit->extent.end_ns, culprit->woken_ns)};
    place.work = work_within(culprit->thread, until_woken);
    return (struct report_culprit){
        .task = thread_task_within(culprit->thread, culprit->window),
        .share_ns = culprit->share_ns,
        .start_ns = culprit->extent.start_ns,
        .place = place,
        .policy = ran ? policy_name(culprit->policy, priority) : NULL,
        .has_nice = ran && priority >= REAL_TIME_PRIORITIES,
        .has_rt_priority = ran && priority >= 0 && priority < REAL_TIME_PRIORITIES,
        .nice = (int16_t)(priority - NICE_0_PRIORITY),
        .rt_priority = (int16_t)(REAL_TIME_PRIORITIES - 1 - priority),
    };
}

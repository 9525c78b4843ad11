#include "analysis/index/storms.h"

#define MAX_LULL_NS (500 * NS_PER_US)

static bool continues(const struct storm *storm, const struct burst *burst)
{
    if (burst->start_ns < storm->end_ns)
        return true;
    const uint64_t lull_ns = burst->start_ns - storm->end_ns;
    return lull_ns <= MAX_LULL_NS && is_most_of(storm->busy_ns, window_ns(storm_window(storm))) &&
           is_most_of(storm->busy_ns + burst->busy_ns, burst->end_ns - storm->start_ns);
}

void storms_add(struct storms *storms, const struct burst *burst)
{
    if (burst->end_ns <= burst->start_ns)
        return;
    struct storm *last = storms->count ? vec_last(storms) : NULL;
    if (last && continues(last, burst)) {
        last->end_ns = max_u64(last->end_ns, burst->end_ns);
        last->busy_ns = min_u64(last->busy_ns + burst->busy_ns, window_ns(storm_window(last)));
        return;
    }
    *vec_add(storms) = (struct storm){burst->start_ns, burst->end_ns, burst->busy_ns};
}

void storms_add_faults(struct storms *storms, const struct thread *thread, uint64_t least_ns)
{
    vec_foreach(faults, &thread->faults) {
        const struct storm *last = storms->count ? vec_last(storms) : NULL;
        const struct window lull = {last ? last->end_ns : 0, faults->burst.start_ns};
        const struct interval *middle =
            last && window_ns(lull) > MAX_LULL_NS && storm_is_heavy(last, least_ns)
                ? thread_interval_at(thread, window_middle_ns(lull))
                : NULL;
        if (middle && middle->flags & INTERVAL_PREEMPTED &&
            interval_end_ns(thread, middle) - middle->start_ns + MAX_LULL_NS >= window_ns(lull))
            storms_add(storms, &(struct burst){lull.start_ns, lull.end_ns, window_ns(lull), 0});
        storms_add(storms, &faults->burst);
    }
}

void storms_keep_heavy(struct storms *storms, uint64_t least_ns)
{
    size_t kept = 0;
    vec_foreach(storm, storms)
        if (storm_is_heavy(storm, least_ns))
            storms->items[kept++] = *storm;
    storms->count = kept;
}

const struct storm *storms_at(const struct storms *storms, uint64_t at_ns)
{
    const size_t begun = vec_count_up_to(storms, start_ns, at_ns);
    return begun && at_ns < storms->items[begun - 1].end_ns ? &storms->items[begun - 1] : NULL;
}

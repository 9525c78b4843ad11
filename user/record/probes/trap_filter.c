#include "record/probes/trap_filter.h"

/* The kernel runs the newest link first, which is the one for the single process. */
bool trap_filter_is_repeat(struct trap_filter *filter, const struct probe_hit *hit)
{
    const uint64_t key = (hit->sp << PROBE_SITE_BITS | hit->site) << 1 | 1;
    const bool repeats = hit->is_file_wide && map_get(&filter->last_hits, hit->tid) == key;
    map_set(&filter->last_hits, hit->tid, hit->is_file_wide ? 0 : key);
    return repeats;
}

bool trap_filter_lacks_entry(struct trap_filter *filter, uint32_t tid, uint32_t function,
                             enum call_step_kind step)
{
    if (step == STEP_UNWOUND)
        return false;
    const uint64_t key = (uint64_t)tid << 32 | function;
    const uint64_t count = map_get(&filter->open_counts, key);
    /* A restart is followed by an entry. */
    map_set(&filter->open_counts, key, step == STEP_ENTER ? count + 1 : sub_or_zero(count, 1));
    return step != STEP_ENTER && !count;
}

void trap_filter_fini(struct trap_filter *filter)
{
    map_fini(&filter->last_hits);
    map_fini(&filter->open_counts);
}

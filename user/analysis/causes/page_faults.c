/*
 * The thread ran in a storm of page faults, direct reclaim or direct compaction, slept inside one
 * of those, or waited because of its cgroup's memory limit.
 */
#include "analysis/causes/in_kernel.h"
#include "analysis/causes/memory_limit.h"
#include "analysis/index/kernel_frames.h"
#include "analysis/index/kernel_locks.h"
#include "base/text.h"

struct fault_counts {
    uint64_t all;
    uint64_t major;
    uint64_t reclaims;
    uint64_t compaction_ns;
};

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    const struct interval *interval = sleep->interval;
    const bool is_hard = sleep_is_uninterruptible(sleep) || interval->flags & INTERVAL_IO_WAIT;
    if (!is_hard && (sleep->call || interval->state != THREAD_SLEEPING))
        return false;
    if (kernel_lock_slept_for(index, sleep->thread, interval))
        return false;
    return storms_at(index_faults(index, sleep->thread), window_middle_ns(sleep->window)) ||
           memory_limit_claims_sleep(index, sleep) ||
           index_stack_is(index, sleep->place.kernel, kernel_is_in_fault);
}

static bool claims_within(const struct model_index *index, const struct segment *rest,
                          struct claim *claim)
{
    const struct storms *storms = index_faults(index, rest->thread);
    if (rest->interval->state != THREAD_RUNNING || !storms->count)
        return false;
    for (size_t i = vec_count_up_to(storms, end_ns, rest->window.start_ns);
         i < storms->count && storms->items[i].start_ns < rest->window.end_ns; i++)
        if (storm_is_heavy(&storms->items[i], index->min_stall_ns)) {
            claim->taken = window_clip(storm_window(&storms->items[i]), rest->window);
            claim->resume_ns = claim->taken.end_ns;
            return true;
        }
    return false;
}

/* Faults that wait one after another are one stall, even if no burst of them was recorded. */
static bool continues(const struct model_index *index, const struct segment *last,
                      const struct segment *next)
{
    const struct storm *storm = storms_at(index_faults(index, last->thread), last->window.start_ns);
    const uint64_t lull_ns = next->window.start_ns - last->window.end_ns;
    return (storm && next->window.start_ns < storm->end_ns) ||
           lull_ns < min_u64(window_ns(next->window), NS_PER_MS) / 2;
}

static struct fault_counts count_faults(const struct cause_view *view)
{
    const struct thread *thread = view->segment->thread;
    struct fault_counts counts = {0};
    for (size_t i = vec_count_up_to(&thread->faults, burst.end_ns, view->extent.start_ns);
         i < thread->faults.count && thread->faults.items[i].burst.start_ns < view->extent.end_ns;
         i++) {
        const struct fault_burst *faults = &thread->faults.items[i];
        counts.all += faults->burst.count;
        counts.major += min_u64(faults->major_count, faults->burst.count);
        counts.reclaims += faults->reclaim_count;
        counts.compaction_ns += faults->compaction_ns;
    }
    return counts;
}

static bool mostly_compacted(const struct fault_counts *counts, const struct cause_view *view)
{
    return counts->compaction_ns > view->share_ns / 3;
}

static void phrase_counts(struct phrase *text, const struct fault_counts *counts)
{
    if (counts->all)
        phrase_add(text, "%s minor, %s major", text_count(counts->all - counts->major).text,
                   text_count(counts->major).text);
    if (counts->reclaims) {
        phrase_add(text, "%s", *text->text ? "; " : "");
        phrase_count(text, counts->reclaims, "direct reclaim");
    }
    if (counts->compaction_ns)
        phrase_add(text, "%s%s of direct compaction", *text->text ? "; " : "",
                   text_duration(counts->compaction_ns).text);
}

static void describe(struct story *story, const struct cause_view *view)
{
    const struct fault_counts counts = count_faults(view);
    const struct limit_share limit = memory_limit_behind(view);
    if (counts.all || counts.reclaims || counts.compaction_ns) {
        story_number(story, "faults", (int64_t)counts.all);
        story_number(story, "major_faults", (int64_t)counts.major);
        story_number(story, "minor_faults", (int64_t)(counts.all - counts.major));
        story_number(story, "reclaims", (int64_t)counts.reclaims);
        story_number(story, "compaction_ns", (int64_t)counts.compaction_ns);
    }
    if (limit.hold)
        memory_limit_describe(story, &limit);
    phrase_counts(&story->text, &counts);
    if (!limit.hold)
        phrase_add(&story->summary, "%s%s%s",
                   mostly_compacted(&counts, view)  ? "had to compact memory"
                   : counts.reclaims && !counts.all ? "had to reclaim memory"
                                                    : "took page faults",
                   *story->text.text ? ", " : "", story->text.text);
    story_say(story, "faults", "faults");
    in_kernel_describe(story, view);
}

static void advise(struct story *story, const struct cause_view *view)
{
    const struct fault_counts counts = count_faults(view);
    const struct limit_share limit = memory_limit_behind(view);
    if (limit.hold)
        memory_limit_advise(story, &limit);
    else if (mostly_compacted(&counts, view))
        story_advise(story, "%s",
                     counts.all ? "set /sys/kernel/mm/transparent_hugepage/defrag to defer"
                                : "raise vm.compaction_proactiveness, or keep more memory free");
    else if (counts.reclaims)
        story_advise(story, "free some memory or raise its limit: the thread had to reclaim");
    else if (counts.major || view->segment->interval->flags & INTERVAL_IO_WAIT)
        story_advise(story, "read these pages in beforehand, and keep them with mlock");
    else if (counts.all)
        story_advise(story, "reuse this memory, fault it in beforehand, or use huge pages");
}

const struct cause_rules page_faults_rules = {
    .name = "page_faults",
    .meaning = "it waited for pages of memory",
    .is_stall = true,
    .claims_sleep = claims_sleep,
    .claims_within = claims_within,
    .continues = continues,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){IN_KERNEL_FACTS,
                                       LIMIT_FACTS,
                                       {"faults", false},
                                       {"major_faults", false},
                                       {"minor_faults", false},
                                       {"reclaims", false},
                                       {"compaction_ns", false},
                                       {NULL, false}},
};

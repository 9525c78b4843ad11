/* The thread waited for storage: itself, or through a kernel thread such as a journal's. */
#include "analysis/causes/disk_blame.h"
#include "analysis/causes/in_kernel.h"
#include "analysis/causes/limit.h"
#include "analysis/index/kernel_frames.h"
#include "base/text.h"

#include <string.h>

#define MAX_WAKER_INTERVALS 32
#define FILE_COLUMNS 48
#define DISK_COLUMNS 24
/* Of a part's intervals, so many are looked at to split its time. */
#define MAX_INTERVALS 65536
#define MAX_BRIEF_INTERVALS 64

/* Many kernel threads end sleeps in file syscalls, and RCU's or a driver's are no sign of I/O. */
static bool does_storage_work(const struct model_index *index, const struct thread *thread,
                              struct window window)
{
    static const char *const prefixes[] = {"jbd2", "xfs", "btrfs", "f2fs", "dmcrypt", "loop"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncmp(thread->name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    const size_t end = vec_first_from(&thread->intervals, start_ns, window.end_ns);
    for (size_t i = sub_or_zero(end, MAX_WAKER_INTERVALS); i < end; i++) {
        const struct interval *interval = &thread->intervals.items[i];
        if (interval_end_ns(thread, interval) > window.start_ns &&
            in_kernel_waits_for_io(index, interval, NULL))
            return true;
    }
    return false;
}

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    const bool is_file = sleep->roles & (ROLE_FILE | ROLE_SYNC);
    if (is_file && sleep->interval->flags & INTERVAL_IO_WAIT)
        return true;
    if (!sleep_is_uninterruptible(sleep))
        return false;
    if (in_kernel_waits_for_io(index, sleep->interval, sleep->place.kernel))
        return true;
    if (!is_file || index_stack_is(index, sleep->place.kernel, kernel_takes_lock))
        return false;
    return sleep->roles & ROLE_SYNC || sleep->interval->context == CONTEXT_IRQ ||
           (sleep->waker && sleep->waker->is_kernel_thread &&
            does_storage_work(index, sleep->waker, sleep->window));
}

/*
 * A cgroup's I/O limit counts as holding each of its threads that sleeps meanwhile. But while the
 * disk had a thread's own request, that is what the thread waited for.
 */
static uint64_t truly_held_ns(uint64_t held_ns, uint64_t wait_ns, struct disk_times times)
{
    return min_u64(held_ns, sub_or_zero(wait_ns, times.queue_ns + times.service_ns));
}

static void blame_disk_users(struct blame *blame, const struct segment *segment)
{
    const uint64_t wait_ns = window_ns(segment->window);
    struct disk_wait wait =
        disk_wait_of(blame->index, segment->thread, segment->interval, segment->window);
    const uint64_t held_ns = limit_within(segment->thread, segment->window, LIMIT_KIND_IO).held_ns;
    if (held_ns)
        wait.window.start_ns +=
            truly_held_ns(held_ns, wait_ns, disk_wait_times(&wait, segment->interval));
    const uint64_t charged_ns = wait.disk ? disk_blame(blame, &wait) : 0;
    /* At the root of a chain, it answers for the rest itself. */
    if (segment->link && !is_most_of(charged_ns, wait_ns))
        blame_charge(blame, &(struct culprit){.thread = segment->thread,
                                              .share_ns = wait_ns - charged_ns,
                                              .window = segment->window,
                                              .interval = segment->interval,
                                              .role = CULPRIT_STALLED});
}

/* Of all the part's sleeps. Where they are too many, the first stand for the rest. */
static struct disk_times times_of_part(const struct cause_view *view)
{
    const struct thread *thread = view->segment->thread;
    const size_t first = vec_index_at(&thread->intervals, start_ns, view->extent.start_ns);
    const size_t end = min_u64(vec_first_from(&thread->intervals, start_ns, view->extent.end_ns),
                               first + (view->is_brief ? MAX_BRIEF_INTERVALS : MAX_INTERVALS));
    struct disk_times sum = {0};
    uint64_t seen_ns = 0;
    for (size_t i = first; view->index->model->disks.count && i < end; i++) {
        const struct interval *sleep = &thread->intervals.items[i];
        if (sleep->state != THREAD_UNINTERRUPTIBLE && !(sleep->flags & INTERVAL_IO_WAIT))
            continue;
        const struct disk_wait wait = disk_wait_of(
            view->index, thread, sleep, window_clip(sleep_window(thread, sleep), view->extent));
        const struct disk_times times = disk_wait_times(&wait, sleep);
        sum.queue_ns += times.queue_ns;
        sum.service_ns += times.service_ns;
        seen_ns += window_ns(wait.window);
    }
    /* Sleeps with other causes may lie between the part's. */
    const bool saw_all = end == thread->intervals.count ||
                         thread->intervals.items[end].start_ns >= view->extent.end_ns;
    const uint64_t whole_ns =
        saw_all ? max_u64(view->share_ns, sum.queue_ns + sum.service_ns) : seen_ns;
    return (struct disk_times){scale_u64(view->share_ns, sum.service_ns, whole_ns),
                               scale_u64(view->share_ns, sum.queue_ns, whole_ns)};
}

static struct limit_share limit_of_part(const struct cause_view *view)
{
    struct limit_share limit = limit_behind(view, LIMIT_KIND_IO);
    if (limit.hold) {
        limit.held_ns = truly_held_ns(limit.held_ns, view->share_ns, times_of_part(view));
        limit.effect_ns[EFFECT_THROTTLED] = limit.held_ns;
    }
    return limit_explains(&limit, view) ? limit
                                        : limit_behind(view, LIMIT_KIND_DIRTY | LIMIT_KIND_MEMORY);
}

static bool is_of_kind(const struct limit_share *limit, enum limit_kind kind)
{
    return limit->hold && limit_infos[limit->hold->setting].kind == kind;
}

static void describe_disk(struct story *story, const struct cause_view *view,
                          const struct disk *disk, const struct limit_share *limit)
{
    story_name(story, "disk", disk->name);
    phrase_name(&story->text, disk->name, DISK_COLUMNS);
    /* A pause for dirty pages waits for no request, though the thread's may be in flight. */
    const struct disk_times times =
        is_of_kind(limit, LIMIT_KIND_DIRTY) ? (struct disk_times){0} : times_of_part(view);
    if (times.queue_ns || times.service_ns) {
        story_number(story, "disk_queue_ns", (int64_t)times.queue_ns);
        story_number(story, "disk_service_ns", (int64_t)times.service_ns);
        phrase_add(&story->text, ": %s in the kernel's queue, %s in the device",
                   text_duration(times.queue_ns).text, text_duration(times.service_ns).text);
    }
    story_say(story, "disk", "disk");
}

static void describe(struct story *story, const struct cause_view *view)
{
    const struct segment *segment = view->segment;
    const struct disk_wait wait =
        disk_wait_of(view->index, segment->thread, segment->interval, segment->window);
    const struct limit_share limit = limit_of_part(view);
    const bool is_held = limit.hold && !is_of_kind(&limit, LIMIT_KIND_MEMORY);
    if (is_held) {
        phrase_add(&story->summary, "was held back by ");
        phrase_limit(&story->summary, limit.hold);
    } else {
        phrase_add(&story->summary, "waited for the disk");
    }
    if (wait.disk) {
        phrase_add(&story->summary, is_held ? " on " : " ");
        phrase_name(&story->summary, wait.disk->name, DISK_COLUMNS);
    }
    limit_describe(story, &limit);
    if (wait.disk)
        describe_disk(story, view, wait.disk, &limit);

    const char *file = in_kernel_file(segment);
    if (view->culprit_count) {
        disk_describe_culprits(story, view, &wait);
    } else if (file && !is_held) {
        const char *slash = strrchr(file, '/');
        phrase_add(&story->summary, ", for ");
        phrase_name(&story->summary, slash && strlen(file) > FILE_COLUMNS ? slash + 1 : file,
                    FILE_COLUMNS);
    }
    if (limit.hold && !is_held) {
        phrase_add(&story->summary, ", under ");
        phrase_limit(&story->summary, limit.hold);
    }
    in_kernel_describe(story, view);
}

/* False if others have too little of the blame to be worth acting on. */
static bool advise_on_culprits(struct story *story, const struct cause_view *view)
{
    uint64_t blamed_ns = 0;
    for (size_t i = 0; i < view->culprit_count; i++)
        blamed_ns += view->culprits[i].share_ns;
    if (!blamed_ns || blamed_ns < view->share_ns / 4)
        return false;
    const struct thread *culprit = view->culprits->thread;
    if (culprit->is_kernel_thread)
        story_advise(story, "limit or move the other I/O on this disk");
    else
        story_advise(story, "limit the I/O of %s, or move it to another disk",
                     story_name_apart(story, culprit, view->segment->thread));
    return true;
}

static void advise(struct story *story, const struct cause_view *view)
{
    const struct limit_share limit = limit_of_part(view);
    limit_advise(story, &limit);
    if (is_of_kind(&limit, LIMIT_KIND_DIRTY) && limit.hold->group)
        story_advise(story, "raise the cgroup's memory limit");
    if (advise_on_culprits(story, view))
        return;
    const char *name = view->segment->thread->name;
    if (view->is_own)
        story_advise(story, "move this I/O off %.100s", name);
    else
        story_advise(story, "have %.100s do its I/O while no thread waits for it", name);
    if (!limit.hold)
        story_advise(story, "use faster storage");
}

const struct cause_rules disk_io_rules = {
    .name = "disk_io",
    .meaning = "it waited for the disk",
    .is_stall = true,
    .claims_sleep = claims_sleep,
    .blame = blame_disk_users,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){IN_KERNEL_FACTS,
                                       LIMIT_FACTS,
                                       {"disk", false},
                                       {"disk_queue_ns", false},
                                       {"disk_service_ns", false},
                                       {"writeback_file", false},
                                       {"writeback_cgroup", false},
                                       {NULL, false}},
};

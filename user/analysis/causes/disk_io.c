/* The thread waited for storage: itself, or through a kernel thread such as a journal's. */
#include "analysis/causes/in_kernel.h"
#include "analysis/index/kernel_frames.h"

#include <string.h>

#define MAX_WAKER_INTERVALS 32
#define FILE_COLUMNS 48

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

static void describe(struct story *story, const struct cause_view *view)
{
    const char *file = in_kernel_file(view->segment);
    phrase_add(&story->summary, "waited for the disk");
    if (file) {
        const char *slash = strrchr(file, '/');
        phrase_add(&story->summary, ", for ");
        phrase_name(&story->summary, slash && strlen(file) > FILE_COLUMNS ? slash + 1 : file,
                    FILE_COLUMNS);
    }
    in_kernel_describe(story, view);
}

static void advise(struct story *story, const struct cause_view *view)
{
    const char *name = view->segment->thread->name;
    if (view->is_own)
        story_advise(story, "move this I/O off %.100s", name);
    else
        story_advise(story, "have %.100s do its I/O while no thread waits for it", name);
    story_advise(story, "use faster storage");
}

const struct cause_rules disk_io_rules = {
    .name = "disk_io",
    .meaning = "it waited for the disk",
    .is_stall = true,
    .claims_sleep = claims_sleep,
    .describe = describe,
    .advise = advise,
    .facts = in_kernel_facts,
};

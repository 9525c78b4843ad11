#include "spans/losses.h"

const char *loss_text(enum lost_kind what)
{
    switch (what) {
    case LOST_SAMPLES:
        return "lost samples";
    case LOST_SIDEBAND:
        return "lost perf records";
    case LOST_PROBES:
        return "lost probe hits";
    case LOST_SYSCALLS:
        return "lost syscalls";
    case LOST_TRANSFERS:
        return "lost socket transfers";
    default:
        return "lost kernel events";
    }
}

static bool may_run_on(const struct interval *interval, uint16_t cpu)
{
    if (interval->state != THREAD_RUNNING && interval->state != THREAD_UNKNOWN)
        return false;
    return cpu == CPU_UNKNOWN || interval->cpu == CPU_UNKNOWN || interval->cpu == cpu;
}

static void add_overlaps(struct losses *losses, const struct thread *thread, const struct gap *gap)
{
    size_t i = sub_or_zero(vec_count_up_to(&thread->intervals, start_ns, gap->start_ns), 1);
    for (; i < thread->intervals.count; i++) {
        const struct interval *interval = &thread->intervals.items[i];
        const uint64_t start_ns = max_u64(interval->start_ns, gap->start_ns);
        const uint64_t end_ns = min_u64(interval_end_ns(thread, interval), gap->end_ns);
        if (start_ns > end_ns || (start_ns == end_ns && start_ns != gap->start_ns))
            return;
        if (may_run_on(interval, gap->cpu))
            *vec_add(losses) = (struct thread_loss){start_ns, end_ns, gap->what};
    }
}

static int compare_losses(const void *left, const void *right)
{
    const struct thread_loss *a = left;
    const struct thread_loss *b = right;
    const int by_start = compare_u64(a->start_ns, b->start_ns);
    return by_start ? by_start : compare_u64(a->what, b->what);
}

/* Joins losses of one kind that touch. Where kinds overlap, the earlier keeps the time. */
static void make_disjoint(struct losses *losses)
{
    size_t kept = 0;
    vec_sort(losses, compare_losses);
    vec_foreach(loss, losses) {
        struct thread_loss *last = kept ? &losses->items[kept - 1] : NULL;
        if (last && last->what == loss->what && loss->start_ns <= last->end_ns) {
            last->end_ns = max_u64(last->end_ns, loss->end_ns);
        } else if (!last || loss->end_ns > last->end_ns) {
            loss->start_ns = max_u64(loss->start_ns, last ? last->end_ns : 0);
            losses->items[kept++] = *loss;
        }
    }
    losses->count = kept;
}

struct losses losses_of_thread(const struct model *model, const struct thread *thread)
{
    struct losses losses = {0};
    vec_foreach(gap, &model->gaps)
        add_overlaps(&losses, thread, gap);
    vec_foreach(interval, &thread->intervals) {
        if (interval->flags & INTERVAL_LOST)
            *vec_add(&losses) = (struct thread_loss){
                interval->start_ns, interval_end_ns(thread, interval), LOST_KERNEL_EVENTS};
    }
    make_disjoint(&losses);
    return losses;
}

#include "analysis/index/gils.h"

#include "analysis/index/index.h"
#include "runtimes/python/frames.h"

#include <linux/futex.h>

/* A condition variable's two futexes share a word. The GIL's other three follow within this. */
#define WORD_BYTES 8
#define GIL_FUTEX_BYTES 104
#define MAX_INTERVALS_BACK 64

static struct gil *gil_of(const struct model_index *index, const struct thread *thread)
{
    const uint64_t known = map_get(&index->gils.by_process, thread->process);
    return known ? &index->gils.items[known - 1] : NULL;
}

/* 0 unless the call waits on a futex. */
static uint64_t futex_word(const struct model_index *index, const struct syscall *call)
{
    const bool is_known =
        index_roles(index, call) & ROLE_FUTEX_WAIT && !(call->flags & SYSCALL_OPEN_START);
    return is_known ? call->args[0] - call->args[0] % WORD_BYTES : 0;
}

bool gil_is_waited_for_in(const struct model_index *index, const struct thread *thread,
                          const struct syscall *call)
{
    const struct gil *gil = gil_of(index, thread);
    return gil && futex_word(index, call) - gil->condition < GIL_FUTEX_BYTES;
}

static void find_gil(struct model_index *index, const struct thread *thread)
{
    vec_foreach(sample, &thread->samples) {
        if (sample->kind != SAMPLE_WAIT ||
            !index_stack_is(index, sample->user, python_frames_take_gil))
            continue;
        const struct syscall *call = thread_syscall_at(thread, sample->time_ns);
        const uint64_t word = futex_word(index, call);
        /* Under the same native frames, a plain FUTEX_WAIT is for the condition's mutex. */
        if (!word || ((int)call->args[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
            continue;
        *vec_add(&index->gils) = (struct gil){.condition = word};
        map_set(&index->gils.by_process, thread->process, index->gils.count);
        return;
    }
}

static bool sleeps_on_condition(const struct model_index *index, const struct gil *gil,
                                const struct thread *thread, const struct interval *interval)
{
    return interval->state == THREAD_SLEEPING &&
           futex_word(index, thread_syscall_at(thread, interval->start_ns)) == gil->condition;
}

/* It may have held the GIL since it last waited for that, or slept for long. */
static void add_tenure(const struct model_index *index, struct gil *gil,
                       const struct thread *thread, const struct interval *holding, uint64_t end_ns)
{
    uint64_t start_ns = holding->start_ns;
    for (uint32_t looks = 0; looks < MAX_INTERVALS_BACK && holding > thread->intervals.items;
         looks++) {
        const struct window window = sleep_window(thread, --holding);
        if (holding->state == THREAD_UNKNOWN)
            break;
        if (holding->state == THREAD_SLEEPING &&
            (window_ns(window) >= index->min_piece_ns ||
             sleeps_on_condition(index, gil, thread, holding))) {
            start_ns = window.end_ns;
            break;
        }
        start_ns = holding->start_ns;
    }
    *vec_add(&gil->tenures) = (struct gil_tenure){start_ns, end_ns, thread};
}

static void add_sampled_tenures(const struct model_index *index, struct gil *gil,
                                const struct thread *thread)
{
    const struct interval *last = NULL;
    vec_foreach(sample, &thread->samples) {
        const struct interval *interval =
            sample->flags & SAMPLE_HOLDS_GIL ? thread_interval_at(thread, sample->time_ns) : NULL;
        if (!interval)
            continue;
        if (interval == last && interval->state == THREAD_RUNNING) {
            const struct gil_tenure next = {vec_last(&gil->tenures)->start_ns, sample->time_ns,
                                            thread};
            *vec_add(&gil->tenures) = next;
            continue;
        }
        /* Nothing is released until the thread runs again. */
        const struct interval *next = last = interval;
        while (next < intervals_end(thread) && interval_is_off_cpu(next))
            next++;
        add_tenure(index, gil, thread, interval,
                   next == interval ? sample->time_ns : interval_end_ns(thread, next - 1));
    }
}

static void add_releases(const struct model_index *index, struct gil *gil,
                         const struct thread *waiter)
{
    vec_foreach(sleep, &waiter->intervals) {
        if (sleep->context != CONTEXT_TASK || sleep->waker == THREAD_NONE || !sleep->woken_ns ||
            !sleeps_on_condition(index, gil, waiter, sleep))
            continue;
        const struct thread *waker = index_thread(index, sleep->waker);
        const struct interval *then = thread_interval_at(waker, sleep->woken_ns);
        if (then && waker->process == waiter->process)
            add_tenure(index, gil, waker, then, sleep->woken_ns);
    }
}

static int compare_ends(const void *left, const void *right)
{
    const struct gil_tenure *a = left, *b = right;
    return a->end_ns != b->end_ns ? compare_u64(a->end_ns, b->end_ns)
                                  : compare_u64(a->thread->tid, b->thread->tid);
}

/* A thread takes the GIL only on a CPU. One that was woken to take it counts as holding it. */
static uint64_t earliest_start_ns(const struct model_index *index, const struct gil *gil,
                                  const struct gil_tenure *tenure, const struct gil_tenure *last)
{
    const struct thread *thread = tenure->thread;
    const uint64_t start_ns = max_u64(tenure->start_ns, last ? last->end_ns : 0);
    const struct interval *interval = thread_interval_at(thread, start_ns);
    if (!last || last->thread == thread || !interval || !interval_is_off_cpu(interval) ||
        (interval->start_ns > last->end_ns && interval->flags & INTERVAL_PREEMPTED))
        return start_ns;
    const bool is_queued = interval->state == THREAD_RUNNABLE && interval > thread->intervals.items;
    if (sleeps_on_condition(index, gil, thread, is_queued ? interval - 1 : interval))
        return start_ns;
    while (interval + 1 < intervals_end(thread) && interval_is_off_cpu(interval + 1))
        interval++;
    return interval_end_ns(thread, interval);
}

/* Each end is certain, and each start only a bound. */
static void join_tenures(const struct model_index *index, struct gil *gil)
{
    vec_sort(&gil->tenures, compare_ends);
    size_t kept = 0;
    vec_foreach(tenure, &gil->tenures) {
        struct gil_tenure *last = kept ? &gil->tenures.items[kept - 1] : NULL;
        tenure->start_ns = earliest_start_ns(index, gil, tenure, last);
        if (last && last->thread == tenure->thread && tenure->start_ns == last->end_ns)
            last->end_ns = tenure->end_ns;
        else if (tenure->start_ns < tenure->end_ns)
            gil->tenures.items[kept++] = *tenure;
    }
    gil->tenures.count = kept;
}

void gil_index_init(struct model_index *index)
{
    vec_foreach(thread, &index->model->threads)
        if (!gil_of(index, thread))
            find_gil(index, thread);
    vec_foreach(thread, &index->model->threads) {
        struct gil *gil = gil_of(index, thread);
        if (!gil)
            continue;
        add_sampled_tenures(index, gil, thread);
        add_releases(index, gil, thread);
    }
    vec_foreach(gil, &index->gils)
        join_tenures(index, gil);
}

void gil_index_fini(struct gil_index *gils)
{
    vec_foreach(gil, gils)
        vec_fini(&gil->tenures);
    vec_fini(gils);
    map_fini(&gils->by_process);
}

const struct gil_tenure *gil_tenure_from(const struct model_index *index,
                                         const struct thread *thread, uint64_t at_ns)
{
    const struct gil *gil = gil_of(index, thread);
    const size_t next = gil ? vec_count_up_to(&gil->tenures, end_ns, at_ns) : 0;
    return gil && next < gil->tenures.count ? &gil->tenures.items[next] : NULL;
}

#include "analysis/sleeps.h"

#include "analysis/index/locks.h"
#include "runtimes/frames.h"

/*
 * Some inputs name whichever task an interrupt happened to hit as the waker. There, the name is
 * believed only if it is the kind of wait that a task ends, or the sleeper had just woken that
 * task.
 */
static const struct thread *waker_of(const struct model_index *index, const struct sleep *sleep)
{
    const struct interval *interval = sleep->interval;
    if (interval->context != CONTEXT_TASK || interval->waker == THREAD_NONE ||
        interval->waker == THREAD_IDLE_TASK || syscall_timed_out(sleep->roles, sleep->call))
        return NULL;
    const struct thread *waker = index_thread(index, interval->waker);
    const uint32_t ended_by_tasks =
        ROLE_LOCK | ROLE_FUTEX_WAIT |
        (sleep_is_uninterruptible(sleep) ? 0 : ROLE_RECEIVE | ROLE_SEND);
    const bool is_believed = !index->model->lacks_wake_context || sleep->roles & ended_by_tasks ||
                             sleep_is_round_trip(index, sleep, waker);
    return is_believed && waker != sleep->thread ? waker : NULL;
}

static void note_release(struct sleeps *sleeps, const struct sleep *sleep)
{
    const uint64_t key = lock_key(sleeps->index, sleep->thread, sleep->call);
    if (!key || !sleep->waker)
        return;
    if (!map_get(&sleeps->lock_by_key, key)) {
        *vec_add(&sleeps->locks) = (struct lock_history){0};
        map_set(&sleeps->lock_by_key, key, sleeps->locks.count);
    }
    *vec_add(&sleeps->locks.items[map_get(&sleeps->lock_by_key, key) - 1].releases) =
        (struct lock_release){sleep->window.end_ns, sleep->interval->waker};
}

static struct sleep_class classify(const struct sleeps *sleeps, const struct sleep *sleep)
{
    const struct model_index *index = sleeps->index;
    enum cause cause = 0;
    while (!cause_table[cause]->claims_sleep || !cause_table[cause]->claims_sleep(index, sleep))
        cause++;
    const struct cause_rules *rules = cause_table[cause];
    enum need need = NEED_HELD;
    if (rules->is_harmless && rules->is_harmless(index, sleep)) {
        cause = CAUSE_IDLE;
        need = NEED_NONE;
    } else if (!rules->is_stall && !sleep_is_uninterruptible(sleep) &&
               index_stack_is(index, sleep->place.user, frames_block_loop)) {
        need = NEED_REPLY;
    } else if (!rules->is_stall && !sleep_is_uninterruptible(sleep)) {
        need = cause == CAUSE_TIMER && !(sleep->roles & ROLE_TIMER)
                   ? NEED_NONE
                   : idleness_judge(&sleeps->idleness, sleep);
    }
    return (struct sleep_class){(uint8_t)cause, need & 3, sleep->waker != NULL, true};
}

static struct sleep sleep_in_call(const struct model_index *index, const struct thread *thread,
                                  const struct interval *interval, const struct syscall *call)
{
    struct sleep sleep = {.thread = thread,
                          .interval = interval,
                          .window = sleep_window(thread, interval),
                          .call = call,
                          .roles = index_roles(index, call)};
    sleep.waker = waker_of(index, &sleep);
    return sleep;
}

struct sleep_class sleep_class_of(const struct sleeps *sleeps, const struct thread *thread,
                                  const struct interval *sleep)
{
    const struct model_index *index = sleeps->index;
    struct sleep_class *class =
        &sleeps->classes[index_id_of(index, thread)][sleep - thread->intervals.items];
    if (class->is_known)
        return *class;
    struct sleep facts =
        sleep_in_call(index, thread, sleep, thread_syscall_at(thread, sleep->start_ns));
    if (sleep_is_uninterruptible(&facts) || window_ns(facts.window) >= index->min_piece_ns)
        facts.place = place_sampled_at_wait(thread, sleep);
    return *class = classify(sleeps, &facts);
}

static void note_releases(struct sleeps *sleeps, const struct thread *thread)
{
    size_t begun = 0;
    vec_foreach(interval, &thread->intervals) {
        if (interval->state != THREAD_SLEEPING)
            continue;
        while (begun < thread->syscalls.count &&
               thread->syscalls.items[begun].start_ns <= interval->start_ns)
            begun++;
        if (!begun || thread->syscalls.items[begun - 1].end_ns <= interval->start_ns)
            continue;
        const struct sleep sleep =
            sleep_in_call(sleeps->index, thread, interval, &thread->syscalls.items[begun - 1]);
        note_release(sleeps, &sleep);
    }
}

static int compare_releases(const void *left, const void *right)
{
    const struct lock_release *a = left, *b = right;
    return a->time_ns != b->time_ns ? compare_u64(a->time_ns, b->time_ns)
                                    : compare_u64(a->holder, b->holder);
}

void sleeps_init(struct sleeps *sleeps, const struct model_index *index)
{
    *sleeps = (struct sleeps){
        .index = index,
        .classes = xcalloc(index->model->threads.count + 1, sizeof(*sleeps->classes))};
    idleness_init(&sleeps->idleness, index);
    vec_foreach(thread, &index->model->threads) {
        sleeps->classes[index_id_of(index, thread)] =
            xcalloc(thread->intervals.count + 1, sizeof(struct sleep_class));
        if (index->lessons->lock_futexes.count)
            note_releases(sleeps, thread);
    }
    vec_foreach(lock, &sleeps->locks)
        vec_sort(&lock->releases, compare_releases);
}

void sleeps_fini(struct sleeps *sleeps)
{
    for (size_t i = 0; i < sleeps->index->model->threads.count; i++)
        free(sleeps->classes[i]);
    free(sleeps->classes);
    vec_foreach(lock, &sleeps->locks)
        vec_fini(&lock->releases);
    vec_fini(&sleeps->locks);
    map_fini(&sleeps->lock_by_key);
}

const struct lock_release *sleeps_next_release(const struct sleeps *sleeps,
                                               const struct thread *thread,
                                               const struct interval *sleep, uint64_t after_ns)
{
    if (!sleeps->locks.count)
        return NULL;
    const uint64_t known =
        map_get(&sleeps->lock_by_key,
                lock_key(sleeps->index, thread, thread_syscall_at(thread, sleep->start_ns)));
    if (!known)
        return NULL;
    const struct lock_history *lock = &sleeps->locks.items[known - 1];
    const size_t next = vec_count_up_to(&lock->releases, time_ns, after_ns);
    return next < lock->releases.count ? &lock->releases.items[next] : NULL;
}

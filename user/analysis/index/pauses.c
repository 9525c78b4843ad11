#include "analysis/index/pauses.h"

#include "analysis/index/places.h"

#include <errno.h>

#define REACH_PERIODS 3
/* These bound the search for a straggler. */
#define MAX_THREADS 1024
#define MAX_INTERVALS 512
/* The threads of one pause are all woken within this time. */
#define RELEASE_NS NS_PER_MS
/* Between two sleeps of a poll lie at most so many syscalls, and the last to stop ends it so soon.
 */
#define MAX_CALLS_IN_ROUND 64
#define LAST_STOP_NS (500 * NS_PER_US)

static void find_polls(struct model_index *index, const struct process_pauses *process);

enum pause_role index_pause_role(const struct model_index *index, const struct stack *stack)
{
    if (!stack)
        return PAUSE_NONE;
    const uint64_t key = hash_u64((uintptr_t)pause_rule_of) + (uintptr_t)stack;
    uint64_t known = map_get(index->stack_answers, key);
    if (!known) {
        const struct pause_rule *rule = pause_rule_of(stack);
        known = 1 + (uint64_t)(rule ? rule->role : PAUSE_NONE);
        map_set(index->stack_answers, key, known);
    }
    return (enum pause_role)(known - 1);
}

static uint64_t period_ns_of(const struct model *model)
{
    return model->sample_period_ns ? model->sample_period_ns : NS_PER_MS;
}

uint64_t pause_reach_ns(const struct model *model)
{
    return REACH_PERIODS * period_ns_of(model);
}

/* A tick stands for the period around it, and for any gap back to `joined_ns` unless that is 0. */
static void add_tick(struct storms *spent, uint64_t time_ns, uint64_t period_ns, uint64_t joined_ns)
{
    const uint64_t start_ns = sub_or_zero(joined_ns ? joined_ns : time_ns, period_ns / 2);
    if (!spent->count || vec_last(spent)->end_ns < start_ns)
        *vec_add(spent) = (struct storm){.start_ns = start_ns};
    vec_last(spent)->end_ns = time_ns + period_ns / 2;
}

/* A lone tick may have hit a short pause by chance. False if no stack is a pause's. */
static bool scan_thread(struct model_index *index, const struct thread *thread)
{
    const uint64_t period_ns = period_ns_of(index->model);
    struct storms *spent = &index->pauses.spent[index_id_of(index, thread)];
    uint64_t last_tick_ns = 0, last_paused_ns = 0;
    bool has_pauses = false;
    vec_foreach(sample, &thread->samples) {
        const enum pause_role role = index_pause_role(index, sample->user);
        has_pauses |= role != PAUSE_NONE;
        if (sample->kind != SAMPLE_TICK)
            continue;
        const bool follows_directly = last_tick_ns == last_paused_ns;
        last_tick_ns = sample->time_ns;
        if (role == PAUSE_WORKS || role == PAUSE_SERVES)
            *vec_add(&index->pauses.processes[thread->process].works) =
                (struct window){sample->time_ns, sample->time_ns};
        if (role != PAUSE_WORKS && role != PAUSE_WAITS)
            continue;
        const struct window between = {last_paused_ns, sample->time_ns};
        if (last_paused_ns &&
            state_times_within(thread, between).running_ns <= pause_reach_ns(index->model)) {
            add_tick(spent, last_paused_ns, period_ns, 0);
            add_tick(spent, sample->time_ns, period_ns, follows_directly ? last_paused_ns : 0);
        }
        last_paused_ns = sample->time_ns;
    }
    return has_pauses;
}

static int compare_starts(const void *left, const void *right)
{
    return compare_u64(((const struct window *)left)->start_ns,
                       ((const struct window *)right)->start_ns);
}

void pause_index_init(struct model_index *index)
{
    const struct model *model = index->model;
    struct pause_index *pauses = &index->pauses;
    pauses->polls = xcalloc(model->threads.count + 1, sizeof(*pauses->polls));
    pauses->spent = xcalloc(model->threads.count + 1, sizeof(*pauses->spent));
    pauses->processes = xcalloc(model->processes.count + 1, sizeof(*pauses->processes));
    bool *has_pauses = xcalloc(model->processes.count + 1, sizeof(*has_pauses));
    vec_foreach(thread, &model->threads)
        has_pauses[thread->process] |= scan_thread(index, thread);
    vec_foreach(thread, &model->threads)
        if (has_pauses[thread->process])
            *vec_add(&pauses->processes[thread->process].threads) = index_id_of(index, thread);
    for (size_t i = 0; i < model->processes.count; i++) {
        vec_sort(&pauses->processes[i].works, compare_starts);
        find_polls(index, &pauses->processes[i]);
    }
    free(has_pauses);
}

void pause_index_fini(struct model_index *index)
{
    for (size_t i = 0; i < index->model->threads.count; i++) {
        vec_fini(&index->pauses.polls[i]);
        vec_fini(&index->pauses.spent[i]);
    }
    for (size_t i = 0; i < index->model->processes.count; i++) {
        vec_fini(&index->pauses.processes[i].threads);
        vec_fini(&index->pauses.processes[i].works);
    }
    free(index->pauses.polls);
    free(index->pauses.spent);
    free(index->pauses.processes);
}

/* The first sleep of a thread that was busy as the window began; NULL if none is within it. */
static const struct interval *first_stop(const struct thread *thread, struct window window)
{
    const struct interval *interval = thread_interval_at(thread, window.start_ns);
    if (!interval || interval->state == THREAD_SLEEPING)
        return NULL;
    for (uint32_t looks = 0; looks < MAX_INTERVALS && interval < intervals_end(thread) &&
                             interval->start_ns < window.end_ns;
         looks++, interval++)
        if (interval->state == THREAD_SLEEPING)
            return interval;
    return NULL;
}

/* The last to stop may sleep too briefly to leave a stack, but is then woken with the others. */
static bool is_in_same_pause(const struct model_index *index, const struct thread *thread,
                             const struct interval *stop, const struct interval *sleep)
{
    const struct stack *stack = place_sampled_at_wait(thread, stop).user;
    const enum pause_role role = index_pause_role(index, stack);
    if (pause_poll_at(index, thread, stop->start_ns))
        return false;
    if (stack)
        return role == PAUSE_WAITS || role == PAUSE_PARKS;
    return stop->context == CONTEXT_TASK && stop->waker == sleep->waker &&
           stop->woken_ns + RELEASE_NS > sleep->woken_ns &&
           stop->woken_ns < sleep->woken_ns + RELEASE_NS;
}

/* One that stops after the work has begun was not waited for: it came back from foreign code. */
struct straggler pause_straggler(const struct model_index *index, const struct thread *thread,
                                 const struct interval *sleep)
{
    const struct process_pauses *process = &index->pauses.processes[thread->process];
    struct window gathering = sleep_window(thread, sleep);
    const size_t work = vec_first_from(&process->works, start_ns, gathering.start_ns);
    if (work < process->works.count)
        gathering.end_ns = min_u64(gathering.end_ns, process->works.items[work].start_ns);
    struct straggler last = {NULL, gathering.start_ns + index->min_piece_ns};
    for (size_t i = 0; i < min_u64(process->threads.count, MAX_THREADS); i++) {
        const thread_id id = process->threads.items[i];
        const struct thread *other = index_thread(index, id);
        const struct interval *stop = id == sleep->waker ? NULL : first_stop(other, gathering);
        if (stop && stop->start_ns > last.stopped_ns && is_in_same_pause(index, other, stop, sleep))
            last = (struct straggler){other, stop->start_ns};
    }
    return last;
}

/* ---- Polls ---- */

/* The nearest wait on a futex from that call on, in that direction; NULL if none is near. */
static const struct syscall *futex_wait_from(const struct model_index *index,
                                             const struct thread *thread, size_t at, ptrdiff_t step)
{
    for (uint32_t looks = 0; at < thread->syscalls.count && looks < MAX_CALLS_IN_ROUND;
         looks++, at += (size_t)step)
        if (index_roles(index, &thread->syscalls.items[at]) & ROLE_FUTEX_WAIT)
            return &thread->syscalls.items[at];
    return NULL;
}

/* The wait that repeats one which timed out; else NULL. */
static const struct syscall *next_round(const struct model_index *index,
                                        const struct thread *thread, const struct syscall *call)
{
    const bool was_in_vain = syscall_timed_out(index_roles(index, call), call) ||
                             call->flags & SYSCALL_WAITS_ONLY || call->result == -EINTR;
    const struct syscall *next =
        was_in_vain ? futex_wait_from(index, thread, (size_t)(call - thread->syscalls.items) + 1, 1)
                    : NULL;
    return next && next->args[0] == call->args[0] ? next : NULL;
}

static void learn_futexes(const struct model_index *index, const struct thread *thread,
                          struct map *futexes)
{
    vec_foreach(sample, &thread->samples) {
        if (index_pause_role(index, sample->user) != PAUSE_WAITS)
            continue;
        const size_t begun = vec_count_up_to(&thread->syscalls, start_ns, sample->time_ns);
        const struct syscall *call = futex_wait_from(index, thread, begun - 1, -1);
        if (call && window_ns(syscall_window(call)) < RELEASE_NS && next_round(index, thread, call))
            map_set(futexes, call->args[0], true);
    }
}

/* When the thread last woke that futex within the window; else 0. */
static uint64_t waking_ns_of(const struct model_index *index, const struct thread *thread,
                             uint64_t futex, struct window window)
{
    const size_t end = vec_first_from(&thread->syscalls, start_ns, window.end_ns);
    for (size_t i = end; i && end - i < MAX_CALLS_IN_ROUND; i--) {
        const struct syscall *call = &thread->syscalls.items[i - 1];
        if (call->start_ns >= window.start_ns && call->args[0] == futex &&
            index_roles(index, call) & ROLE_FUTEX_WAKE)
            return call->start_ns;
    }
    return 0;
}

/* The last to stop wakes the futex. The poller may be awake then, and that call not recorded. */
static struct straggler straggler_of_poll(const struct model_index *index,
                                          const struct thread *thread, struct window window,
                                          const struct syscall *last)
{
    const struct interval *sleep = thread_interval_at(thread, last->end_ns - 1);
    while (sleep && sleep > thread->intervals.items && sleep->state != THREAD_SLEEPING &&
           sleep->start_ns > last->start_ns)
        sleep--;
    if (sleep && sleep->state == THREAD_SLEEPING && sleep->context == CONTEXT_TASK &&
        sleep->waker != THREAD_NONE &&
        index_thread(index, sleep->waker)->process == thread->process)
        return (struct straggler){index_thread(index, sleep->waker), sleep->woken_ns};
    const struct process_pauses *process = &index->pauses.processes[thread->process];
    window.end_ns += LAST_STOP_NS;
    for (size_t i = 0; i < min_u64(process->threads.count, MAX_THREADS); i++) {
        const struct thread *other = index_thread(index, process->threads.items[i]);
        const uint64_t waking_ns = waking_ns_of(index, other, last->args[0], window);
        if (waking_ns)
            return (struct straggler){other, waking_ns};
    }
    return (struct straggler){0};
}

static struct pause_poll follow_poll(const struct model_index *index, const struct thread *thread,
                                     const struct syscall *first)
{
    const struct syscall *last = first;
    for (const struct syscall *next; (next = next_round(index, thread, last)); last = next)
        if (last->flags & SYSCALL_WAITS_ONLY && next->start_ns > last->end_ns + RELEASE_NS)
            break; /* without results, only a gap tells one poll from the next */
    const struct window window = {first->start_ns, last->end_ns};
    return (struct pause_poll){window, place_of_ticks(thread, window).user,
                               straggler_of_poll(index, thread, window, last)};
}

static void find_polls(struct model_index *index, const struct process_pauses *process)
{
    struct map futexes = {0};
    vec_foreach(id, &process->threads)
        learn_futexes(index, index_thread(index, *id), &futexes);
    for (size_t i = 0; futexes.count && i < process->threads.count; i++) {
        const struct thread *thread = index_thread(index, process->threads.items[i]);
        struct pause_polls *polls = &index->pauses.polls[process->threads.items[i]];
        vec_foreach(call, &thread->syscalls)
            if (index_roles(index, call) & ROLE_FUTEX_WAIT && map_get(&futexes, call->args[0]) &&
                !(polls->count && call->start_ns < vec_last(polls)->window.end_ns))
                *vec_add(polls) = follow_poll(index, thread, call);
    }
    map_fini(&futexes);
}

const struct pause_poll *pause_poll_at(const struct model_index *index, const struct thread *thread,
                                       uint64_t at_ns)
{
    const struct pause_polls *polls = &index->pauses.polls[index_id_of(index, thread)];
    const size_t begun = vec_count_up_to(polls, window.start_ns, at_ns);
    return begun && at_ns < polls->items[begun - 1].window.end_ns ? &polls->items[begun - 1] : NULL;
}

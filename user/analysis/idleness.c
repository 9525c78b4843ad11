#include "analysis/idleness.h"

#include "runtimes/frames.h"

#define MAX_CALLS_BACK 64
#define PACED_EXCHANGES 3
#define MAX_INTERVALS_BACK 6
#define MAX_INTERVALS_OF_WORK 256
/* A condition variable's waiters use several words within this many bytes. */
#define CONDITION_BYTES 48

enum descriptor_use {
    ACCEPTED = 1 << 0,
    CONNECTED = 1 << 1,
};

static uint64_t descriptor_key(const struct thread *thread, uint64_t fd)
{
    return (uint64_t)thread->process << 32 | (uint32_t)fd;
}

static uint64_t pair_key(thread_id caller, thread_id callee)
{
    return (uint64_t)caller << 32 | callee;
}

static bool was_woken_by_task(const struct interval *sleep)
{
    return sleep->context == CONTEXT_TASK && sleep->waker != THREAD_NONE &&
           sleep->waker != THREAD_IDLE_TASK;
}

/* The last sleep before that interval, if it is near. */
static const struct interval *sleep_before(const struct thread *thread,
                                           const struct interval *interval)
{
    for (uint32_t steps = 0; interval > thread->intervals.items && steps < MAX_INTERVALS_BACK;
         steps++)
        if (state_is_blocked((--interval)->state))
            return interval;
    return NULL;
}

/*
 * The sleep in which it got the work that it does in that interval. Under PREEMPT_RT, much lies in
 * between: interrupts preempt it, and it sleeps on spinlocks.
 */
static const struct interval *sleep_before_work(const struct thread *thread,
                                                const struct interval *interval)
{
    for (uint32_t steps = 0; interval > thread->intervals.items && steps < MAX_INTERVALS_OF_WORK;
         steps++)
        if (state_is_blocked((--interval)->state) && interval->state != THREAD_UNINTERRUPTIBLE)
            return interval;
    return NULL;
}

/*
 * Two threads that take turns look alike, except at the start: the caller has had its own work from
 * a third thread, and wakes one that has slept for all of the recording.
 */
static void note_caller_of(struct idleness *idleness, const struct thread *callee)
{
    const struct interval *first = callee->intervals.items;
    if (!callee->intervals.count || first->start_ns != callee->start_ns ||
        first->state != THREAD_SLEEPING || !was_woken_by_task(first))
        return;
    const struct thread *caller = index_thread(idleness->index, first->waker);
    const struct interval *then = thread_interval_at(caller, first->woken_ns);
    const struct interval *before = then ? sleep_before_work(caller, then) : NULL;
    if (before && before->state == THREAD_SLEEPING && was_woken_by_task(before))
        map_set(&idleness->index->lessons->callers,
                pair_key(first->waker, index_id_of(idleness->index, callee)), true);
}

void idleness_init(struct idleness *idleness, const struct model_index *index)
{
    *idleness = (struct idleness){.index = index};
    vec_foreach(thread, &index->model->threads)
        note_caller_of(idleness, thread);
    vec_foreach(thread, &index->model->threads)
        vec_foreach(call, &thread->syscalls) {
            const uint32_t roles = index_roles(index, call);
            const bool accepts = roles & ROLE_ACCEPT && call->result > 0;
            if (!accepts && !(roles & ROLE_CONNECT))
                continue;
            const uint64_t key =
                descriptor_key(thread, accepts ? (uint64_t)call->result : call->args[0]);
            map_set(&idleness->index->lessons->descriptors, key,
                    map_get(&idleness->index->lessons->descriptors, key) |
                        (accepts ? ACCEPTED : CONNECTED));
        }
}

bool sleep_is_round_trip(const struct model_index *index, const struct sleep *sleep,
                         const struct thread *waker)
{
    const struct interval *then = thread_interval_at(waker, sleep->window.start_ns);
    const struct interval *its =
        then && !state_is_blocked(then->state) ? sleep_before(waker, then) : then;
    const struct interval *own = sleep_before(sleep->thread, sleep->interval);
    return its && its->context == CONTEXT_TASK && its->waker == index_id_of(index, sleep->thread) &&
           its->woken_ns <= sleep->window.start_ns && (!own || its->woken_ns >= own->start_ns);
}

/*
 * A call in which a thread surely got its next piece of work. A timer or a futex may just as well
 * be a pause between a request and its reply.
 */
static bool takes_work(uint32_t roles, const struct syscall *call)
{
    return roles & ROLE_POLL && !(roles & ROLE_POLL_ONE) && call->result > 0;
}

static const struct syscall *earliest_call(const struct sleep *sleep)
{
    return sleep->call -
           min_u64((uint64_t)(sleep->call - sleep->thread->syscalls.items), MAX_CALLS_BACK);
}

/* Since it last took work, the thread was the first to speak on that descriptor. */
static bool spoke_first(const struct model_index *index, const struct sleep *sleep, uint64_t fd)
{
    uint32_t first_on_fd = 0;
    bool sent_anywhere = false;
    for (const struct syscall *call = sleep->call; call > earliest_call(sleep);) {
        const uint32_t roles = index_roles(index, --call);
        if (takes_work(roles, call))
            return first_on_fd ? first_on_fd & ROLE_SEND : sent_anywhere;
        sent_anywhere |= roles & ROLE_SEND;
        if (roles & (ROLE_SEND | ROLE_RECEIVE) && (uint32_t)call->args[0] == (uint32_t)fd)
            first_on_fd = roles;
    }
    return false;
}

/* It pauses, sends and receives on that descriptor, again and again. Few servers pause each time.
 */
static bool is_paced_client(const struct model_index *index, const struct sleep *sleep, uint64_t fd)
{
    uint32_t exchanges = 0, last = ROLE_RECEIVE;
    for (const struct syscall *call = sleep->call; call > earliest_call(sleep);) {
        uint32_t roles = index_roles(index, --call) & (ROLE_SEND | ROLE_RECEIVE | ROLE_TIMER);
        if (!roles || roles == last ||
            (roles != ROLE_TIMER && (uint32_t)call->args[0] != (uint32_t)fd))
            continue;
        if (roles != (last == ROLE_RECEIVE ? ROLE_SEND
                      : last == ROLE_SEND  ? ROLE_TIMER
                                           : ROLE_RECEIVE))
            return false;
        last = roles;
        if (roles == ROLE_TIMER && ++exchanges == PACED_EXCHANGES)
            return true;
    }
    return false;
}

static bool follows_a_send(const struct model_index *index, const struct thread *thread,
                           const struct syscall *call)
{
    if (call->flags & SYSCALL_WAITS_ONLY)
        return call->flags & SYSCALL_AFTER_WAKING;
    return call > thread->syscalls.items && index_roles(index, call - 1) & ROLE_SEND;
}

/* Where sends are not recorded: the thread took work from one thread, and then woke another. */
static bool asked_on_behalf(const struct model_index *index, const struct sleep *sleep)
{
    const struct syscall *call = sleep->call;
    const struct interval *before = sleep_before(sleep->thread, sleep->interval);
    if (!sleep->waker || !before || call == sleep->thread->syscalls.items)
        return false;
    const uint32_t roles = index_roles(index, call - 1);
    return takes_work(roles, call - 1) && !(roles & ROLE_ACCEPT) &&
           before->waker != sleep->interval->waker &&
           sleep_is_round_trip(index, sleep, sleep->waker);
}

static enum need judge_receive(const struct idleness *idleness, const struct sleep *sleep)
{
    const struct model_index *index = idleness->index;
    const struct syscall *call = sleep->call;
    const bool follows_send = follows_a_send(index, sleep->thread, call);
    /* poll's descriptor is in memory; a thread that has just sent polls for the answer. */
    if (call->flags & SYSCALL_OPEN_START || (sleep->roles & ROLE_POLL_ONE && !follows_send))
        return NEED_NONE;
    const bool waits_only = call->flags & SYSCALL_WAITS_ONLY;
    const uint64_t fd = (sleep->roles & ROLE_POLL_ONE && !waits_only ? call - 1 : call)->args[0];
    const uint64_t use = map_get(&index->lessons->descriptors, descriptor_key(sleep->thread, fd));
    const thread_id self = index_id_of(index, sleep->thread);
    const thread_id peer = sleep->waker ? index_id_of(index, sleep->waker) : THREAD_NONE;
    if (use == ACCEPTED || map_get(&idleness->index->lessons->callers, pair_key(peer, self)))
        return NEED_NONE;
    if (window_ns(sleep->window) < index->min_piece_ns)
        return NEED_MAYBE;
    const bool asked_callee =
        follows_send && map_get(&index->lessons->callers, pair_key(self, peer));
    if (waits_only && (asked_callee || asked_on_behalf(index, sleep)))
        return NEED_REPLY;
    if (waits_only)
        return follows_send ? NEED_MAYBE : NEED_NONE;
    const bool asked_server =
        use == CONNECTED && follows_send && (uint32_t)call[-1].args[0] == (uint32_t)fd;
    if (asked_server || asked_callee || spoke_first(index, sleep, fd) ||
        is_paced_client(index, sleep, fd))
        return NEED_REPLY;
    const bool may_have_asked = (follows_send && (uint32_t)call[-1].args[0] == (uint32_t)fd) ||
                                (sleep->waker && sleep_is_round_trip(index, sleep, sleep->waker));
    return may_have_asked ? NEED_MAYBE : NEED_NONE;
}

/* A wait for a future, unlike a pool's on its queue, is not where the thread gets its work. */
static enum need judge_futex(const struct model_index *index, const struct sleep *sleep)
{
    if (window_ns(sleep->window) < index->min_piece_ns)
        return NEED_MAYBE;
    if (!sleep->waker || !sleep_is_round_trip(index, sleep, sleep->waker))
        return NEED_NONE;
    const uint64_t address = sleep->call->args[0];
    for (const struct syscall *call = sleep->call; call > earliest_call(sleep);) {
        const uint32_t roles = index_roles(index, --call);
        if (roles & ROLE_FUTEX_WAIT &&
            max_u64(address, call->args[0]) - min_u64(address, call->args[0]) < CONDITION_BYTES)
            return NEED_NONE;
        if (takes_work(roles, call))
            return NEED_MAYBE;
    }
    return NEED_NONE;
}

/* The first call in that direction that polls or uses the descriptor; NULL if none is near. */
static const struct syscall *next_use(const struct model_index *index, const struct sleep *sleep,
                                      ptrdiff_t step, const struct syscall *on)
{
    const struct syscall *calls = sleep->thread->syscalls.items;
    ptrdiff_t at = sleep->call - calls + step;
    for (uint32_t looks = 0;
         looks < MAX_CALLS_BACK && at >= 0 && (size_t)at < sleep->thread->syscalls.count;
         looks++, at += step) {
        const uint32_t roles = index_roles(index, &calls[at]);
        if (roles & ROLE_POLL || (on && roles & ROLE_SEND && calls[at].args[0] == on->args[0]))
            return &calls[at];
    }
    return NULL;
}

/* An event loop has read a request, and sleeps before it replies or polls again. */
static bool holds_request(const struct model_index *index, const struct sleep *sleep)
{
    const struct syscall *poll = next_use(index, sleep, -1, NULL);
    if (!poll || !takes_work(index_roles(index, poll), poll))
        return false;
    const struct syscall *read = sleep->call - 1;
    while (read > poll && !(index_roles(index, read) & ROLE_RECEIVE && read->result > 0))
        read--;
    const struct syscall *reply = read > poll ? next_use(index, sleep, 1, read) : NULL;
    return reply && index_roles(index, reply) & ROLE_SEND &&
           next_use(index, sleep, -1, read) < read;
}

bool idleness_guesses_reply(const struct model_index *index, const struct thread *thread,
                            const struct syscall *call)
{
    return index_roles(index, call) & ROLE_RECEIVE &&
           is_paced_client(index, &(struct sleep){.thread = thread, .call = call}, call->args[0]);
}

/* A lock's holder is already held up when a long wait for that lock begins. */
static enum need judge_unseen_call(const struct model_index *index, const struct sleep *sleep)
{
    if (!sleep->waker)
        return NEED_NONE;
    const struct interval *then = thread_interval_at(sleep->waker, sleep->window.start_ns);
    const bool was_held_up =
        then && (then->state == THREAD_UNINTERRUPTIBLE ||
                 (then->state == THREAD_RUNNABLE && then->flags & INTERVAL_PREEMPTED));
    return was_held_up || sleep_is_round_trip(index, sleep, sleep->waker) ? NEED_MAYBE : NEED_NONE;
}

enum need idleness_judge(const struct idleness *idleness, const struct sleep *sleep)
{
    if (index_stack_is(idleness->index, sleep->place.user, frames_are_idle))
        return NEED_NONE;
    if (!sleep->call)
        return sleep->thread->syscalls.count ? NEED_NONE
                                             : judge_unseen_call(idleness->index, sleep);
    if (sleep->roles & ROLE_TIMER)
        return holds_request(idleness->index, sleep) ? NEED_REPLY : NEED_NONE;
    if (sleep->roles & (ROLE_SEND | ROLE_CONNECT))
        return NEED_REPLY;
    if (sleep->roles & (ROLE_RECEIVE | ROLE_POLL_ONE))
        return judge_receive(idleness, sleep);
    return sleep->roles & ROLE_FUTEX_WAIT ? judge_futex(idleness->index, sleep) : NEED_NONE;
}

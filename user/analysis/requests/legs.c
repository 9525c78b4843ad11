#include "analysis/requests/legs.h"

#include "runtimes/frames.h"

/* These bound the work for one request. */
#define MAX_LOOKS 2048
#define MAX_HOPS 4096
#define MAX_CALL_DEPTH 8
/* A write is stamped after its bytes have arrived, and a wake-up after they have. */
#define STAMP_SLACK_NS (200 * NS_PER_US)
/* A process that ends this soon after waking another woke it by exiting. */
#define EXIT_NS (20 * NS_PER_MS)

/* Legs are added backwards: each takes the time from its start up to `until_ns`. */
struct leg_walk {
    const struct attributor *attributor;
    const struct model_index *index;
    struct legs *legs;
    uint64_t until_ns;
    uint64_t floor_ns; /* no leg starts earlier */
    uint32_t hops_left;
    uint32_t depth;
    const struct request *of_goroutine; /* one that is known to be, whatever stacks there are */
};

/* What else a thread read and wrote between reading a request and some later moment. */
struct other_work {
    const struct transfer *latest; /* on any other socket */
    const struct transfer *first;  /* these three on other accepted sockets */
    const struct transfer *last;
    const struct transfer *last_read;
};

static void add_leg(struct leg_walk *walk, struct leg leg, uint64_t from_ns)
{
    leg.window = (struct window){max_u64(from_ns, walk->floor_ns), walk->until_ns};
    if (!window_ns(leg.window))
        return;
    *vec_add(walk->legs) = leg;
    walk->until_ns = leg.window.start_ns;
}

static void add(struct leg_walk *walk, enum leg_kind kind, const struct thread *thread,
                uint64_t from_ns)
{
    add_leg(walk, (struct leg){.kind = (uint8_t)kind, .thread = thread}, from_ns);
}

static void reverse(struct legs *legs)
{
    for (size_t i = 0; i < legs->count / 2; i++) {
        const struct leg later = legs->items[i];
        legs->items[i] = legs->items[legs->count - 1 - i];
        legs->items[legs->count - 1 - i] = later;
    }
}

/* ---- Looking at one thread ---- */

static bool is_other_request(const struct transfer *transfer, const struct request *request)
{
    return request->connection && transfer->kind != TRANSFER_ANSWER &&
           transfer->connection != request->connection;
}

/* The first and the last are found by a bounded search from either end. */
static struct other_work other_work_of(const struct thread *thread, const struct request *request,
                                       struct window window)
{
    const size_t first = vec_count_up_to(&thread->transfers, time_ns, window.start_ns);
    const size_t end = max_u64(vec_first_from(&thread->transfers, time_ns, window.end_ns), first);
    struct other_work work = {0};
    for (size_t i = end; i > first && end - i < MAX_LOOKS && !work.last_read; i--) {
        const struct transfer *transfer = &thread->transfers.items[i - 1];
        if (!work.latest &&
            (transfer->kind == TRANSFER_ANSWER || is_other_request(transfer, request)))
            work.latest = transfer;
        if (is_other_request(transfer, request) && !work.last)
            work.last = transfer;
        if (is_other_request(transfer, request) && transfer->kind == TRANSFER_REQUEST)
            work.last_read = transfer;
    }
    work.first = work.last;
    for (size_t i = first; work.last && i < min_u64(end, first + MAX_LOOKS); i++)
        if (is_other_request(&thread->transfers.items[i], request)) {
            work.first = &thread->transfers.items[i];
            break;
        }
    return work;
}

const struct transfer *request_that_ended(const struct thread *thread, const struct interval *sleep)
{
    const struct window asleep = sleep_window(thread, sleep);
    const size_t next = vec_first_from(&thread->transfers, time_ns, asleep.end_ns);
    const struct transfer *read =
        next < thread->transfers.count ? &thread->transfers.items[next] : NULL;
    return read && read->kind == TRANSFER_REQUEST && read->arrival_ns <= asleep.end_ns &&
                   read->arrival_ns + STAMP_SLACK_NS >= asleep.end_ns
               ? read
               : NULL;
}

static struct sleep_class class_of(const struct leg_walk *walk, const struct thread *thread,
                                   const struct interval *sleep)
{
    return sleep_class_of(&walk->attributor->sleeps, thread, sleep);
}

/* A sleep in which a thread may be waiting for its next piece of work. */
static bool may_await_work(const struct leg_walk *walk, const struct thread *thread,
                           const struct interval *interval)
{
    if (interval->state != THREAD_SLEEPING)
        return false;
    const struct sleep_class class = class_of(walk, thread, interval);
    const uint32_t roles = index_roles(walk->index, thread_syscall_at(thread, interval->start_ns));
    return !cause_table[class.cause]->is_stall && !(roles & (ROLE_TIMER | ROLE_SEND));
}

/* Go's scheduler sleeps in a futex or a poll. In any other syscall, a goroutine has the thread. */
static bool is_without_goroutine(const struct leg_walk *walk, const struct thread *thread,
                                 const struct interval *interval)
{
    if (!may_await_work(walk, thread, interval))
        return false;
    const struct syscall *call = thread_syscall_at(thread, interval->start_ns);
    const struct stack *stack = place_sampled_at_wait(thread, interval).user;
    return stack ? index_stack_is(walk->index, stack, frames_are_idle)
                 : !call || index_roles(walk->index, call) & (ROLE_FUTEX_WAIT | ROLE_POLL);
}

/* The last sleep of that kind that ends within the window, or NULL. */
static const struct interval *last_sleep_that(const struct leg_walk *walk,
                                              const struct thread *thread, struct window window,
                                              __typeof__(may_await_work) *is_of_kind)
{
    const size_t end = vec_first_from(&thread->intervals, start_ns, window.end_ns);
    for (size_t i = end; i && end - i < MAX_LOOKS; i--) {
        const struct interval *interval = &thread->intervals.items[i - 1];
        if (interval_end_ns(thread, interval) < window.start_ns)
            break;
        if (is_of_kind(walk, thread, interval) &&
            sleep_window(thread, interval).end_ns <= window.end_ns)
            return interval;
    }
    return NULL;
}

static const struct interval *last_wait_for_work(const struct leg_walk *walk,
                                                 const struct thread *thread, struct window window)
{
    return last_sleep_that(walk, thread, window, may_await_work);
}

/* The first sleep of any kind that ends within the window, or NULL. */
static const struct interval *first_sleep(const struct thread *thread, struct window window)
{
    const size_t first = vec_index_at(&thread->intervals, start_ns, window.start_ns);
    for (size_t i = first; i < min_u64(thread->intervals.count, first + MAX_LOOKS); i++) {
        const struct interval *interval = &thread->intervals.items[i];
        if (interval_end_ns(thread, interval) > window.end_ns)
            break;
        if (interval->state == THREAD_SLEEPING)
            return interval;
    }
    return NULL;
}

/* From the start of an event loop's first poll in the window to the end of its last; or empty. */
static struct window polling_within(const struct leg_walk *walk, const struct thread *thread,
                                    struct window window)
{
    const size_t first = vec_first_from(&thread->syscalls, start_ns, window.start_ns);
    const size_t end = max_u64(vec_count_up_to(&thread->syscalls, end_ns, window.end_ns), first);
    struct window polling = {0};
    for (size_t i = 0; i < min_u64(end - first, MAX_LOOKS); i++) {
        const struct syscall *early = &thread->syscalls.items[first + i];
        const struct syscall *late = &thread->syscalls.items[end - 1 - i];
        if (!polling.start_ns && index_roles(walk->index, early) & ROLE_POLL)
            polling.start_ns = early->start_ns;
        if (!polling.end_ns && index_roles(walk->index, late) & ROLE_POLL)
            polling.end_ns = late->end_ns;
        if (polling.start_ns && polling.end_ns)
            return polling;
    }
    if (!thread->syscalls.count) { /* a callee's are not recorded */
        const struct interval *sleep = last_wait_for_work(walk, thread, window);
        if (sleep && class_of(walk, thread, sleep).cause != CAUSE_TIMER)
            return window_clip(interval_window(thread, sleep), window);
    }
    return (struct window){0};
}

/* ---- The walk ---- */

/*
 * The data lay ready from `ready_ns` on. Once the thread had finished its other work, the rest is
 * its way to this: a wake-up, perhaps by a thread that hands work out.
 */
static void add_wait_for_reader(struct leg_walk *walk, const struct thread *thread,
                                const struct request *request, uint64_t ready_ns)
{
    const struct window lying = {max_u64(ready_ns, walk->floor_ns), walk->until_ns};
    const struct transfer *other = other_work_of(thread, request, lying).latest;
    const uint64_t free_ns = other ? other->time_ns : lying.start_ns;
    const struct interval *sleep =
        last_wait_for_work(walk, thread, (struct window){free_ns, lying.end_ns});
    if (thread->start_ns >= lying.start_ns && !other)
        add(walk, LEG_OWN, thread, ready_ns);
    else if (sleep && class_of(walk, thread, sleep).cause != CAUSE_TIMER)
        add(walk, LEG_OWN, thread, max_u64(sleep->start_ns, ready_ns));
    else if (other && other->kind == TRANSFER_REPLY &&
             lying.end_ns - free_ns <= walk->index->min_piece_ns)
        add(walk, LEG_OWN, thread, free_ns);
    add(walk, LEG_QUEUED, thread, ready_ns);
}

static void add_request(struct leg_walk *walk, const struct thread *thread,
                        const struct request *request);

/* The request that the sender's side saw on the same connection. */
static const struct request *served_as(const struct thread *sender, const struct transfer *answer)
{
    const size_t first = vec_first_from(&sender->requests, window.end_ns, answer->asked_ns);
    for (size_t i = first; i < min_u64(sender->requests.count, first + MAX_LOOKS); i++) {
        const struct request *request = &sender->requests.items[i];
        if (request->connection && request->flow == answer->flow &&
            request->window.end_ns >= sub_or_zero(answer->arrival_ns, STAMP_SLACK_NS))
            return request->window.start_ns < answer->arrival_ns ? request : NULL;
    }
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as MAX_CALL_DEPTH */
static void add_answer(struct leg_walk *walk, const struct thread *reader,
                       const struct transfer *answer)
{
    const struct leg on_its_way = {.kind = LEG_REMOTE, .thread = reader, .answer = answer};
    const struct thread *sender =
        answer->sender == THREAD_NONE ? NULL : index_thread(walk->index, answer->sender);
    const struct request *served =
        sender && walk->depth < MAX_CALL_DEPTH ? served_as(sender, answer) : NULL;
    if (served) {
        const uint64_t floor_ns = walk->floor_ns;
        walk->floor_ns = max_u64(floor_ns, answer->asked_ns);
        walk->depth++;
        add_request(walk, sender, served);
        walk->depth--;
        walk->floor_ns = floor_ns;
    } else if (sender) {
        add(walk, LEG_OWN, sender, answer->asked_ns);
    }
    add_leg(walk, on_its_way, answer->asked_ns);
}

/* A pool's worker: what it did before it had finished its last job was ahead of this one. */
static const struct thread *add_job(struct leg_walk *walk, const struct thread *worker,
                                    const struct request *request,
                                    const struct transfer *last_reply)
{
    const struct interval *sleep =
        first_sleep(worker, (struct window){last_reply->time_ns, walk->until_ns});
    if (sleep && sleep->context == CONTEXT_TASK && sleep->waker == request->reader) {
        add(walk, LEG_OWN, worker, sleep_window(worker, sleep).end_ns);
        return index_thread(walk->index, request->reader);
    }
    add(walk, LEG_OWN, worker, last_reply->time_ns);
    add(walk, LEG_QUEUED, worker, request->read_ns);
    return NULL;
}

/* Any of its stacks up to then may tell, but one that is partial does not. */
static const struct work_queue *pool_of(const struct thread *thread, uint64_t until_ns)
{
    const size_t end = vec_count_up_to(&thread->samples, time_ns, until_ns + STAMP_SLACK_NS);
    for (size_t i = end; i && end - i < MAX_LOOKS; i--) {
        const struct sample *sample = &thread->samples.items[i - 1];
        if (!sample->user || sample->flags & SAMPLE_PARTIAL)
            continue;
        const struct work_queue *queue = runtime_queue_of(sample->user);
        return queue && queue->is_pool ? queue : NULL;
    }
    return NULL;
}

/* The waker, if it is a runtime's pool thread that has had no rest since `since_ns`. Else NULL. */
static const struct thread *busy_pool_thread(const struct leg_walk *walk, const struct thread *loop,
                                             const struct interval *sleep, uint64_t since_ns)
{
    if (!sleep || walk->index->model->has_waits_only || !class_of(walk, loop, sleep).has_waker)
        return NULL;
    const struct thread *waker = index_thread(walk->index, sleep->waker);
    const struct window busy = {since_ns, sleep_window(loop, sleep).end_ns};
    if (waker->process != loop->process || waker->start_ns > since_ns)
        return NULL;
    return pool_of(waker, busy.end_ns) && !last_wait_for_work(walk, waker, busy) ? waker : NULL;
}

/* The end of the last call in the window that has one of `roles` and none of `others`; or 0. */
static uint64_t last_call_ns(const struct leg_walk *walk, const struct thread *thread,
                             struct window window, uint32_t roles, uint32_t others)
{
    const size_t end = vec_count_up_to(&thread->syscalls, end_ns, window.end_ns);
    for (size_t i = end; i && end - i < MAX_LOOKS; i--) {
        const struct syscall *call = &thread->syscalls.items[i - 1];
        if (call->start_ns < window.start_ns)
            break;
        if (index_roles(walk->index, call) & roles && !(index_roles(walk->index, call) & others))
            return call->end_ns;
    }
    return 0;
}

/*
 * A thread of a full pool writes to the loop after each job. The job that ended the loop's sleep
 * was another's if it began before the request was read, or if another reply went out first while
 * the thread did a quick job with a file. This request's job then came too soon after it to show.
 */
static void add_full_pool(struct leg_walk *walk, const struct thread *worker, struct window held,
                          uint64_t handed_ns, uint64_t other_reply_ns)
{
    const uint64_t woken_ns = walk->until_ns;
    const uint64_t begun_ns = last_call_ns(
        walk, worker, (struct window){held.start_ns, sub_or_zero(woken_ns, STAMP_SLACK_NS)},
        ROLE_SEND, 0);
    const bool was_anothers =
        other_reply_ns > woken_ns &&
        last_call_ns(walk, worker, (struct window){woken_ns, held.end_ns}, ROLE_FILE, ROLE_SEND);
    if (begun_ns && !was_anothers)
        add(walk, LEG_OWN, worker, max_u64(begun_ns, handed_ns));
    const struct work_queue *pool = pool_of(worker, woken_ns);
    add_leg(walk, (struct leg){.kind = LEG_QUEUED, .thread = worker, .pool = pool}, handed_ns);
}

/* The loop was woken by a thread to which it had handed the request, and others before it. */
static void add_helper(struct leg_walk *walk, const struct thread *loop,
                       const struct interval *sleep, uint64_t handed_ns)
{
    const struct thread *helper = index_thread(walk->index, sleep->waker);
    const struct interval *earlier = sleep;
    for (uint32_t looks = 0; looks < MAX_LOOKS && earlier > loop->intervals.items; looks++) {
        if (interval_end_ns(loop, --earlier) <= handed_ns)
            break;
        if (earlier->state == THREAD_SLEEPING && earlier->context == CONTEXT_TASK &&
            earlier->waker == sleep->waker) {
            add(walk, LEG_OWN, helper, sleep_window(loop, earlier).end_ns);
            add(walk, LEG_QUEUED, helper, handed_ns);
        }
    }
    add(walk, LEG_OWN, helper, handed_ns);
}

/* An event loop has served other requests since it read this one, and has read no answer for it. */
static void add_rounds(struct leg_walk *walk, const struct thread *loop,
                       const struct request *request, const struct other_work *work)
{
    const struct window held = {request->read_ns, walk->until_ns};
    const struct window polling = polling_within(walk, loop, held);
    const uint64_t aside_ns =
        min_u64(work->first->time_ns, window_ns(polling) ? polling.start_ns : UINT64_MAX);
    const struct interval *sleep =
        window_ns(polling)
            ? last_wait_for_work(
                  walk, loop,
                  (struct window){
                      max_u64(work->last_read ? work->last_read->time_ns : 0, polling.start_ns),
                      held.end_ns})
            : NULL;
    if (work->last->kind == TRANSFER_REPLY || sleep)
        add(walk, LEG_OWN, loop,
            max_u64(work->last->time_ns, sleep ? sleep_window(loop, sleep).end_ns : 0));
    add(walk, LEG_QUEUED, loop,
        sleep ? sleep_window(loop, sleep).end_ns : max_u64(polling.end_ns, aside_ns));

    const struct sleep_class class = sleep ? class_of(walk, loop, sleep) : (struct sleep_class){0};
    const struct thread *worker = busy_pool_thread(walk, loop, sleep, request->read_ns);
    if (worker)
        add_full_pool(walk, worker, held, aside_ns, work->last->time_ns);
    else if (sleep && class.has_waker && !request_that_ended(loop, sleep))
        add_helper(walk, loop, sleep, aside_ns);
    else if (sleep && sleep->context == CONTEXT_TIMER)
        add_leg(walk, (struct leg){.kind = LEG_TIMER, .thread = loop, .sleep = sleep}, aside_ns);
    else
        add(walk, LEG_ASIDE, loop, aside_ns);
    add(walk, LEG_OWN, index_thread(walk->index, request->reader), request->read_ns);
    walk->legs->is_inferred |= index_id_of(walk->index, loop) != request->reader;
}

/* When the reader first turned to something else, and so had parked the request's goroutine. */
static uint64_t parked_ns_of(const struct leg_walk *walk, const struct request *request)
{
    const struct thread *reader = index_thread(walk->index, request->reader);
    const struct transfer *other =
        other_work_of(reader, request, (struct window){request->read_ns, walk->until_ns}).first;
    const uint64_t until_ns = other ? other->time_ns : walk->until_ns;
    const size_t first = vec_first_from(&reader->intervals, start_ns, request->read_ns);
    for (size_t i = first; i < min_u64(reader->intervals.count, first + MAX_LOOKS) &&
                           reader->intervals.items[i].start_ns < until_ns;
         i++)
        if (is_without_goroutine(walk, reader, &reader->intervals.items[i]))
            return reader->intervals.items[i].start_ns;
    return until_ns;
}

/*
 * A goroutine that becomes ready goes on in the thread of the one that readied it, or in a thread
 * which that one wakes. So what it waited for is that thread's time since `sleep`, which is its
 * last without a goroutine and may be NULL, and before that the time of whoever ended the sleep.
 */
static const struct thread *add_goroutine(struct leg_walk *walk, const struct thread *thread,
                                          const struct request *request,
                                          const struct interval *sleep)
{
    const uint64_t awake_ns = sleep ? sleep_window(thread, sleep).end_ns : request->read_ns;
    const struct transfer *other =
        other_work_of(thread, request, (struct window){awake_ns, walk->until_ns}).last;
    const uint64_t parked_ns = parked_ns_of(walk, request);
    const bool is_reader = index_id_of(walk->index, thread) == request->reader;
    walk->legs->is_inferred |= other || sleep || !is_reader;
    add(walk, LEG_OWN, thread, other ? other->time_ns : awake_ns);
    add(walk, LEG_QUEUED, thread, is_reader && !sleep ? parked_ns : awake_ns);
    if (sleep) {
        const struct sleep_class class = class_of(walk, thread, sleep);
        const struct thread *waker =
            class.has_waker ? index_thread(walk->index, sleep->waker) : NULL;
        if (waker && waker->process == thread->process && !thread_keeps_house(walk->index, waker))
            return waker;
        if (class.cause == CAUSE_TIMER && !other)
            add_leg(walk, (struct leg){.kind = LEG_PARKED, .thread = thread, .sleep = sleep},
                    parked_ns);
        add(walk, LEG_ASIDE, thread, parked_ns);
    }
    add(walk, LEG_OWN, index_thread(walk->index, request->reader), request->read_ns);
    return NULL;
}

/* The thread has served no other request since it read this one. A pool may yet have been full. */
static void add_undisturbed(struct leg_walk *walk, const struct thread *thread,
                            const struct request *request)
{
    const struct window held = {request->read_ns, walk->until_ns};
    const struct interval *sleep = window_ns(held) >= walk->index->min_piece_ns
                                       ? last_wait_for_work(walk, thread, held)
                                       : NULL;
    const struct thread *worker = busy_pool_thread(walk, thread, sleep, request->read_ns);
    const struct window polling = worker ? polling_within(walk, thread, held) : (struct window){0};
    if (window_ns(polling)) {
        add(walk, LEG_OWN, thread, sleep_window(thread, sleep).end_ns);
        add_full_pool(walk, worker, held, polling.start_ns, 0);
    }
    add(walk, LEG_OWN, thread, request->read_ns);
}

/* One step back from `thread`. Gives the thread that had the request before, or NULL at its read.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
static const struct thread *step_back(struct leg_walk *walk, const struct thread *thread,
                                      const struct request *request)
{
    const struct other_work work =
        other_work_of(thread, request, (struct window){request->read_ns, walk->until_ns});
    const struct transfer *answer = work.latest;
    const bool has_answer =
        answer && answer->kind == TRANSFER_ANSWER && answer->asked_ns > request->read_ns;
    if (request == walk->of_goroutine || thread_runs_goroutines(walk->index, thread)) {
        const struct interval *sleep = last_sleep_that(
            walk, thread, (struct window){request->read_ns, walk->until_ns}, is_without_goroutine);
        if (!has_answer || (sleep && sleep->start_ns > answer->time_ns))
            return add_goroutine(walk, thread, request, sleep);
    }
    if (has_answer) {
        add(walk, LEG_OWN, thread, answer->time_ns);
        if (work.last)
            add_wait_for_reader(walk, thread, request, answer->arrival_ns);
        else
            add(walk, LEG_OWN, thread, answer->arrival_ns);
        add_answer(walk, thread, answer);
        return index_thread(walk->index, answer->asker);
    }
    if (!work.last)
        add_undisturbed(walk, thread, request);
    else if (!work.last_read && index_id_of(walk->index, thread) != request->reader)
        return add_job(walk, thread, request, work.last);
    else
        add_rounds(walk, thread, request, &work);
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_request(struct leg_walk *walk, const struct thread *thread,
                        const struct request *request)
{
    const uint64_t read_ns = max_u64(request->read_ns, walk->floor_ns);
    while (thread && walk->until_ns > read_ns && walk->hops_left) {
        walk->hops_left--;
        thread = step_back(walk, thread, request);
    }
    if (thread)
        add(walk, LEG_OWN, thread, read_ns);
    add_wait_for_reader(walk, index_thread(walk->index, request->reader), request,
                        request->window.start_ns);
}

static void find_legs(const struct attributor *attributor, const struct thread *thread,
                      const struct request *request, bool is_of_goroutine, struct legs *legs)
{
    struct leg_walk walk = {.attributor = attributor,
                            .index = attributor->index,
                            .legs = legs,
                            .until_ns = request->window.end_ns,
                            .floor_ns = request->window.start_ns,
                            .hops_left = MAX_HOPS,
                            .of_goroutine = is_of_goroutine ? request : NULL};
    legs->count = legs->is_inferred = 0;
    add_request(&walk, thread, request);
    reverse(legs);
}

void legs_of_request(const struct attributor *attributor, const struct thread *thread,
                     const struct request *request, struct legs *legs)
{
    find_legs(attributor, thread, request, false, legs);
}

void legs_of_goroutine_call(const struct attributor *attributor, const struct thread *thread,
                            const struct loose_call *call, struct legs *legs)
{
    const struct request request = {
        .window = call->window, .read_ns = call->window.start_ns, .reader = call->first_thread};
    find_legs(attributor, thread, &request, true, legs);
}

/* ---- A command ---- */

static const struct interval *last_wait_for_exit(const struct model_index *index,
                                                 const struct thread *thread, uint64_t until_ns)
{
    for (size_t i = vec_first_from(&thread->intervals, start_ns, until_ns); i--;) {
        const struct interval *sleep = &thread->intervals.items[i];
        if (sleep->state != THREAD_SLEEPING || sleep->context != CONTEXT_TASK ||
            sleep->waker == THREAD_NONE || !sleep->woken_ns || sleep->woken_ns >= until_ns)
            continue;
        const struct thread *waker = index_thread(index, sleep->waker);
        if (waker->is_target && waker->died && waker->parent && waker->process != thread->process &&
            waker->end_ns < sleep->woken_ns + EXIT_NS)
            return sleep;
    }
    return NULL;
}

void legs_of_command(const struct model_index *index, const struct thread *thread,
                     struct window life, struct legs *legs)
{
    struct leg_walk walk = {
        .index = index, .legs = legs, .until_ns = life.end_ns, .floor_ns = life.start_ns};
    legs->count = legs->is_inferred = 0;
    /* Each turn goes back in time, or to an older thread. */
    while (walk.until_ns > life.start_ns) {
        const struct interval *sleep = last_wait_for_exit(index, thread, walk.until_ns);
        const bool has_parent = thread->parent && thread->parent < index_id_of(index, thread);
        add(&walk, LEG_OWN, thread, sleep ? sleep->woken_ns : has_parent ? thread->start_ns : 0);
        thread = index_thread(index, sleep ? sleep->waker : thread->parent);
    }
    reverse(legs);
}

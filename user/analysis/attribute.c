#include "analysis/attribute.h"

#include "analysis/causes/gil.h"
#include "analysis/causes/kernel_lock.h"
#include "runtimes/frames.h"

/* Enough for a moment that is not handed over, and for a chain of ordinary length. */
#define LEAST_STEPS_PER_MOMENT 16
/* These bound the search for who had a lock before the thread that passed it on. */
#define MAX_HANDS 32
#define MAX_INTERVALS_WITH_LOCK 8

#define RESUMED_LOOKS 96
#define RESUMED_WITHIN_NS (250 * NS_PER_US)

static const size_t moments[] = {[EFFORT_BRIEF] = 4, [EFFORT_FULL] = 64};

struct path_walk {
    const struct attributor *attributor;
    const struct model_index *index;
    struct path *path;
    size_t steps_left;
    bool ends_at_idleness; /* the sleep at the top is NEED_MAYBE */
    bool met_idleness;
};

static void spend_step(struct path_walk *walk)
{
    walk->steps_left -= walk->steps_left > 0;
}

static bool goes_on(const struct path_walk *walk)
{
    return walk->steps_left && !(walk->ends_at_idleness && walk->met_idleness);
}

static void emit(struct path_walk *walk, const struct segment *piece, struct window window,
                 enum cause cause)
{
    if (!window_ns(window))
        return;
    struct segment *segment = vec_add(&walk->path->segments);
    *segment = *piece;
    segment->window = segment->observed = window;
    segment->cause = (uint8_t)cause;
    segment->is_stall |= cause_table[cause]->is_stall;
    spend_step(walk);
}

static void emit_unknown(struct path_walk *walk, struct segment piece, struct window window,
                         enum missing missing, bool is_stall)
{
    piece.missing = (uint8_t)missing;
    piece.is_stall = is_stall;
    emit(walk, &piece, window, CAUSE_UNKNOWN);
}

/* ---- On a CPU, or queued for one ---- */

static void emit_queued(struct path_walk *walk, const struct segment *piece, struct window window,
                        enum cause cause)
{
    if (cause != CAUSE_UNKNOWN && cause != CAUSE_WAKEUP_LATENCY) {
        emit(walk, piece, window, cause);
        return;
    }
    const struct interval *interval = piece->interval;
    const bool has_migrated =
        interval > piece->thread->intervals.items && interval[-1].state == THREAD_RUNNABLE;
    if (interval->flags & INTERVAL_OPEN_START) /* it may have been running all along */
        emit_unknown(walk, *piece, window, MISSING_STATE, false);
    else if (cause == CAUSE_UNKNOWN && interval->cpu < walk->index->model->cpus.count &&
             window.start_ns < walk->index->model->cpus.items[interval->cpu].forgotten_ns)
        emit_unknown(walk, *piece, window, MISSING_HISTORY, true);
    else if (cause == CAUSE_UNKNOWN)
        emit_unknown(walk, *piece, window,
                     loss_end_ns(walk->index->model, window) ? MISSING_LOST_EVENTS
                                                             : MISSING_OTHER_TASKS,
                     true);
    /* No scheduler prefers idling to a thread that it has just been running, unless told to. */
    else if (interval->flags & INTERVAL_PREEMPTED && !has_migrated && !piece->thread->was_throttled)
        emit_unknown(walk, *piece, window, MISSING_QUOTA, true);
    else
        emit(walk, piece, window, cause);
}

static void emit_unclaimed(struct path_walk *walk, const struct segment *piece)
{
    const struct window window = piece->window;
    if (piece->interval->state == THREAD_RUNNING) {
        emit(walk, piece, window, CAUSE_RUNNING);
        return;
    }
    for (uint64_t at_ns = window.start_ns; at_ns < window.end_ns && walk->steps_left;) {
        const struct cpu_phase phase =
            attributor_phase_at(walk->attributor, piece->interval->cpu, at_ns);
        const uint64_t end_ns = min_u64(phase.end_ns, window.end_ns);
        emit_queued(walk, piece, (struct window){at_ns, end_ns}, phase.cause);
        at_ns = end_ns;
    }
}

/* Offers the piece to each cause from `cause` on. What one leaves goes to those after it. */
static void offer(struct path_walk *walk, struct segment piece, enum cause cause)
{
    for (; cause < CAUSES && window_ns(piece.window); cause++) {
        const struct cause_rules *rules = cause_table[cause];
        struct claim claim;
        while (rules->claims_within && window_ns(piece.window) && walk->steps_left &&
               rules->claims_within(walk->index, &piece, &claim)) {
            struct segment left = piece;
            left.window.end_ns = claim.taken.start_ns;
            offer(walk, left, cause + 1);
            emit(walk, &piece, claim.taken, cause);
            left.window = (struct window){claim.taken.end_ns, claim.resume_ns};
            offer(walk, left, cause + 1);
            piece.window.start_ns = claim.resume_ns;
        }
    }
    if (window_ns(piece.window))
        emit_unclaimed(walk, &piece);
}

/* ---- Asleep ---- */

static bool is_held(const struct path *path, uint32_t link)
{
    return link && path_link(path, link)->held;
}

static uint64_t woken_before_ns(const struct path *path, uint32_t link)
{
    return link ? path_link(path, link)->woken_ns : UINT64_MAX;
}

static const struct function *parked_in(const struct segment *sleep)
{
    return frames_parked_function(place_sampled_at_wait(sleep->thread, sleep->interval).user);
}

/*
 * Where futexes do not tell locks apart: the thread that ended the wait `before` at `woken_ns` had
 * itself waited in the same function, or in the one from which it woke the other.
 */
static bool is_parked_for_same_lock(const struct segment *before, uint64_t woken_ns,
                                    const struct segment *sleep)
{
    const struct function *own = parked_in(sleep);
    return own && (own == parked_in(before) ||
                   own == frames_parked_function(place_of_waking(sleep->thread, woken_ns).user));
}

/* A waiter that only passes a lock on, where the lock's address does not show that. */
static bool is_convoy(const struct path_walk *walk, const struct segment *sleep)
{
    const struct path *path = walk->path;
    if (sleep->link && (sleep->cause == CAUSE_RUNTIME_PAUSE || sleep->cause == CAUSE_GIL))
        return path_link(path, sleep->link)->sleep.cause == sleep->cause;
    if (!sleep->link || sleep->cause != CAUSE_LOCK_WAIT)
        return false;
    const struct segment *before = &path_link(path, sleep->link)->sleep;
    if (before->cause != CAUSE_LOCK_WAIT || before->interval->state != sleep->interval->state)
        return false;
    const struct kernel_lock *first = kernel_lock_of(walk->index, before);
    const struct kernel_lock *second = first ? kernel_lock_of(walk->index, sleep) : NULL;
    if (second && (first->is_named || first != second))
        return first == second;
    const struct syscall *its = thread_syscall_at(before->thread, before->interval->start_ns);
    const struct syscall *own = thread_syscall_at(sleep->thread, sleep->interval->start_ns);
    return !its || !own ||
           (its->number == own->number &&
            (its->args[0] == own->args[0] || before->thread->process != sleep->thread->process ||
             is_parked_for_same_lock(before, path_link(path, sleep->link)->woken_ns, sleep)));
}

static void hand_over(struct path_walk *walk, struct segment sleep, struct lock_release release)
{
    struct path *path = walk->path;
    if (is_convoy(walk, &sleep)) {
        const struct window window = sleep.window;
        sleep = path_link(path, sleep.link)->sleep;
        sleep.window = sleep.observed = window;
    }
    const uint32_t link = (uint32_t)path->links.count + 1;
    const struct path_link added = {
        .sleep = sleep,
        .waker = index_thread(walk->index, release.holder),
        .woken_ns = release.time_ns,
        .first = sleep.link ? path_link(path, sleep.link)->first : link,
        .held = sleep.is_stall ? link
                : sleep.link   ? path_link(path, sleep.link)->held
                               : 0,
    };
    *vec_add(&path->links) = added;
    *vec_add(&path->jobs) = (struct path_job){added.waker, NULL, sleep.window, link};
}

/*
 * A signal or a timeout may interrupt a wait for a lock, which then goes on at once in the same
 * place. Gives the piece that a thread ended, or NULL.
 */
static const struct interval *resumed_lock_wait(const struct path_walk *walk,
                                                const struct segment *sleep)
{
    const struct thread *thread = sleep->thread;
    const struct stack *place = place_sampled_at_wait(thread, sleep->interval).user;
    uint64_t ran_ns = 0;
    const struct interval *next = sleep->interval;
    for (uint32_t looks = 0; place && looks < RESUMED_LOOKS && ++next < intervals_end(thread);
         looks++) {
        ran_ns += next->state == THREAD_RUNNING ? window_ns(interval_window(thread, next)) : 0;
        if (next->state == THREAD_UNKNOWN || ran_ns > RESUMED_WITHIN_NS)
            return NULL;
        if (!state_is_blocked(next->state))
            continue;
        const struct sleep_class class = sleep_class_of(&walk->attributor->sleeps, thread, next);
        if (class.cause != CAUSE_LOCK_WAIT || place_sampled_at_wait(thread, next).user != place)
            return NULL;
        if (class.has_waker)
            return next;
        ran_ns = 0;
    }
    return NULL;
}

/* The wait for a lock from which a thread had come, as it released one; else no interval. */
static struct segment wait_before(const struct path_walk *walk, struct lock_release release)
{
    const struct thread *holder = index_thread(walk->index, release.holder);
    const struct interval *at = thread_interval_at(holder, release.time_ns);
    for (uint32_t looks = 0; at && at > holder->intervals.items && looks < MAX_INTERVALS_WITH_LOCK;
         looks++) {
        if (!state_is_blocked((--at)->state))
            continue;
        const struct sleep_class class = sleep_class_of(&walk->attributor->sleeps, holder, at);
        if (class.cause == CAUSE_LOCK_WAIT && class.has_waker)
            return (struct segment){.thread = holder, .interval = at};
    }
    return (struct segment){0};
}

/* A waiter that came later may get the lock first, and is not to blame for the time before that. */
static struct lock_release first_release(const struct path_walk *walk, const struct segment *sleep,
                                         struct lock_release release)
{
    if (!parked_in(sleep))
        return release;
    struct segment waiter = *sleep;
    for (uint32_t hands = 0; hands < MAX_HANDS; hands++) {
        const struct segment its = wait_before(walk, release);
        if (!its.interval || its.interval->woken_ns <= sleep->window.start_ns ||
            index_thread(walk->index, its.interval->waker) == sleep->thread ||
            !is_parked_for_same_lock(&waiter, release.time_ns, &its))
            break;
        release = (struct lock_release){its.interval->woken_ns, its.interval->waker};
        waiter = its;
    }
    return release;
}

/* Who ended the sleep, or released its lock next. `holder` is THREAD_NONE if nobody is known to. */
static struct lock_release find_release(const struct path_walk *walk, const struct segment *sleep,
                                        struct sleep_class class)
{
    const uint64_t end_ns = sleep_window(sleep->thread, sleep->interval).end_ns;
    const struct lock_release *next =
        class.cause == CAUSE_LOCK_WAIT
            ? sleeps_next_release(&walk->attributor->sleeps, sleep->thread, sleep->interval,
                                  sleep->window.start_ns)
            : NULL;
    if (next && next->time_ns < end_ns && index_thread(walk->index, next->holder) != sleep->thread)
        return *next;
    const struct interval *resumed =
        class.cause == CAUSE_LOCK_WAIT && !class.has_waker ? resumed_lock_wait(walk, sleep) : NULL;
    if (resumed)
        return first_release(
            walk, sleep,
            (struct lock_release){sleep_window(sleep->thread, resumed).end_ns, resumed->waker});
    if (class.cause == CAUSE_LOCK_WAIT && class.has_waker)
        return first_release(walk, sleep, (struct lock_release){end_ns, sleep->interval->waker});
    const struct cause_rules *rules = cause_table[class.cause];
    uint64_t until_ns = 0;
    const struct thread *first =
        rules->held_first_by ? rules->held_first_by(walk->index, sleep, &until_ns) : NULL;
    if (first && until_ns > sleep->window.start_ns)
        return (struct lock_release){until_ns, index_id_of(walk->index, first)};
    if (class.cause == CAUSE_GIL && until_ns < end_ns) /* its waker took the GIL only later */
        return (struct lock_release){until_ns, THREAD_NONE};
    const bool hands_over = rules->hands_over && class.has_waker;
    return (struct lock_release){end_ns, hands_over ? sleep->interval->waker : THREAD_NONE};
}

static void emit_sleep(struct path_walk *walk, const struct segment *sleep, enum missing missing)
{
    if (sleep->cause == CAUSE_UNKNOWN || sleep->cause == CAUSE_WAKER_DELAYED)
        emit_unknown(walk, *sleep, sleep->window, sleep->is_stall ? MISSING_KERNEL_STACK : missing,
                     sleep->is_stall);
    else
        emit(walk, sleep, sleep->window, sleep->cause);
    walk->met_idleness |= !sleep->is_stall && !is_held(walk->path, sleep->link);
}

static struct sleep_class class_of(const struct path_walk *walk, const struct segment *sleep)
{
    return sleep_class_of(&walk->attributor->sleeps, sleep->thread, sleep->interval);
}

static struct segment classified(struct segment sleep, struct sleep_class class)
{
    sleep.cause = class.cause;
    sleep.is_stall = class.need == NEED_HELD;
    sleep.missing = class.cause == CAUSE_UNKNOWN ? MISSING_KERNEL_STACK : MISSING_NOTHING;
    return sleep;
}

/* ---- The walk ---- */

/* The start of the job, up to where the thread's state changes. Moves the job's interval there. */
static struct segment first_piece(struct path_job *job)
{
    const struct thread *thread = job->thread;
    struct segment piece = {.window = job->window, .thread = thread, .link = job->link};
    const uint64_t at_ns = piece.window.start_ns;
    if (!thread->intervals.count || at_ns >= thread->end_ns)
        return piece;
    if (at_ns < thread->intervals.items->start_ns) {
        piece.window.end_ns = min_u64(piece.window.end_ns, thread->intervals.items->start_ns);
        return piece;
    }
    const struct interval *interval =
        job->interval ? job->interval
                      : &thread->intervals.items[vec_index_at(&thread->intervals, start_ns, at_ns)];
    while (interval_end_ns(thread, interval) <= at_ns)
        interval++;
    job->interval = piece.interval = interval;
    uint64_t end_ns = interval_end_ns(thread, interval);
    if (state_is_blocked(interval->state)) {
        const uint64_t woken_ns = sleep_window(thread, interval).end_ns;
        const bool is_queued_next =
            interval + 1 < intervals_end(thread) && interval[1].state == THREAD_RUNNABLE;
        /* The wait for a CPU begins with the wake-up, a little before the thread is queued. */
        if (at_ns < woken_ns)
            end_ns = woken_ns;
        else if (is_queued_next)
            end_ns = interval_end_ns(thread, piece.interval = interval + 1);
        else
            piece.interval = NULL;
    }
    piece.window.end_ns = min_u64(piece.window.end_ns, end_ns);
    return piece;
}

/* Only a thread that was held up when a loss began is known to have had work to do. */
static void emit_unseen(struct path_walk *walk, const struct segment *piece)
{
    const struct interval *lost = piece->interval;
    struct window rest = piece->window;
    const bool is_lost = lost && lost->flags & INTERVAL_LOST;
    if (is_lost && lost > piece->thread->intervals.items &&
        (lost[-1].state == THREAD_RUNNABLE || lost[-1].state == THREAD_UNINTERRUPTIBLE)) {
        const struct window whole = interval_window(piece->thread, lost);
        const struct window held =
            window_clip(rest, (struct window){0, loss_end_ns(walk->index->model, whole)});
        emit_unknown(walk, *piece, held, MISSING_LOST_EVENTS, true);
        rest.start_ns += window_ns(held);
    }
    const bool is_forgotten = !lost && rest.start_ns >= piece->thread->start_ns &&
                              rest.start_ns < piece->thread->forgotten.until_ns;
    emit_unknown(walk, *piece, rest,
                 is_lost        ? MISSING_LOST_EVENTS
                 : is_forgotten ? MISSING_HISTORY
                                : MISSING_STATE,
                 false);
    walk->met_idleness |= !is_held(walk->path, piece->link);
}

static bool is_sleep(const struct segment *piece)
{
    return piece->interval && state_is_blocked(piece->interval->state);
}

/*
 * Each hand-over goes to an earlier wake-up than the one before it, so no events, however
 * inconsistent, can make a cycle.
 */
static void take_job(struct path_walk *walk)
{
    struct path *path = walk->path;
    struct path_job *job = vec_last(&path->jobs);
    struct segment piece = first_piece(job);
    struct lock_release release = {.holder = THREAD_NONE};
    if (is_sleep(&piece)) {
        const struct sleep_class class = class_of(walk, &piece);
        piece = classified(piece, class);
        release = find_release(walk, &piece, class);
        piece.window.end_ns = min_u64(piece.window.end_ns, release.time_ns);
        piece.observed = piece.window;
        walk->met_idleness |= class.need == NEED_NONE && !is_held(path, piece.link);
    } else {
        const struct thread *holder = gil_claim_runnable(walk->index, &piece);
        if (holder)
            release = (struct lock_release){piece.window.end_ns, index_id_of(walk->index, holder)};
    }
    job->window.start_ns = piece.window.end_ns;
    path->jobs.count -= !window_ns(job->window);
    spend_step(walk);

    if (release.holder != THREAD_NONE && release.time_ns < woken_before_ns(path, piece.link))
        hand_over(walk, piece, release);
    else if (is_sleep(&piece))
        emit_sleep(walk, &piece, MISSING_WAKER);
    else if (!piece.interval || piece.interval->state == THREAD_UNKNOWN)
        emit_unseen(walk, &piece);
    else
        offer(walk, piece, 0);
}

/* False, with the path as it was, if the walk ran out of steps or met idleness that ends it. */
static bool follow(struct path_walk *walk, struct path_job job, size_t steps)
{
    struct path *path = walk->path;
    const size_t segments = path->segments.count, links = path->links.count;
    walk->steps_left = steps;
    path->jobs.count = 0;
    *vec_add(&path->jobs) = job;
    while (path->jobs.count && goes_on(walk))
        take_job(walk);
    if (goes_on(walk))
        return true;
    path->segments.count = segments;
    path->links.count = links;
    return false;
}

static void estimate_part(struct path_walk *walk, struct path_job job, const struct segment *piece,
                          size_t steps)
{
    struct path *path = walk->path;
    const struct window part = job.window;
    const size_t links = path->links.count;
    job.window.start_ns = window_pick_ns(part);
    job.window.end_ns = job.window.start_ns + 1;
    if (!follow(walk, job, steps)) {
        struct segment sleep = classified(*piece, class_of(walk, piece));
        sleep.window = part;
        emit_sleep(walk, &sleep, MISSING_TIME);
        return;
    }
    struct segment *found = vec_last(&path->segments);
    if (found->interval && found->interval->start_ns <= job.window.start_ns)
        found->observed = window_clip(interval_window(found->thread, found->interval), part);
    found->window = part;
    for (size_t i = links; i < path->links.count; i++)
        path->links.items[i].sleep.window = part;
}

static void attribute_piece(struct path_walk *walk, struct path_job job,
                            const struct segment *piece, struct attribute_options options)
{
    struct path *path = walk->path;
    const size_t segments = path->segments.count, links = path->links.count;
    const enum need need =
        is_sleep(piece) && !options.is_work ? class_of(walk, piece).need : NEED_HELD;
    const size_t steps = walk->attributor->step_budget[options.effort];
    const bool is_own_run = piece->interval && piece->interval->state == THREAD_RUNNING;
    walk->ends_at_idleness = need <= NEED_MAYBE;
    walk->met_idleness = need == NEED_NONE;
    job.window = piece->window;
    if (follow(walk, job, is_own_run ? SIZE_MAX : steps))
        return;
    const size_t count = min_u64(moments[options.effort], window_ns(piece->window));
    for (size_t i = 0; i < count && !(walk->ends_at_idleness && walk->met_idleness); i++) {
        job.window = window_nth(piece->window, i, count);
        estimate_part(walk, job, piece, max_u64(steps / count, LEAST_STEPS_PER_MOMENT));
    }
    if (walk->ends_at_idleness && walk->met_idleness) {
        path->segments.count = segments;
        path->links.count = links;
        emit(walk, piece, piece->window, CAUSE_IDLE);
    }
}

void attribute(const struct attributor *attributor, const struct thread *thread,
               struct window window, struct attribute_options options, struct path *path)
{
    struct path_walk walk = {.attributor = attributor, .index = attributor->index, .path = path};
    path->segments.count = path->links.count = 0;
    for (struct path_job job = {thread, NULL, window, 0}; window_ns(job.window);) {
        const struct segment piece = first_piece(&job);
        attribute_piece(&walk, job, &piece, options);
        job.window.start_ns = piece.window.end_ns;
    }
}

void path_fini(struct path *path)
{
    vec_fini(&path->segments);
    vec_fini(&path->links);
    vec_fini(&path->jobs);
}

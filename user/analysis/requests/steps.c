#include "analysis/requests/steps.h"

#include "runtimes/frames.h"

/* At EFFORT_BRIEF, a leg with more intervals is told by a few of its moments. */
#define BRIEF_INTERVALS 256
#define BRIEF_MOMENTS 32
#define MAX_ANCESTORS 4
/* A wake-up is stamped a little after the arrival that causes it. */
#define DELIVERY_NS (200 * NS_PER_US)

static bool are_alike(const struct path_step *a, const struct path_step *b)
{
    return a->longest.thread == b->longest.thread && a->longest.cause == b->longest.cause &&
           a->longest.missing == b->longest.missing && a->cause == b->cause && a->kind == b->kind &&
           a->pool == b->pool &&
           (a->answer ? a->answer->server : NULL) == (b->answer ? b->answer->server : NULL);
}

static void absorb(struct path_step *step, const struct path_step *next)
{
    const struct window both = {step->window.start_ns, next->window.end_ns};
    const bool is_estimate = step->is_estimate || next->is_estimate || !are_alike(step, next);
    if (window_ns(next->longest.window) > window_ns(step->longest.window))
        *step = *next;
    step->window = both;
    step->is_estimate = is_estimate;
}

static void add_step(struct path_steps *steps, const struct path_step *step)
{
    struct path_step *last = steps->list.count ? vec_last(&steps->list) : NULL;
    if (last && are_alike(last, step) && last->answer == step->answer)
        absorb(last, step);
    else
        *vec_add(&steps->list) = *step;
}

static struct path_step step_of(struct segment segment, struct window window)
{
    segment.window = window;
    return (struct path_step){.window = window, .longest = segment, .cause = segment.cause};
}

static bool is_sleep(const struct segment *segment)
{
    return segment->interval && state_is_blocked(segment->interval->state);
}

/* The answer that a thread read after a wait for the network, which may have been a connect. */
static const struct transfer *answer_after(const struct thread *thread, uint64_t woken_ns)
{
    const size_t next = vec_first_from(&thread->transfers, time_ns, woken_ns);
    return next < thread->transfers.count && thread->transfers.items[next].kind == TRANSFER_ANSWER
               ? &thread->transfers.items[next]
               : NULL;
}

/* The path ends at a server that waits for its client, and at a stall that is no lock. */
static struct segment end_of_chain(const struct path *path, struct segment segment)
{
    struct segment end = segment;
    for (uint32_t link = segment.link; link; link = path_link(path, link)->sleep.link) {
        const struct segment *sleep = &path_link(path, link)->sleep;
        if (request_that_ended(sleep->thread, sleep->interval) ||
            (sleep->is_stall && sleep->cause != CAUSE_LOCK_WAIT && sleep->cause != CAUSE_GIL &&
             !segment.is_stall))
            end = *sleep;
    }
    return end;
}

static bool is_preempted_in_pause(const struct model_index *index, const struct segment *segment)
{
    return segment->is_stall && segment->interval && segment->interval->state == THREAD_RUNNABLE &&
           index_pause_role(index,
                            place_sampled_at_wait(segment->thread, segment->interval).user) ==
               PAUSE_WORKS;
}

static const struct stack *blocker_of(const struct model_index *index, const struct leg *leg,
                                      const struct segment *root)
{
    if (leg->kind != LEG_QUEUED || root->thread == leg->thread)
        return NULL;
    const struct interval *sleep = thread_interval_at(leg->thread, root->window.start_ns);
    const struct stack *stack = sleep ? place_sampled_at_wait(leg->thread, sleep).user : NULL;
    return index_stack_is(index, stack, frames_block_loop) ? stack : NULL;
}

static struct path_step label(const struct model_index *index, const struct path *path,
                              const struct segment *segment, const struct leg *leg)
{
    struct path_step step = step_of(end_of_chain(path, *segment), segment->window);
    struct segment *root = &step.longest;
    const struct transfer *request =
        is_sleep(root) && !root->is_stall ? request_that_ended(root->thread, root->interval) : NULL;
    const bool is_delivery =
        is_sleep(root) && !root->is_stall && segment->window.start_ns == leg->window.start_ns &&
        root->cause != CAUSE_TIMER && (request || root->cause == CAUSE_REMOTE) &&
        sleep_window(root->thread, root->interval).end_ns - segment->window.start_ns < DELIVERY_NS;
    if (is_delivery) {
        root->cause = CAUSE_WAKEUP_LATENCY;
    } else if (request) {
        root->cause = CAUSE_REMOTE;
        step.kind = STEP_CLIENT;
    } else if (root->cause == CAUSE_REMOTE && is_sleep(root)) {
        step.answer = answer_after(root->thread, interval_end_ns(root->thread, root->interval));
        step.kind = step.answer ? STEP_ANSWER : STEP_PLAIN;
    }
    step.cause = root->cause;
    step.pool = leg->pool;
    step.blocker = blocker_of(index, leg, root);
    const uint32_t held = root->link ? path_link(path, root->link)->held : 0;
    if (held && path_link(path, held)->sleep.cause == CAUSE_LOCK_WAIT) {
        step.wait = path_link(path, held)->sleep;
        step.cause = root->is_stall ? root->cause : CAUSE_LOCK_WAIT;
    } else if (held && (path_link(path, held)->sleep.cause == CAUSE_RUNTIME_PAUSE ||
                        path_link(path, held)->sleep.cause == CAUSE_GIL)) {
        step.wait = path_link(path, held)->sleep;
        step.cause = step.wait.cause;
    } else if (is_preempted_in_pause(index, root)) {
        step.wait = *root;
        step.cause = step.wait.cause = CAUSE_RUNTIME_PAUSE;
    } else if (leg->kind == LEG_QUEUED && !root->is_stall && !is_delivery &&
               root->cause != CAUSE_TRACER) {
        step.cause = CAUSE_QUEUED;
    }
    return step;
}

/* Before a thread was made, the path is with the one that made it. */
static const struct thread *maker_of(const struct model_index *index, const struct segment *segment)
{
    const struct thread *thread = segment->thread;
    return !segment->interval && thread->parent && segment->window.end_ns <= thread->start_ns
               ? index_thread(index, thread->parent)
               : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as MAX_ANCESTORS */
static void add_window(struct path_steps *steps, const struct attributor *attributor,
                       const struct leg *leg, enum effort effort, uint32_t depth)
{
    struct path own = {0}, *path = depth ? &own : &steps->scratch;
    attribute(attributor, leg->thread, leg->window,
              (struct attribute_options){effort, .is_work = true}, path);
    vec_foreach(segment, &path->segments) {
        const struct thread *maker = maker_of(attributor->index, segment);
        if (maker && depth < MAX_ANCESTORS) {
            add_window(steps, attributor,
                       &(struct leg){.window = segment->window, .thread = maker, .kind = leg->kind},
                       effort, depth + 1);
        } else {
            const struct path_step step = label(attributor->index, path, segment, leg);
            add_step(steps, &step);
        }
    }
    path_fini(&own);
}

static void add_moments(struct path_steps *steps, const struct attributor *attributor,
                        const struct leg *leg)
{
    for (size_t i = 0; i < BRIEF_MOMENTS; i++) {
        const struct window part = window_nth(leg->window, i, BRIEF_MOMENTS);
        const uint64_t at_ns = window_pick_ns(part);
        attribute(attributor, leg->thread, (struct window){at_ns, at_ns + 1},
                  (struct attribute_options){EFFORT_BRIEF, .is_work = true}, &steps->scratch);
        struct path_step step =
            label(attributor->index, &steps->scratch, steps->scratch.segments.items, leg);
        step.window = step.longest.window = part;
        step.is_estimate = true;
        add_step(steps, &step);
    }
}

static void add_leg(struct path_steps *steps, const struct attributor *attributor,
                    const struct leg *leg, enum effort effort)
{
    const struct thread *thread = leg->thread;
    if (leg->kind == LEG_OWN || leg->kind == LEG_QUEUED) {
        const size_t intervals = vec_first_from(&thread->intervals, start_ns, leg->window.end_ns) -
                                 vec_first_from(&thread->intervals, start_ns, leg->window.start_ns);
        if (effort == EFFORT_BRIEF && intervals > BRIEF_INTERVALS &&
            window_ns(leg->window) >= BRIEF_MOMENTS)
            add_moments(steps, attributor, leg);
        else
            add_window(steps, attributor, leg, effort, 0);
        return;
    }
    const struct segment segment = {.observed = leg->window,
                                    .thread = thread,
                                    .interval = leg->sleep,
                                    .cause = leg->kind == LEG_REMOTE  ? CAUSE_REMOTE
                                             : leg->kind == LEG_ASIDE ? CAUSE_UNKNOWN
                                                                      : CAUSE_TIMER};
    struct path_step step = step_of(segment, leg->window);
    step.answer = leg->answer;
    step.kind = leg->answer               ? STEP_ANSWER
                : leg->kind == LEG_ASIDE  ? STEP_ASIDE
                : leg->kind == LEG_PARKED ? STEP_PARKED
                                          : STEP_PLAIN;
    add_step(steps, &step);
}

/* ---- Groups ---- */

bool step_is_on_cpu(const struct path_step *step)
{
    return step->longest.interval && step->longest.interval->state == THREAD_RUNNING;
}

struct code_place step_place(const struct model_index *index, const struct path_step *step)
{
    const struct segment *segment = &step->longest;
    const struct thread *thread = segment->thread;
    if (step_is_on_cpu(step))
        return place_made_exact(index, thread, window_middle_ns(segment->observed),
                                place_of_ticks(thread, step->window));
    const struct interval *interval =
        step->kind == STEP_ANSWER ? thread_interval_at(thread, window_middle_ns(step->window))
                                  : segment->interval;
    if (!interval || !interval_is_off_cpu(interval) || step->kind == STEP_PARKED)
        return (struct code_place){0};
    const struct code_place place = place_of_wait(index, thread, interval);
    return place.is_inferred ? (struct code_place){.kernel = place.kernel} : place;
}

static uint64_t group_key(const struct path_step *step, struct code_place place)
{
    const struct stack *own = frames_own(place.user);
    uint64_t key = hash_u64((uintptr_t)step->longest.thread);
    key = hash_u64(key + (uintptr_t)(own ? own->function : NULL));
    key = hash_u64(key + (uintptr_t)(step->answer ? step->answer->server : NULL));
    return key + (step->cause | (uint32_t)step->longest.cause << 8 | (uint32_t)step->kind << 16 |
                  (uint32_t) !!step->pool << 24);
}

/* A thread that is preempted again and again is still at one piece of work. */
static void find_groups(struct path_steps *steps, const struct model_index *index)
{
    struct map by_key = {0};
    vec_foreach(step, &steps->list) {
        const bool has_own_place = is_sleep(&step->longest) && step->kind != STEP_ANSWER &&
                                   window_ns(step->window) >= index->min_piece_ns;
        const uint64_t key =
            group_key(step, has_own_place ? step_place(index, step) : (struct code_place){0});
        if (!map_get(&by_key, key)) {
            *vec_add(&steps->groups) =
                (struct step_group){.longest = *step, .extent = step->window};
            map_set(&by_key, key, steps->groups.count);
        }
        struct step_group *group = &steps->groups.items[map_get(&by_key, key) - 1];
        if (window_ns(step->window) > window_ns(group->longest.window))
            group->longest = *step;
        group->extent.end_ns = step->window.end_ns;
        group->share_ns += window_ns(step->window);
    }
    map_fini(&by_key);

    vec_foreach(group, &steps->groups) {
        const struct thread *thread = group->longest.longest.thread;
        group->place = step_place(index, &group->longest);
        if (step_is_on_cpu(&group->longest) && group->longest.cause == CAUSE_GIL &&
            !group->longest.longest.is_stall) {
            group->place = place_of_ticks_with_gil(thread, group->extent);
            continue;
        }
        if (!step_is_on_cpu(&group->longest) ||
            !is_most_of(2 * group->share_ns, window_ns(group->extent)))
            continue;
        const struct code_place ticks = place_of_ticks(thread, group->extent);
        const struct stack *caller = place_common_caller(thread, group->extent, ticks);
        group->place = ticks.user ? ticks : group->place;
        group->caller = caller ? caller->function : NULL;
    }
}

void steps_find(struct path_steps *steps, const struct attributor *attributor, enum effort effort)
{
    steps->list.count = steps->groups.count = 0;
    vec_foreach(leg, &steps->legs)
        add_leg(steps, attributor, leg, effort);
    find_groups(steps, attributor->index);
}

void steps_shorten(struct path_steps *steps, size_t count)
{
    if (steps->list.count <= count)
        return;
    const uint64_t least_ns =
        (vec_last(&steps->list)->window.end_ns - steps->list.items->window.start_ns) / count * 2;
    size_t kept = 0;
    vec_foreach(step, &steps->list) {
        struct path_step *last = kept ? &steps->list.items[kept - 1] : NULL;
        if (last && window_ns(last->window) < least_ns && window_ns(step->window) < least_ns)
            absorb(last, step);
        else
            steps->list.items[kept++] = *step;
    }
    steps->list.count = kept;
}

const struct step_group *steps_largest_group(const struct path_steps *steps)
{
    const struct step_group *largest = steps->groups.items;
    vec_foreach(group, &steps->groups)
        largest = group->share_ns > largest->share_ns ? group : largest;
    return largest;
}

void steps_fini(struct path_steps *steps)
{
    vec_fini(&steps->list);
    vec_fini(&steps->groups);
    vec_fini(&steps->legs);
    path_fini(&steps->scratch);
}

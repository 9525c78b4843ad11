/*
 * A sleep leads to its waker's delays within the same window, and so on down to delays that have
 * culprits of their own. The windows of those never overlap, so no time is blamed twice.
 */
#include "analysis/blame.h"

#include "analysis/occupancy.h"

#define BRIEF_BRANCHES 16
#define BRIEF_LEADS 64

struct inquiry {
    struct blame *blame;
    const struct ledger *ledger;
    const struct stall *stall;
    bool is_brief;
};

static void charge(struct inquiry *inquiry, const struct lead *lead, const struct thread *thread,
                   uint64_t share_ns, struct window window, const struct sched_slice *turn)
{
    struct blame *blame = inquiry->blame;
    if (!share_ns)
        return;
    uint64_t place = map_get(&blame->indexes, (uintptr_t)thread);
    if (!place) {
        *vec_add(&blame->culprits) = (struct culprit){.thread = thread, .window = window};
        map_set(&blame->indexes, (uintptr_t)thread, place = blame->culprits.count);
    }
    struct culprit *culprit = &blame->culprits.items[place - 1];
    culprit->share_ns += share_ns * lead->weight;
    culprit->window = window_hull(culprit->window, window);
    if (share_ns <= culprit->largest_ns)
        return;
    culprit->largest_ns = share_ns;
    culprit->delay = lead->delay;
    culprit->had_cpu = turn != NULL;
    if (turn) {
        culprit->priority = turn->priority;
        culprit->policy = turn->policy;
    }
}

/* A brief inquiry's looks are shared among its leads, by their time. */
static size_t turn_limit_of(const struct inquiry *inquiry, const struct lead *lead)
{
    if (!inquiry->is_brief)
        return EVERY_TURN;
    const uint64_t whole_ns = window_ns(delay_window(inquiry->stall->delay));
    return 1 + scale_u64(inquiry->ledger->turns_per_stall,
                         min_u64(window_ns(lead->window) * lead->weight, whole_ns), whole_ns);
}

static void charge_runners(struct inquiry *inquiry, const struct lead *lead)
{
    const struct model *model = inquiry->ledger->model;
    const struct queue_wait wait = delay_queue_wait(lead->delay);
    for (size_t i = wait.first; i < wait.next; i++) {
        struct turn_walk walk = turn_walk_start(
            ledger_turns(inquiry->ledger, wait.thread->intervals.items[i].cpu),
            window_clip(queue_wait_part(&wait, i), lead->window), turn_limit_of(inquiry, lead));
        while (turn_walk_next(&walk))
            if (turn_is_task(walk.turn) && &model->threads.items[walk.turn->thread] != wait.thread)
                charge(inquiry, lead, &model->threads.items[walk.turn->thread],
                       window_ns(walk.part), walk.part, walk.turn);
    }
}

/* A thread knows only its innermost and outermost quota, but the held one's neighbours share all.
 */
static bool shares_quota(const struct thread *thread, const struct thread *held, uint32_t group)
{
    const uint32_t *groups = thread->quota_groups;
    return thread == held || (groups[0] && groups[0] == held->quota_groups[0]) ||
           (group && (groups[0] == group || groups[1] == group));
}

/* Gives the CPU time spent from the quota. If that is already known, shares the lead out by it. */
static uint64_t walk_spenders(struct inquiry *inquiry, const struct lead *lead, uint64_t total_ns)
{
    const struct model *model = inquiry->ledger->model;
    const struct queue_wait wait = delay_queue_wait(lead->delay);
    const struct throttle *throttle = queue_wait_throttle(&wait);
    const uint64_t held_from_ns =
        max_u64(sub_or_zero(lead->delay->end_ns, throttle->throttled_ns), lead->delay->start_ns);
    const struct window period = {sub_or_zero(held_from_ns, throttle->period_ns), held_from_ns};
    uint64_t spent_ns = 0;
    for (size_t cpu = 0; cpu < model->cpus.count; cpu++) {
        struct turn_walk walk = turn_walk_start(ledger_turns(inquiry->ledger, cpu), period,
                                                turn_limit_of(inquiry, lead));
        while (turn_walk_next(&walk)) {
            if (!turn_is_task(walk.turn))
                continue;
            const struct thread *thread = &model->threads.items[walk.turn->thread];
            if (!shares_quota(thread, wait.thread, throttle->group))
                continue;
            spent_ns += window_ns(walk.part);
            charge(inquiry, lead, thread,
                   scale_u64(window_ns(lead->window), window_ns(walk.part), total_ns), walk.part,
                   walk.turn);
        }
    }
    return spent_ns;
}

static void follow_waker(struct inquiry *inquiry, const struct lead *lead)
{
    const struct delay *sleep = inquiry->is_brief ? lead->delay->shortcut : lead->delay;
    const struct window window = window_clip(lead->window, delay_window(sleep));
    const struct account *account = ledger_account(inquiry->ledger, sleep->via->thread);
    const struct delay_range range = account_range(account, window);
    if (!inquiry->is_brief || range.count <= BRIEF_BRANCHES) {
        for (size_t i = 0; i < range.count; i++) {
            const struct delay *delay = &range.first[i];
            if (delay->stalled_ns && delay->order < sleep->order)
                *vec_add(&inquiry->blame->leads) =
                    (struct lead){delay, window_clip(window, delay_window(delay)), lead->weight};
        }
        return;
    }
    /* Delays are picked in proportion to their time, and each pick stands for an equal part. */
    const uint64_t stalled_ns = account_stalled_ns(account, window);
    const uint64_t part_ns = stalled_ns / BRIEF_BRANCHES;
    for (uint64_t pick = 0; part_ns && pick < BRIEF_BRANCHES; pick++) {
        const struct delay *delay =
            account_delay_after(account, window, pick * part_ns + part_ns / 2);
        struct window part = window_clip(window, delay_window(delay));
        if (delay->order >= sleep->order || !window_ns(part))
            continue;
        const uint64_t weight = (part_ns + window_ns(part) - 1) / window_ns(part);
        part.end_ns = part.start_ns + part_ns / weight;
        *vec_add(&inquiry->blame->leads) = (struct lead){delay, part, lead->weight * weight};
    }
}

static void follow(struct inquiry *inquiry, const struct lead *lead)
{
    const struct model *model = inquiry->ledger->model;
    const struct delay *delay = lead->delay;
    const uint64_t share_ns = delay_share_ns(delay, lead->window);
    const thread_id holder = sleep_waker(model, delay->thread, delay->interval);
    if (delay->cause == CAUSE_WAKER_DELAYED)
        follow_waker(inquiry, lead);
    else if (delay->cause == CAUSE_CPU_CONTENTION || delay->cause == CAUSE_RT_PREEMPTION)
        charge_runners(inquiry, lead);
    else if (delay->cause == CAUSE_THROTTLED)
        walk_spenders(inquiry, lead, walk_spenders(inquiry, lead, 0));
    else if (delay->cause == CAUSE_LOCK_WAIT && holder != THREAD_NONE)
        charge(inquiry, lead, &model->threads.items[holder], share_ns, lead->window, NULL);
    else if (delay->thread != inquiry->stall->thread && delay->cause != CAUSE_UNKNOWN)
        charge(inquiry, lead, delay->thread, share_ns, lead->window, NULL);
}

static int compare_shares(const void *left, const void *right)
{
    const struct culprit *a = left, *b = right;
    return rank_compare((struct rank){a->share_ns, a->window.start_ns, a->thread},
                        (struct rank){b->share_ns, b->window.start_ns, b->thread});
}

void blame_find(struct blame *blame, const struct ledger *ledger, const struct stall *stall,
                enum effort effort)
{
    struct inquiry inquiry = {blame, ledger, stall, effort == EFFORT_BRIEF};
    blame->culprits.count = blame->leads.count = 0;
    *vec_add(&blame->leads) = (struct lead){stall->delay, delay_window(stall->delay), 1};
    for (size_t i = 0; i < blame->leads.count && (!inquiry.is_brief || i < BRIEF_LEADS); i++) {
        const struct lead lead = blame->leads.items[i];
        follow(&inquiry, &lead);
    }

    uint64_t total_ns = 0;
    vec_foreach(culprit, &blame->culprits) {
        total_ns += culprit->share_ns;
        map_set(&blame->indexes, (uintptr_t)culprit->thread, 0);
    }
    /* A delay that came in parts is taken to be spread evenly, which can count a little extra. */
    vec_foreach(culprit, &blame->culprits)
        if (total_ns > stall->duration_ns)
            culprit->share_ns = scale_u64(culprit->share_ns, stall->duration_ns, total_ns);
    struct culprit *largest = blame->culprits.items;
    vec_foreach(culprit, &blame->culprits)
        largest = compare_shares(culprit, largest) < 0 ? culprit : largest;
    if (largest != blame->culprits.items) {
        const struct culprit first = blame->culprits.items[0];
        blame->culprits.items[0] = *largest;
        *largest = first;
    }
}

void blame_rank(struct blame *blame)
{
    vec_sort(&blame->culprits, compare_shares);
}

void blame_fini(struct blame *blame)
{
    vec_fini(&blame->culprits);
    vec_fini(&blame->leads);
    map_fini(&blame->indexes);
}

const struct stack *culprit_stack(const struct culprit *culprit)
{
    const struct delay *delay = culprit->delay;
    if (culprit->had_cpu)
        return place_stack(place_of_running(culprit->thread, culprit->window));
    if (delay->thread == culprit->thread)
        return place_stack(delay_place(delay, delay_window(delay)));
    return place_stack(place_of_holder(culprit->thread, delay_window(delay)));
}

#include "analysis/queue_cause.h"

#include "analysis/occupancy.h"

#define TURNS_PER_MILESTONE 8
#define MAX_GAP_LOOKS 64

uint64_t loss_end_ns(const struct model *model, struct window window)
{
    const size_t begun = vec_first_from(&model->gaps, start_ns, window.end_ns);
    uint64_t end_ns = 0;
    for (size_t i = sub_or_zero(begun, MAX_GAP_LOOKS); i < begun; i++) {
        const struct gap *gap = &model->gaps.items[i];
        if (gap->what != LOST_SAMPLES && gap->end_ns >= window.start_ns)
            end_ns = max_u64(end_ns, gap->end_ns);
    }
    return end_ns;
}

static enum cause cause_of_turn(const struct sched_slice *turn)
{
    if (!turn_is_task(turn))
        return turn->thread == THREAD_IDLE_TASK ? CAUSE_WAKEUP_LATENCY : CAUSE_UNKNOWN;
    return turn->priority < REAL_TIME_PRIORITIES ? CAUSE_RT_PREEMPTION : CAUSE_CPU_CONTENTION;
}

static void add_turns(const struct ledger *ledger, uint16_t cpu, struct window window,
                      uint64_t held_ns[CAUSES])
{
    uint64_t unseen_ns = window_ns(window);
    for (struct turn_walk walk = turn_walk_start(ledger_turns(ledger, cpu), window, EVERY_TURN);
         turn_walk_next(&walk);) {
        const uint64_t interrupts_ns = ledger_interrupts_ns(ledger, cpu, walk.part);
        held_ns[CAUSE_INTERRUPTS] += interrupts_ns;
        held_ns[cause_of_turn(walk.turn)] += sub_or_zero(window_ns(walk.part), interrupts_ns);
        unseen_ns -= window_ns(walk.part);
    }
    held_ns[CAUSE_UNKNOWN] += unseen_ns;
}

void queue_milestones_set(struct ledger *ledger, uint16_t cpu)
{
    const struct cpu *wanted = &ledger->model->cpus.items[cpu];
    struct milestone milestone = {0};
    for (size_t i = 0; i < wanted->slices.count; i += TURNS_PER_MILESTONE) {
        const uint64_t time_ns = wanted->slices.items[i].start_ns;
        add_turns(ledger, cpu, (struct window){milestone.time_ns, time_ns}, milestone.held_ns);
        milestone.time_ns = time_ns;
        *vec_add(&ledger->milestones[cpu]) = milestone;
    }
}

static size_t milestones_among(size_t turns)
{
    return (turns + TURNS_PER_MILESTONE - 1) / TURNS_PER_MILESTONE;
}

/* Only the turns before the window's first milestone and after its last need a look. */
static void add_holders(const struct ledger *ledger, uint16_t cpu, struct window window,
                        uint64_t held_ns[CAUSES])
{
    const struct milestones *milestones =
        &ledger->milestones[min_u64(cpu, ledger->model->cpus.count)];
    const struct turn_index *turns = ledger_turns(ledger, cpu);
    const size_t first = milestones_among(turn_index_begun(turns, window.start_ns));
    const size_t end = milestones_among(turn_index_begun(turns, window.end_ns));
    if (first + 1 < end) {
        const struct milestone *from = &milestones->items[first], *to = &milestones->items[end - 1];
        add_turns(ledger, cpu, (struct window){window.start_ns, from->time_ns}, held_ns);
        for (enum cause cause = 0; cause < CAUSES; cause++)
            held_ns[cause] += to->held_ns[cause] - from->held_ns[cause];
        window.start_ns = to->time_ns;
    }
    add_turns(ledger, cpu, window, held_ns);
}

struct verdict queue_cause(const struct ledger *ledger, const struct queue_wait *wait)
{
    if (queue_wait_throttle(wait))
        return (struct verdict){CAUSE_THROTTLED, MISSING_NOTHING};

    const struct interval *intervals = wait->thread->intervals.items;
    uint64_t held_ns[CAUSES] = {0};
    for (size_t i = wait->first; i < wait->next; i++)
        add_holders(ledger, intervals[i].cpu, queue_wait_part(wait, i), held_ns);
    enum cause cause = CAUSE_CPU_CONTENTION;
    for (enum cause other = cause; other < CAUSES; other++)
        if (held_ns[other] > held_ns[cause])
            cause = other;

    if (cause != CAUSE_UNKNOWN && cause != CAUSE_WAKEUP_LATENCY)
        return (struct verdict){cause, MISSING_NOTHING};
    if (intervals[wait->first].flags & INTERVAL_OPEN_START)
        return (struct verdict){CAUSE_NONE, MISSING_NOTHING};
    if (cause == CAUSE_UNKNOWN)
        return (struct verdict){cause, loss_end_ns(ledger->model, queue_wait_window(wait))
                                           ? MISSING_LOST_EVENTS
                                           : MISSING_OTHER_TASKS};
    /* No scheduler prefers idling to a thread that it has just been running, unless told to. */
    if (wait->preempted && wait->cpu == intervals[wait->first].cpu)
        return (struct verdict){CAUSE_UNKNOWN, MISSING_QUOTA};
    return (struct verdict){cause, MISSING_NOTHING};
}

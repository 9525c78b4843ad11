#include "record/pt/owners.h"

#include "perf/task_events.h"

#include <string.h>

/* How far a record's time may be from PT's: about 100 ns. A switch takes ten times as long. */
#define SLACK_TICKS 256

void cpu_owners_fini(struct cpu_owners *owners)
{
    vec_fini(&owners->times);
}

static void forget_oldest(struct cpu_owners *owners)
{
    const size_t count = owners->times.count - owners->limit;
    owners->forgotten_tsc = owners->times.items[count - 1].end_tsc;
    owners->times.count -= count;
    memmove(owners->times.items, owners->times.items + count,
            owners->times.count * sizeof(*owners->times.items));
}

static void own_until(struct cpu_owners *owners, uint64_t tsc, enum owner_kind kind)
{
    if (owners->times.count && vec_last(&owners->times)->kind == kind)
        vec_last(&owners->times)->end_tsc = tsc;
    else
        *vec_add(&owners->times) = (struct owned_time){owners->known_tsc, tsc, kind};
    if (owners->times.count > 2 * owners->limit)
        forget_oldest(owners);
}

/* A record is written by the task that has had the CPU since the record before. */
static enum owner_kind kind_of_writer(const struct cpu_owners *owners, uint32_t pid, uint64_t tsc,
                                      const struct owner_judge *judge)
{
    if (owners->place == AFTER_SWITCH_IN && pid == TID_UNKNOWN) /* it has been reaped */
        pid = owners->running_pid;
    if (pid == TID_UNKNOWN || (owners->place == AFTER_SWITCH_IN && pid != owners->running_pid))
        return OWNER_UNKNOWN;
    /* 0 is the idle task, or one outside our PID namespace. An exec is dated by neither end. */
    const uint64_t middle_tsc = owners->known_tsc + (tsc - owners->known_tsc) / 2;
    return pid && judge->is_target(judge->context, pid, middle_tsc) ? OWNER_TARGET : OWNER_OTHER;
}

void cpu_owners_add(struct cpu_owners *owners, const struct perf_record *record, uint64_t tsc,
                    const struct owner_judge *judge)
{
    const bool is_switch = record->type == PERF_RECORD_SWITCH;
    const bool is_switch_in = is_switch && !record->context_switch.out;
    if (!is_switch && record->type != PERF_RECORD_AUX && record->type != PERF_RECORD_LOST &&
        !(record->type == PERF_RECORD_COMM && record->comm.exec))
        return;
    tsc = max_u64(tsc, owners->known_tsc);
    const bool is_switching = owners->place == AFTER_SWITCH_OUT;
    if (record->type == PERF_RECORD_LOST || (is_switch_in && owners->place == AFTER_SWITCH_IN) ||
        (is_switch_in && is_switching && owners->needs_restarts))
        own_until(owners, tsc, OWNER_UNKNOWN);
    else if (!is_switch_in && !(is_switching && record->type == PERF_RECORD_AUX))
        own_until(owners, tsc, kind_of_writer(owners, record->origin.pid, tsc, judge));
    owners->known_tsc = tsc;
    owners->running_pid = record->origin.pid;
    if (is_switch)
        owners->place = is_switch_in ? AFTER_SWITCH_IN : AFTER_SWITCH_OUT;
    else
        owners->place = record->type == PERF_RECORD_AUX ? AFTER_STOP : AFTER_OTHER_RECORD;
}

void cpu_owners_end(struct cpu_owners *owners, bool has_lost, uint64_t now_tsc)
{
    if (!has_lost && owners->place == AFTER_STOP)
        return;
    now_tsc = max_u64(now_tsc, owners->known_tsc);
    own_until(owners, now_tsc, OWNER_UNKNOWN);
    owners->known_tsc = now_tsc;
    owners->place = AFTER_OTHER_RECORD;
}

static uint32_t kinds_within(const struct cpu_owners *owners, uint64_t start_tsc, uint64_t end_tsc)
{
    uint32_t kinds = start_tsc < owners->forgotten_tsc ? OWNER_UNKNOWN : 0;
    for (size_t i = vec_count_up_to(&owners->times, end_tsc, start_tsc);
         i < owners->times.count && owners->times.items[i].start_tsc <= end_tsc; i++)
        kinds |= owners->times.items[i].kind;
    return kinds;
}

static uint32_t unknown_if_late(const struct cpu_owners *owners, uint64_t tsc)
{
    return tsc > owners->known_tsc + SLACK_TICKS ? OWNER_UNKNOWN : 0;
}

uint32_t cpu_owners_between(const struct cpu_owners *owners, uint64_t start_tsc, uint64_t end_tsc)
{
    return kinds_within(owners, sub_or_zero(start_tsc, SLACK_TICKS), end_tsc + SLACK_TICKS) |
           unknown_if_late(owners, end_tsc);
}

/* Its owner had the CPU by the latest that it can have begun, and until the earliest of its ends.
 */
uint32_t cpu_owners_of_stretch(const struct cpu_owners *owners, uint64_t start_tsc,
                               uint64_t end_tsc, uint64_t lag_ticks)
{
    const uint64_t begun_tsc = start_tsc + lag_ticks + SLACK_TICKS;
    const uint64_t lasted_tsc = sub_or_zero(end_tsc, SLACK_TICKS);
    return kinds_within(owners, min_u64(begun_tsc, lasted_tsc), max_u64(begun_tsc, lasted_tsc)) |
           unknown_if_late(owners, end_tsc);
}

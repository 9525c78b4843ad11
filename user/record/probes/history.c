#include "record/probes/history.h"

#define STEP_PAGE_BYTES 4096
#define STEP_SLOT_BYTES 128

void probe_history_add(struct probe_history *history, const struct past_hit *hit, uint32_t pid,
                       uint64_t step_page)
{
    history->hits[history->count++ % PROBE_HISTORY_LENGTH] = *hit;
    map_set(&history->addresses, hit->ip, 1);
    if (step_page)
        map_set(&history->step_pages, pid, step_page);
}

uint64_t probe_history_true_ip(const struct probe_history *history, uint32_t pid, uint32_t tid,
                               uint64_t time_ns, const struct unwind_registers *registers)
{
    const uint64_t ip = registers->values[UNWIND_IP], sp = registers->values[UNWIND_SP];
    const bool is_stepping = ip - map_get(&history->step_pages, pid) < STEP_PAGE_BYTES;
    if (!is_stepping && !map_get(&history->addresses, ip) && !map_get(&history->addresses, ip - 1))
        return ip;

    const struct past_hit *before = NULL, *after = NULL;
    const uint64_t oldest = sub_or_zero(history->count, PROBE_HISTORY_LENGTH);
    for (uint64_t i = history->count; !before && i-- > oldest;) {
        const struct past_hit *hit = &history->hits[i % PROBE_HISTORY_LENGTH];
        if (hit->tid == tid)
            *(hit->time_ns <= time_ns ? &before : &after) = hit;
    }
    /* The thread is stepping through the kernel's out-of-line copy of the instruction. */
    if (is_stepping)
        return before ? before->ip + ip % STEP_SLOT_BYTES : ip;
    /* It has trapped, and the kernel has yet to step back over the int3. */
    if (after && after->ip == ip - 1 && after->sp == sp)
        return after->ip;
    /* The same, but it was preempted there, and its hit is still to come. */
    if (!after && map_get(&history->addresses, ip - 1) && before && before->ip != ip - 1 &&
        before->ip != ip)
        return ip - 1;
    /* The kernel is emulating a push, and has moved sp but not ip. */
    if (before && before->ip == ip && before->sp == sp + sizeof(sp) &&
        !(after && after->ip == ip && after->sp == sp))
        return ip + before->size_bytes;
    return ip;
}

void probe_history_fini(struct probe_history *history)
{
    map_fini(&history->addresses);
    map_fini(&history->step_pages);
}

/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Reports a change of priority or policy in a running task. No tracepoint tells of one, so they are
 * compared with the last reading at each timer interrupt and at the switch-out.
 */
#pragma once

#include "bpf/kernel/cpu_rings.h"

static __always_inline int send_priority(__u32 tid, int priority, __u32 policy, __u64 at_ns)
{
    return SEND_EVIDENCE(RECORD_PRIORITY, at_ns, struct record_priority, .tid = tid,
                         .priority = (__s16)priority, .policy = policy, .at_ns = at_ns);
}

static __always_inline bool priority_differs(const struct priority_reading *last, __u32 tid,
                                             int priority, __u32 policy)
{
    return last->tid != tid || last->priority != priority || last->policy != policy;
}

/*
 * The change lies between two readings. A task that lowers its priority loses the CPU at once to
 * any that waits, so a fall is dated now. A rise causes no event, and is dated at the last reading.
 */
static __always_inline void report_priority(const struct priority_reading *last, __u32 tid,
                                            int priority, __u32 policy, __u64 now_ns)
{
    const bool has_risen = last->tid == tid && priority < last->priority;
    send_priority(tid, priority, policy, has_risen ? last->time_ns + 1 : now_ns);
}

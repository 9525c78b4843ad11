/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The flight recorder's triggers that the kernel's events decide. */
#pragma once

#include "bpf/kernel/send.h"

/* Carries only trigger hits, so the thread that it wakes can stop Intel PT before reading it. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} trigger_hits __weak SEC(".maps");

/* Half of what the ring holds, which leaves room for crashes. */
#define TIMED_HITS_PER_DRAIN 64

volatile __u32 sent_hit_count __weak = 0; /* of timed triggers; the reader clears it */
__u64 unsent_hit_count __weak = 0;

/* Of those between two drains, the first wakes the reader, as does any crash. */
static __always_inline void fire(const volatile struct trigger_setting *trigger, __u32 tid,
                                 __u64 since_ns, __u64 now_ns, __u16 signal)
{
    struct trigger_message message = {now_ns, now_ns - since_ns, tid, trigger->index, signal};
    const __u32 earlier_count = signal ? 0 : sent_hit_count++;
    if (earlier_count >= TIMED_HITS_PER_DRAIN ||
        bpf_ringbuf_output(&trigger_hits, &message, sizeof(message),
                           earlier_count ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP))
        __sync_fetch_and_add(&unsent_hit_count, 1);
}

static __always_inline void fire_if_long(const volatile struct trigger_setting *trigger, __u32 tid,
                                         __u64 since_ns, __u64 now_ns)
{
    const __s64 duration_ns = (__s64)(now_ns - since_ns);
    if (trigger->threshold_ns && triggers_armed && since_ns &&
        duration_ns >= (__s64)trigger->threshold_ns)
        fire(trigger, tid, since_ns, now_ns, 0);
}

static __always_inline void check_syscall_triggers(const struct open_call *call, __u32 tid,
                                                   __u64 now_ns)
{
    if (!settings.syscall_triggers[0].threshold_ns || !call->is_open)
        return;
#pragma unroll
    for (__u32 i = 0; i < SYSCALL_TRIGGERS; i++) {
        const volatile struct trigger_setting *trigger = &settings.syscall_triggers[i];
        if (call->number == trigger->number || call->number == trigger->i386_number)
            fire_if_long(trigger, tid, call->start_ns, now_ns);
    }
}

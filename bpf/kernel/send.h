/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sending the messages of messages.h. */
#pragma once

#include "bpf/kernel/identity.h"

static __always_inline void stamp_message(struct message_head *head, enum message_kind kind,
                                          identity_t identity, __u64 now_ns)
{
    head->time_ns = now_ns;
    head->tid = identity_id(identity);
    head->cpu = bpf_get_smp_processor_id();
    head->kind = kind;
}

/* Stacks leave the last eighth of the ring to the small messages. */
static __always_inline bool has_room_for_stack(void)
{
    return bpf_ringbuf_query(&messages, BPF_RB_AVAIL_DATA) <
           common_settings.message_ring_bytes / 8 * 7;
}

static __always_inline void send_message(struct cpu_state *cpu, void *message, __u64 size_bytes,
                                         __u64 flags)
{
    if (bpf_ringbuf_output(&messages, message, size_bytes, flags))
        __sync_fetch_and_add(&cpu->lost_messages, 1);
}

/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the other programs need of sockets.bpf.c. */
#pragma once

#include "bpf/kernel/identity.h"

/* A wake-up this soon after a delivery on the same CPU is for it. */
#define DELIVERY_WAKE_NS 50000

/* At the exit of a target's syscall, on a kernel whose socket tracepoints do not cover it. */
int note_socket_syscall(__u64 regs_address, __u32 size_bytes);

static __always_inline bool is_sending_syscall(__s32 number)
{
    /* write, writev, sendfile, sendto, sendmsg, splice, sendmmsg and pwritev2 */
    return number == 1 || number == 20 || number == 40 || number == 44 || number == 46 ||
           number == 275 || number == 307 || number == 328;
}

/* Before Linux 6.5, sendfile and splice pass no socket tracepoint. */
static __always_inline bool sockets_need_syscalls(void)
{
    return settings.follows_sockets && (!settings.has_socket_tracepoints ||
                                        bpf_core_field_exists(((struct proto_ops *)0)->sendpage));
}

/* What the wake-up that is beginning on this CPU delivers. */
static __always_inline enum delivery take_delivery(struct cpu_state *cpu, __u64 now_ns)
{
    const enum delivery delivery = cpu->delivery;
    cpu->delivery = DELIVERY_NONE;
    return now_ns - cpu->delivered_ns < DELIVERY_WAKE_NS ? delivery : DELIVERY_NONE;
}

/* Makes the running task's process a callee: see callees.h. */
static __always_inline void mark_callee(identity_t identity, __u64 now_ns)
{
    if (identity & IDENTITY_TARGET || identity_id(identity) >= RECORD_FOREIGN_ID_BASE)
        return;
    const __u32 pid = bpf_get_current_pid_tgid() >> 32;
    __u64 *needed_ns = bpf_map_lookup_elem(&callees, &pid);
    if (needed_ns)
        *needed_ns = now_ns;
    else
        bpf_map_update_elem(&callees, &pid, &now_ns, BPF_ANY);
    if (identity & IDENTITY_CALLEE)
        return;
    identities[identity % IDENTITY_CACHE_SIZE] = identity | IDENTITY_CALLEE | IDENTITY_WATCHED;
    identities_are_stale = 1;
}

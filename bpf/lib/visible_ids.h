/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A task's ids in the tracer's PID namespace. */
#pragma once

#include "bpf/lib/common.h"

/* Negative unless that level is the tracer's namespace. */
VERIFIED_ONCE int number_at_level(__u64 pid_address, __u64 level)
{
    const struct upid *upid =
        (const struct upid *)(pid_address + bpf_core_field_offset(struct pid, numbers) +
                              level * bpf_core_type_size(struct upid));
    return BPF_CORE_READ(upid, ns, ns.inum) == common_settings.pid_namespace
               ? BPF_CORE_READ(upid, nr)
               : -1;
}

/* Negative if it has none in the tracer's namespace. */
static __always_inline int number_of_pid(__u64 pid_address)
{
    __u64 deepest = BPF_CORE_READ((const struct pid *)pid_address, level);
#pragma clang loop unroll(disable)
    for (__u64 level = 0; level <= MAX_PID_NS_LEVEL && level <= deepest; level++) {
        /* Else recent clang joins the two bounds into one, in which Linux 5.10 sees no end. */
        barrier_var(deepest);
        const int number = number_at_level(pid_address, level);
        if (number >= 0)
            return number;
    }
    return -1;
}

VERIFIED_ONCE __u32 visible_id_at(__u64 task_address)
{
    const struct task_struct *task = (const struct task_struct *)task_address;
    const int number = number_of_pid((__u64)BPF_CORE_READ(task, thread_pid));
    return number >= 0 ? number : RECORD_FOREIGN_ID_BASE + BPF_CORE_READ(task, pid);
}

static __always_inline __u32 visible_id(const struct task_struct *task)
{
    return visible_id_at(address_of(task));
}

static __always_inline __u32 visible_pid(const struct task_struct *task)
{
    return visible_id(BPF_CORE_READ(task, group_leader));
}

/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A callee is a process that is no target, but that a target's request has waited for, such as a
 * backend. Its stacks are taken and its sockets followed from then on. Its syscalls are not.
 */
#pragma once

#include "bpf/kernel/cpu_state.h"

#define MAX_CALLEES 1024
#define CALLEE_LIFE_NS (600 * 1000000000ULL)

/* When each was last waited for, by root-namespace pid. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_CALLEES);
    __type(key, __u32);
    __type(value, __u64);
} callees __weak SEC(".maps");

/* The recorder clears this, and has all tasks described anew. */
extern volatile __u32 identities_are_stale;

static __always_inline bool is_callee(const struct task_struct *task)
{
    if (!settings.follows_sockets)
        return false;
    const __u32 pid = BPF_CORE_READ(task, tgid);
    const __u64 *needed_ns = bpf_map_lookup_elem(&callees, &pid);
    return needed_ns && bpf_ktime_get_ns() - *needed_ns < CALLEE_LIFE_NS;
}

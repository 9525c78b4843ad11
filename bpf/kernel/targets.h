/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Which tasks are targets. Named processes and their descendants have a bit each, which a fork
 * hands down. A cgroup's members are recognised by the task's own cgroup, so none can be missed.
 */
#pragma once

#include "bpf/kernel/cpu_state.h"
#include "bpf/lib/cgroup_members.h"

/* One bit for each pid of the tracer's namespace. */
extern __u64 target_pids[PID_LIMIT / 64];
/* The recorder changes it if the cgroup is removed and made again. */
extern __u64 target_cgroup_id;

/* Without the barrier clang drops the mask, and older verifiers lose the caller's bound. */
static __always_inline __u64 *target_word(__u32 pid)
{
    __u64 index = pid / 64;
    barrier_var(index);
    return &target_pids[index % (PID_LIMIT / 64)];
}

static __always_inline bool is_target_pid(__u32 pid)
{
    return pid < PID_LIMIT && (*target_word(pid) >> (pid % 64) & 1);
}

/* Adds, since atomic "or" needs Linux 5.12. Only one task at a time can hold a pid. */
static __always_inline void set_target_pid(__u32 pid, bool is_target)
{
    const __u64 bit = 1ULL << (pid % 64);
    if (pid < PID_LIMIT && is_target_pid(pid) != is_target)
        __sync_fetch_and_add(target_word(pid), is_target ? bit : -bit);
}

VERIFIED_ONCE __u64 cgroup_in_target_hierarchy(__u64 task_address)
{
    if (settings.scope != KERNEL_SCOPE_CGROUP)
        return 0;
    return cgroup_in_hierarchy(task_address, settings.cgroup_hierarchy);
}

VERIFIED_ONCE int is_within_target_cgroup(__u64 cgroup_address)
{
    if (settings.scope != KERNEL_SCOPE_CGROUP)
        return false;
    return is_within_cgroup(cgroup_address, target_cgroup_id);
}

/* `pid` is the task's visible_pid. */
static __always_inline bool is_target_task(const struct task_struct *task, __u32 pid)
{
    if (settings.scope == KERNEL_SCOPE_PROCESSES || settings.scope == KERNEL_SCOPE_TREES)
        return is_target_pid(pid);
    if (!pid || pid >= RECORD_FOREIGN_ID_BASE || pid == common_settings.tracer_pid ||
        BPF_CORE_READ(task, flags) & PF_KTHREAD)
        return false;
    return settings.scope == KERNEL_SCOPE_MACHINE ||
           is_within_target_cgroup(cgroup_in_target_hierarchy(address_of(task)));
}

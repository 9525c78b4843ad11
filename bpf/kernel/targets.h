/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Which tasks are targets. Named processes and their descendants have a bit each, which a fork
 * hands down. A cgroup's members are recognised by the task's own cgroup, so none can be missed.
 */
#pragma once

#include "bpf/kernel/cpu_state.h"

/* One for each controller, and a few that have only a name. */
#define MAX_CGROUP_HIERARCHIES 20
#define MAX_TARGET_CGROUP_DEPTH 32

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

/* The address of the task's cgroup in the targets' hierarchy, which may have no controller. */
VERIFIED_ONCE __u64 cgroup_in_target_hierarchy(__u64 task_address)
{
    if (settings.scope != KERNEL_SCOPE_CGROUP)
        return 0;
    const struct css_set *set = BPF_CORE_READ((const struct task_struct *)task_address, cgroups);
    if (!settings.cgroup_hierarchy)
        return (__u64)BPF_CORE_READ(set, dfl_cgrp);
    const struct list_head *node = BPF_CORE_READ(set, cgrp_links.next);
    const __u64 head = (__u64)set + bpf_core_field_offset(struct css_set, cgrp_links);
#pragma clang loop unroll(disable)
    for (__u32 i = 0; i < MAX_CGROUP_HIERARCHIES && (__u64)node != head; i++) {
        const struct cgrp_cset_link *link =
            (const void *)((__u64)node - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link));
        const struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);
        if (BPF_CORE_READ(cgroup, root, hierarchy_id) == settings.cgroup_hierarchy)
            return (__u64)cgroup;
        node = BPF_CORE_READ(node, next);
    }
    return 0;
}

VERIFIED_ONCE int is_within_target_cgroup(__u64 cgroup_address)
{
    if (settings.scope != KERNEL_SCOPE_CGROUP)
        return false;
    const struct cgroup *cgroup = (const struct cgroup *)cgroup_address;
#pragma clang loop unroll(disable)
    for (__u32 depth = 0; depth < MAX_TARGET_CGROUP_DEPTH && cgroup; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == target_cgroup_id)
            return true;
        const struct cgroup_subsys_state *parent = BPF_CORE_READ(cgroup, self.parent);
        cgroup = parent ? BPF_CORE_READ(parent, cgroup) : NULL;
    }
    return false;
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

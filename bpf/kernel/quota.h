/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * CPU quotas. Throttling has no tracepoint, but each cgroup's queue counts the time that it was
 * held, so a wait's share is the difference between two readings.
 *
 * Older kernels take the whole queue off the CPU, and every task in it is held. Newer ones let a
 * task run until it returns to user mode and then mark it `throttled`; only such a task is held.
 */
#pragma once

#include "bpf/kernel/task_fields.h"

#define NO_QUOTA (~0ULL)
#define MAX_CGROUP_DEPTH 12

static __always_inline bool kernel_has_quotas(void)
{
    return bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count);
}

static __always_inline __u32 group_id(const struct task_group *group)
{
    return BPF_CORE_READ(group, css.cgroup, kn, id);
}

static __always_inline bool has_quota(const struct task_group *group)
{
    return BPF_CORE_READ(group, cfs_bandwidth.quota) != NO_QUOTA;
}

/* `ids` has the innermost group with a quota in its low half, and the outermost in its high one. */
VERIFIED_ONCE __u64 add_quota_group(__u64 ids, __u64 group_address)
{
    const struct task_group *group = (const struct task_group *)group_address;
    if (!kernel_has_quotas() || !has_quota(group))
        return ids;
    const __u64 id = group_id(group);
    return id << 32 | (ids ? (__u32)ids : id);
}

VERIFIED_ONCE __u64 quota_groups_above(__u64 group_address)
{
    const struct task_group *group = (const struct task_group *)group_address;
    __u64 ids = 0;
#pragma clang loop unroll(disable)
    for (__u32 depth = 0; kernel_has_quotas() && depth < MAX_CGROUP_DEPTH && group; depth++) {
        ids = add_quota_group(ids, (__u64)group);
        group = BPF_CORE_READ(group, parent);
    }
    return ids;
}

/* The innermost and the outermost of the task's cgroups that have a quota; `ids` comes zeroed. */
static __always_inline void find_quota_groups(const struct task_struct *task, __u32 ids[2])
{
    if (!kernel_has_quotas())
        return;
    const __u64 both = quota_groups_above((__u64)BPF_CORE_READ(task, sched_task_group));
    ids[0] = both;
    ids[1] = both >> 32;
}

/* All the time for which the queue has been held, by its own or an ancestor's quota. */
SUBPROGRAM __u64 queue_held_ns(const struct cfs_rq *queue)
{
    const struct rq *rq = BPF_CORE_READ(queue, rq);
    if (bpf_core_field_exists(queue->throttled_clock_self_time)) {
        const __u64 since_ns = BPF_CORE_READ(queue, throttled_clock_self);
        return BPF_CORE_READ(queue, throttled_clock_self_time) +
               (since_ns ? BPF_CORE_READ(rq, clock) - since_ns : 0);
    }
    const bool is_held = BPF_CORE_READ(queue, throttle_count);
    if (bpf_core_field_exists(queue->throttled_clock_pelt_time)) {
        const __u64 now_ns = BPF_CORE_READ(rq, clock_pelt) - BPF_CORE_READ(rq, lost_idle_time);
        return BPF_CORE_READ(queue, throttled_clock_pelt_time) +
               (is_held ? now_ns - BPF_CORE_READ(queue, throttled_clock_pelt) : 0);
    }
    const struct cfs_rq___old *old = (const void *)queue;
    return BPF_CORE_READ(old, throttled_clock_task_time) +
           (is_held ? BPF_CORE_READ(rq, clock_task) - BPF_CORE_READ(old, throttled_clock_task) : 0);
}

/* The address of the task's cgroup whose quota has run out, or 0. */
VERIFIED_ONCE __u64 spent_group(__u64 task_address)
{
    if (!kernel_has_quotas())
        return 0;
    const struct task_struct *task = (const struct task_struct *)task_address;
    const struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);
    const struct sched_entity *parent = BPF_CORE_READ(task, se.parent);
#pragma clang loop unroll(disable)
    for (__u32 depth = 0; depth < MAX_CGROUP_DEPTH && parent; depth++) {
        if (BPF_CORE_READ_BITFIELD_PROBED(queue, throttled))
            return (__u64)BPF_CORE_READ(queue, tg);
        queue = BPF_CORE_READ(parent, cfs_rq);
        parent = BPF_CORE_READ(parent, parent);
    }
    return 0;
}

/* Of the cgroups above a queue, the address of the one that allows the least. */
VERIFIED_ONCE __u64 tightest_group(__u64 queue_address)
{
    if (!kernel_has_quotas())
        return 0;
    const struct task_group *group = BPF_CORE_READ((const struct cfs_rq *)queue_address, tg);
    const struct task_group *tightest = NULL;
    __u64 least = NO_QUOTA;
#pragma clang loop unroll(disable)
    for (__u32 depth = 0; depth < MAX_CGROUP_DEPTH && group; depth++) {
        const __u64 quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
        const __u64 share = quota_ns / (BPF_CORE_READ(group, cfs_bandwidth.period) >> 10);
        if (quota_ns != NO_QUOTA && share < least) {
            least = share;
            tightest = group;
        }
        group = BPF_CORE_READ(group, parent);
    }
    return (__u64)tightest;
}

/* `task`, which has just become runnable, must suit TASK_READ. */
static __always_inline void quota_read(const struct task_struct *task,
                                       struct quota_reading *reading)
{
    reading->queue = NULL;
    if (!kernel_has_quotas() || !TASK_READ(task, se.parent))
        return;
    if (bpf_core_field_exists(task->throttled) && !TASK_READ(task, throttled))
        return;
    const struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);
    reading->queue = queue;
    reading->held_ns = queue_held_ns(queue);
    reading->holder =
        BPF_CORE_READ(queue, throttle_count) ? (const void *)spent_group(address_of(task)) : NULL;
}

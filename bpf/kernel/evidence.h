/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sends what is known about a wait that has turned out long, apart from its stack. */
#pragma once

#include "bpf/kernel/send.h"

/* Anything less is the clocks' disagreement. */
#define MIN_THROTTLE_NS 1000

static __always_inline void *reserve_message(struct cpu_state *cpu, __u64 size_bytes,
                                             enum message_kind kind, identity_t identity,
                                             __u64 now_ns)
{
    struct message_head *head = bpf_ringbuf_reserve(&messages, size_bytes, 0);
    if (head)
        stamp_message(head, kind, identity, now_ns);
    else
        __sync_fetch_and_add(&cpu->lost_messages, 1);
    return head;
}

SUBPROGRAM void read_cgroup_path(const struct cgroup_subsys_state *css, struct path_names *path)
{
    path->count = path->is_whole = 0;
#pragma unroll /* recent verifiers go over the whole program several times for this loop */
    for (__u32 i = 0; i < PATH_NAMES; i++) {
        const struct cgroup_subsys_state *parent = BPF_CORE_READ(css, parent);
        if (!parent) {
            path->is_whole = true;
            return;
        }
        bpf_probe_read_kernel_str(path->names[i], PATH_NAME_BYTES,
                                  BPF_CORE_READ(css, cgroup, kn, name));
        path->count = i + 1;
        css = parent;
    }
}

VERIFIED_ONCE int send_cgroup_path(identity_t identity, __u64 css_address, __u32 group, __u64 at_ns)
{
    struct cpu_state *cpu = own_cpu_state();
    if (!cpu)
        return 0;
    struct cgroup_message *message =
        reserve_message(cpu, sizeof(*message), MESSAGE_CGROUP, identity, at_ns);
    if (!message)
        return 0;
    message->group = group;
    read_cgroup_path((const struct cgroup_subsys_state *)css_address, &message->path);
    bpf_ringbuf_submit(message, message_flags());
    return 0;
}

/* A quota held the thread for `held_ns` of its wait from `since_ns` to `end_ns`. */
VERIFIED_ONCE int send_throttled_time(identity_t identity, __u64 group_address, __u64 held_ns,
                                      __u64 since_ns, __u64 end_ns)
{
    struct cpu_state *cpu = own_cpu_state();
    if (!kernel_has_quotas() || !cpu)
        return 0;
    struct ring_slot slot;
    struct record_throttle *record = record_reserve_evidence(cpu, &slot, since_ns);
    if (!record)
        return 0;
    const struct task_group *group = (const struct task_group *)group_address;
    record->tid = identity_id(identity);
    record->group = group_id(group);
    record->at_ns = end_ns;
    record->throttled_ns = held_ns;
    record->quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
    record->period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);
    record_submit(&slot, record, RECORD_THROTTLE, RECORD_WORDS(*record));
    return send_cgroup_path(identity, (__u64)&group->css, group_id(group), end_ns);
}

SUBPROGRAM void send_throttle(identity_t identity, const struct watch *watch, __u64 end_ns)
{
    const struct quota_reading *reading = &watch->quota;
    if (!kernel_has_quotas() || !reading->queue)
        return;
    const __s64 held_ns = (__s64)(queue_held_ns(reading->queue) - reading->held_ns);
    if (held_ns < MIN_THROTTLE_NS)
        return;
    const __u64 holder = (__u64)reading->holder;
    send_throttled_time(identity, holder ? holder : tightest_group((__u64)reading->queue), held_ns,
                        watch->queued_since_ns, end_ns);
}

static __always_inline void send_affinity(struct cpu_state *cpu, const struct task_struct *task,
                                          identity_t identity, __u64 now_ns)
{
    struct affinity_message *message =
        reserve_message(cpu, sizeof(*message), MESSAGE_AFFINITY, identity, now_ns);
    if (!message)
        return;
    bpf_probe_read_kernel(message->mask, sizeof(message->mask), BPF_CORE_READ(task, cpus_ptr));
    bpf_ringbuf_submit(message, message_flags());
}

/* Climbs through mount points, up to the root of the task's mount namespace. */
SUBPROGRAM void read_file_path(const struct file *file, struct path_names *path)
{
    const struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    const struct mount *mount = (const void *)((const char *)BPF_CORE_READ(file, f_path.mnt) -
                                               bpf_core_field_offset(struct mount, mnt));
    path->count = path->is_whole = 0;
#pragma clang loop unroll(disable)
    for (__u32 step = 0; step < 2 * PATH_NAMES; step++) {
        if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            const struct mount *outer = BPF_CORE_READ(mount, mnt_parent);
            path->is_whole = outer == mount;
            if (outer == mount)
                return;
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = outer;
            continue;
        }
        __u64 index = *(volatile __u32 *)&path->count;
        barrier_var(index);
        if (index >= PATH_NAMES)
            return;
        bpf_probe_read_kernel_str(path->names[index], PATH_NAME_BYTES,
                                  BPF_CORE_READ(dentry, d_name.name));
        path->count++;
        const struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
        if (parent == dentry)
            return;
        dentry = parent;
    }
}

/* The task's file `fd`, or NULL. */
static __always_inline const struct file *file_of(__u64 task_address, __u32 fd)
{
    const struct task_struct *task = (const struct task_struct *)task_address;
    const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    const struct file *file = NULL;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
    return file;
}

/* Sends the path of the task's file `fd`, dated at `at_ns`. */
VERIFIED_ONCE int send_file(__u64 task_address, identity_t identity, __u32 fd, __u64 at_ns)
{
    struct cpu_state *cpu = own_cpu_state();
    const struct file *file = file_of(task_address, fd);
    struct file_message *message =
        cpu && file ? reserve_message(cpu, sizeof(*message), MESSAGE_FILE, identity, at_ns) : NULL;
    if (!message)
        return 0;
    read_file_path(file, &message->path);
    bpf_ringbuf_submit(message, message_flags());
    return 0;
}

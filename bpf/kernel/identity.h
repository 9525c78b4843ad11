/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Who a task is: its id in the tracer's PID namespace, and whether it is a target.
 *
 * Working that out takes a dozen reads, so it is done once, sent with the task's name, and kept
 * in a direct-mapped cache. An entry is one word, which no CPU can see half written, and a
 * collision only sends the name again. So does each new epoch, which the recorder starts about
 * once a second, since no event tells when a cgroup or its quota changes.
 */
#pragma once

#include "bpf/kernel/callees.h"
#include "bpf/kernel/cpu_rings.h"
#include "bpf/kernel/freezers.h"
#include "bpf/kernel/quota.h"
#include "bpf/kernel/service_cgroups.h"
#include "bpf/kernel/targets.h"
#include "bpf/kernel/task_fields.h"
#include "bpf/lib/visible_ids.h"

#define IDENTITY_CACHE_SIZE (1U << 16)

#define IDENTITY_TARGET (1ULL << 22)
#define IDENTITY_WATCHED (1ULL << 23)
#define IDENTITY_SHARES_QUOTA (1ULL << 24) /* with a target */
#define IDENTITY_CALLEE (1ULL << 25)
#define IDENTITY_EPOCH_SHIFT 26
#define TARGET_QUOTA_SLOTS 64

/* By id. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_WATCHES);
    __type(key, __u32);
    __type(value, struct watch);
} watches __weak SEC(".maps");

extern identity_t identities[IDENTITY_CACHE_SIZE];
/* The outermost cgroups with a quota that targets are in, by id. */
extern __u32 target_quota_groups[TARGET_QUOTA_SLOTS];
/* Set once a target has found no room in `watches`. */
extern __u32 watches_ran_out;

static __always_inline __u32 identity_id(identity_t identity)
{
    return identity >> 32;
}

/* Fills in all but the stamp, `other_tid` and the state. */
SUBPROGRAM identity_t describe_task(const struct task_struct *task, struct record_task *record)
{
    record->tid = visible_id(task);
    record->pid = visible_pid(task);
    const bool is_target = is_target_task(task, record->pid);
    record->flags |= is_target ? RECORD_TASK_TARGET : 0;
    record->flags |= !is_target && settings.scope == KERNEL_SCOPE_CGROUP ? RECORD_TASK_OUTSIDE : 0;
    record->flags |= settings.waits_only ? RECORD_TASK_WAITS_ONLY : 0;
    record->flags |= BPF_CORE_READ(task, flags) & PF_KTHREAD ? RECORD_TASK_KERNEL_THREAD : 0;
    record->flags |= record->pid == common_settings.tracer_pid ? RECORD_TASK_TRACER : 0;
    record->flags |= is_target && record->tid == settings.launched_pid ? RECORD_TASK_LAUNCHED : 0;
    BPF_CORE_READ_INTO(&record->comm, task, comm);
    find_quota_groups(task, record->quota_groups);
    record->cgroup = service_cgroup_of(address_of(task));

    identity_t identity = (__u64)record->tid << 32 | (__u64)recording << IDENTITY_EPOCH_SHIFT |
                          (__u32)BPF_CORE_READ(task, pid);
    const __u32 group = record->quota_groups[1];
    if (is_target) {
        identity |= IDENTITY_TARGET;
        follow_freezer(freezer_of(task));
        if (group)
            target_quota_groups[group % TARGET_QUOTA_SLOTS] = group;
    }
    if (!is_target && is_callee(task))
        identity |= IDENTITY_CALLEE | IDENTITY_WATCHED;
    else if (is_target || bpf_map_lookup_elem(&watches, &record->tid))
        identity |= IDENTITY_WATCHED;
    if (group && target_quota_groups[group % TARGET_QUOTA_SLOTS] == group)
        identity |= IDENTITY_SHARES_QUOTA;
    return identity;
}

static __always_inline void describe_state(const struct task_struct *task,
                                           struct record_task *record)
{
    const struct task_struct___old *old = (const void *)task;
    record->flags |= RECORD_TASK_HAS_STATE;
    const __u32 state = bpf_core_field_exists(task->__state) ? BPF_CORE_READ(task, __state)
                                                             : BPF_CORE_READ(old, state);
    record->state = state_with_freezing(state, BPF_CORE_READ(task, flags),
                                        bpf_core_field_exists(task->frozen) &&
                                            BPF_CORE_READ_BITFIELD_PROBED(task, frozen));
    record->cpu = bpf_core_field_exists(task->thread_info.cpu)
                      ? BPF_CORE_READ(task, thread_info.cpu)
                      : BPF_CORE_READ(old, cpu);
}

/* Sends a described task, and caches its identity only if the record fitted. */
SUBPROGRAM void announce_task(struct cpu_state *cpu, const struct record_task *described,
                              identity_t identity, enum record_kind kind, bool will_retry)
{
    struct ring_slot slot;
    struct record_task *record = record_reserve_counting(cpu, &slot, !will_retry, 0);
    identities[identity % IDENTITY_CACHE_SIZE] = record ? identity : 0;
    if (record) {
        *record = *described;
        record_submit(&slot, record, kind, RECORD_WORDS(*record));
    }
}

/* 0 if it is not cached. It may be of an earlier epoch. */
static __always_inline identity_t cached_identity(__u32 root_tid)
{
    const identity_t identity = *(volatile identity_t *)&identities[root_tid % IDENTITY_CACHE_SIZE];
    return identity % PID_LIMIT == root_tid ? identity : 0;
}

static __always_inline bool is_up_to_date(identity_t identity)
{
    return (__u32)identity >> IDENTITY_EPOCH_SHIFT == recording;
}

VERIFIED_ONCE identity_t learn_identity(__u64 task_address)
{
    const struct task_struct *task = (const struct task_struct *)task_address;
    struct cpu_state *cpu = own_cpu_state();
    /* A task that is exiting gives up its ids before its last switch. */
    const identity_t known = cached_identity(BPF_CORE_READ(task, pid));
    if (!cpu || (known && BPF_CORE_READ(task, flags) & PF_EXITING))
        return known;
    struct record_task record = {0};
    const identity_t identity = describe_task(task, &record);
    /* For a thread that has been waiting since before the oldest event that is kept. */
    if (!BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        describe_state(task, &record);
    announce_task(cpu, &record, identity, RECORD_TASK, true);
    return identity;
}

/* For a tracepoint's argument. May send a record, so call it before reserving one. */
static __always_inline identity_t identify(const struct task_struct *task)
{
    const __u32 root_tid = task->pid;
    const identity_t identity = cached_identity(root_tid);
    return is_up_to_date(identity) ? identity : root_tid ? learn_identity(address_of(task)) : 0;
}

static __always_inline identity_t identify_current(void)
{
    const __u32 root_tid = bpf_get_current_pid_tgid();
    const identity_t identity = cached_identity(root_tid);
    if (is_up_to_date(identity))
        return identity;
    return root_tid ? learn_identity(bpf_get_current_task()) : 0;
}

/* For the programs that every syscall runs: true spares them all else. */
static __always_inline bool is_known_bystander(void)
{
    /* Recent kernels compile the first to a load; the second is always a call. */
    const __u32 root_tid = has_task_pt_regs() ? (__u32)bpf_get_current_task_btf()->pid
                                              : (__u32)bpf_get_current_pid_tgid();
    const __u32 entry = *(volatile identity_t *)&identities[root_tid % IDENTITY_CACHE_SIZE];
    const __u32 ignored = IDENTITY_WATCHED | IDENTITY_SHARES_QUOTA | IDENTITY_CALLEE;
    return (entry & ~ignored) == (recording << IDENTITY_EPOCH_SHIFT | root_tid);
}

/*
 * Only looks in the cache, since a program that can learn an identity is slow to load. A watched
 * thread's was cached when it was switched in.
 */
static __always_inline identity_t recall_current(void)
{
    return cached_identity(bpf_get_current_pid_tgid());
}

/*
 * For an event that follows others of the same task, which have announced it. If the cache has
 * dropped it since, the result has IDENTITY_WATCHED, so that `watches` is asked.
 */
static __always_inline identity_t recall(const struct task_struct *task)
{
    const identity_t identity = cached_identity(task->pid);
    return identity ? identity : (__u64)visible_id(task) << 32 | IDENTITY_WATCHED;
}

/*
 * For a task iterator: the cache may have dropped a thread that has slept for minutes. The result
 * always has IDENTITY_WATCHED, so that `watches` is asked.
 */
static __always_inline identity_t identity_for_iterator(const struct task_struct *task)
{
    return (__u64)visible_id(task) << 32 | (__u32)task->pid | IDENTITY_WATCHED |
           (is_target_task(task, visible_pid(task)) ? IDENTITY_TARGET : 0);
}

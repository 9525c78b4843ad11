/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Recognises frozen tasks, and follows the cgroup v1 freezers that targets are in.
 *
 * Under cgroup v2 every task is woken to freeze itself, which shows as a switch. The v1 freezer has
 * no tracepoint, and freezes most sleepers where they lie. So its state is polled, after each write
 * as long as a state's name and at each timer interrupt, and stops.h applies the result to the
 * sleeping threads.
 */
#pragma once

#include "bpf/kernel/cpu_state.h"

#define FREEZER_SLOTS 8
/* In struct freezer's state: by its own setting, or by an ancestor's. */
#define CGROUP_FREEZING 0x6

extern struct followed_freezer freezers[FREEZER_SLOTS];
/* How many were ever added. Beyond FREEZER_SLOTS, each replaces the oldest. */
extern __u32 freezer_count;
/* When any of them last froze or thawed. The recorder watches this. */
extern __u64 freezer_changed_ns;

/*
 * Gives TASK_FROZEN for every kind of frozen task. Cgroup v2 leaves it in an ordinary sleep with
 * its `frozen` bit set, which is also set in a stop or a vfork. Before Linux 6.1, v1 leaves it
 * uninterruptible with PF_FROZEN, a bit that later kernels reuse.
 */
static __always_inline __u32 state_with_freezing(__u32 state, __u32 task_flags, bool has_frozen_bit)
{
    if (state & TASK_INTERRUPTIBLE && has_frozen_bit)
        return TASK_FROZEN;
    if (!bpf_core_field_exists(((struct task_struct *)0)->saved_state) &&
        state == TASK_UNINTERRUPTIBLE && (task_flags & (PF_FROZEN | PF_KTHREAD)) == PF_FROZEN)
        return TASK_FROZEN;
    return state;
}

static __always_inline bool kernel_has_v1_freezer(void)
{
    return bpf_core_enum_value_exists(enum cgroup_subsys_id, freezer_cgrp_id);
}

/* The address of the task's v1 freezer; 0 for the root's, which cannot be frozen. */
SUBPROGRAM __u64 freezer_of(const struct task_struct *task)
{
    if (!kernel_has_v1_freezer())
        return 0;
    const struct cgroup_subsys_state *freezer = NULL;
    bpf_probe_read_kernel(
        &freezer, sizeof(__u64),
        (const char *)BPF_CORE_READ(task, cgroups) + bpf_core_field_offset(struct css_set, subsys) +
            bpf_core_enum_value(enum cgroup_subsys_id, freezer_cgrp_id) * sizeof(__u64));
    return BPF_CORE_READ(freezer, parent) ? (__u64)freezer : 0;
}

/* Without the barrier clang drops the mask, and older verifiers lose the caller's bound. */
static __always_inline struct followed_freezer *freezer_in_slot(__u64 slot)
{
    barrier_var(slot);
    return &freezers[slot % FREEZER_SLOTS];
}

/* Negative if that freezer is not followed. */
VERIFIED_ONCE int freezer_slot(__u64 address)
{
#pragma unroll
    for (int slot = 0; slot < FREEZER_SLOTS; slot++)
        if (freezers[slot].address == address)
            return address ? slot : -1;
    return -1;
}

static __always_inline void follow_freezer(__u64 address)
{
    if (address && freezer_slot(address) < 0)
        *freezer_in_slot(freezer_count++) = (struct followed_freezer){.address = address};
}

/* Notes a change of state. True if the freezer is frozen, and it is not known by whom. */
VERIFIED_ONCE int poll_freezer(__u32 slot)
{
    struct followed_freezer *freezer = freezer_in_slot(slot);
    if (!kernel_has_v1_freezer())
        return false;
    const struct freezer *kernel_freezer = (const struct freezer *)freezer->address;
    const bool is_frozen = BPF_CORE_READ(kernel_freezer, state) & CGROUP_FREEZING;
    const bool was_frozen = freezer->frozen_ns && !freezer->thawed_ns;
    if (is_frozen != was_frozen) {
        const __u64 now_ns = bpf_ktime_get_ns();
        if (is_frozen)
            *freezer = (struct followed_freezer){.address = freezer->address, .frozen_ns = now_ns};
        else
            freezer->thawed_ns = now_ns;
        freezer_changed_ns = now_ns;
    }
    return is_frozen && !freezer->by_tid;
}

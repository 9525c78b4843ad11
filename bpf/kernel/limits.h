/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Says which limit, other than a CPU quota, has held a thread. */
#pragma once

#include "bpf/abi/limits.h"
#include "bpf/kernel/evidence.h"

#define NAMED_GROUP_SLOTS 64
/* A cgroup's path is sent again after 2^24 ns, so that a flight recorder's window has it. */
#define NAMING_PERIOD_SHIFT 24

/* The groups whose paths were sent last, each with the period of that in its high half. */
__u64 named_groups[NAMED_GROUP_SLOTS] __weak;

/* For send_limit. `device` is the kernel's dev_t, or 0. */
static __always_inline __u64 limit_of(enum limit_setting setting, enum limit_effect effect,
                                      __u32 device)
{
    return (__u64)device << 32 | effect << 16 | setting;
}

/* Like send_limit, for a hold that ended at `until_ns`; 0 is now. */
static __always_inline int send_past_limit(identity_t identity, __u64 css_address, __u64 limit,
                                           __u64 value, __u64 since_ns, __u64 until_ns)
{
    const struct cgroup *cgroup =
        BPF_CORE_READ((const struct cgroup_subsys_state *)css_address, cgroup);
    /* Reads through a null pointer give 0. */
    const __u32 group = BPF_CORE_READ(cgroup, kn, id) +
                        (BPF_CORE_READ(cgroup, root, hierarchy_id) << CGROUP_ID_BITS);
    struct cpu_state *cpu = own_cpu_state();
    struct ring_slot slot;
    struct record_limit *record = cpu ? record_reserve_evidence(cpu, &slot, since_ns) : NULL;
    if (!record)
        return 0;
    record->tid = identity_id(identity);
    record->group = group;
    record->since_ns = since_ns;
    record->until_ns = until_ns ? until_ns : slot.time_ns;
    record->value = value;
    record->setting = limit;
    record->effect = limit >> 16;
    record->device = limit >> 32;
    record_submit(&slot, record, RECORD_LIMIT, RECORD_WORDS(*record));

    const __u64 naming = slot.time_ns >> NAMING_PERIOD_SHIFT << 32 | group;
    __u64 *named = &named_groups[group % NAMED_GROUP_SLOTS];
    if (!group || *named == naming)
        return 0;
    *named = naming;
    return send_cgroup_path(identity, css_address, group, slot.time_ns);
}

/*
 * The limit held the thread from `since_ns` until now. `css_address` is that of the cgroup's state
 * in any controller, or 0 for a limit of the whole machine.
 */
VERIFIED_ONCE int send_limit(identity_t identity, __u64 css_address, __u64 limit, __u64 value,
                             __u64 since_ns)
{
    return send_past_limit(identity, css_address, limit, value, since_ns, 0);
}

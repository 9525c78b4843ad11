/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Finds the memory limit that the running task is up against. The reclaim tracepoints do not name
 * it, so it is taken to be the one, of the task's cgroup and those above, with the least room left.
 */
#pragma once

#include "bpf/kernel/limits.h"

#define PAGE_SHIFT 12
/* The kernel charges this many pages at a time, so a cgroup is full before it reaches its limit. */
#define CHARGE_BATCH_PAGES 64
/* Others free memory too. A cgroup that lacks only this part of its limit still counts as full. */
#define FULL_DIVISOR 16

/* A limit's room in pages, above its enum limit_setting: the lower of two is the tighter. */
typedef __u64 tightness_t;
#define SETTING_BITS 8
#define NOT_FULL (~0ULL)

static __always_inline bool kernel_has_memory_limits(void)
{
    return bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id);
}

/* Each of these is a function of its own, as their branches would multiply in the caller's loop. */
VERIFIED_ONCE tightness_t tighter_limit(tightness_t other, __u32 setting, __u64 limit_pages,
                                        __u64 used_pages)
{
    const __u64 room_pages = limit_pages > used_pages ? limit_pages - used_pages : 0;
    if (room_pages > limit_pages / FULL_DIVISOR || room_pages >= other >> SETTING_BITS)
        return other;
    return room_pages << SETTING_BITS | setting;
}

/* Of one cgroup's limits, the tightest, as they were before `freed_pages` were reclaimed. */
VERIFIED_ONCE tightness_t tightest_limit_of(__u64 css_address, __u64 freed_pages)
{
    if (!kernel_has_memory_limits())
        return NOT_FULL;
    const struct mem_cgroup *group = (const struct mem_cgroup *)css_address;
    const __u64 extra_pages = freed_pages + CHARGE_BATCH_PAGES;
    const __u64 used_pages = BPF_CORE_READ(group, memory.usage.counter) + extra_pages;
    const __u64 max_pages = BPF_CORE_READ(group, memory.max);
    if (BPF_CORE_READ(group, css.cgroup, root, hierarchy_id))
        return tighter_limit(tighter_limit(NOT_FULL, SETTING_MEMORY_V1, max_pages, used_pages),
                             SETTING_MEMORY_V1_WITH_SWAP, BPF_CORE_READ(group, memsw.max),
                             BPF_CORE_READ(group, memsw.usage.counter) + extra_pages);
    return tighter_limit(tighter_limit(NOT_FULL, SETTING_MEMORY_MAX, max_pages, used_pages),
                         SETTING_MEMORY_HIGH, BPF_CORE_READ(group, memory.high), used_pages);
}

/* Of two cgroups, the one with less room, or 0 if neither is full. `fullest` is full, or 0. */
VERIFIED_ONCE __u64 fuller_group(__u64 fullest, __u64 css_address, __u64 freed_pages)
{
    const tightness_t known = fullest ? tightest_limit_of(fullest, freed_pages) : NOT_FULL;
    return tightest_limit_of(css_address, freed_pages) >> SETTING_BITS < known >> SETTING_BITS
               ? css_address
               : fullest;
}

/* The address of the running task's cgroup that is fullest, or 0 if none is full. */
VERIFIED_ONCE __u64 fullest_memory_group(__u64 freed_pages)
{
    if (!kernel_has_memory_limits())
        return 0;
    const struct css_set *groups =
        BPF_CORE_READ((const struct task_struct *)bpf_get_current_task(), cgroups);
    const struct cgroup_subsys_state *css = NULL;
    bpf_probe_read_kernel(&css, sizeof(__u64),
                          &groups->subsys[0] +
                              bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
    __u64 fullest = 0;
#pragma clang loop unroll(disable)
    for (__u32 depth = 0; depth < MAX_CGROUP_DEPTH && css; depth++) {
        fullest = fuller_group(fullest, (__u64)css, freed_pages);
        css = BPF_CORE_READ(css, parent);
    }
    return fullest;
}

/* Sends the limit, if there is one, that has had this effect on the running task since then. */
static __always_inline void send_memory_limit(enum limit_effect effect, __u64 freed_pages,
                                              __u64 since_ns)
{
    const identity_t identity = recall_current();
    const __u64 css_address = identity ? fullest_memory_group(freed_pages) : 0;
    if (!kernel_has_memory_limits() || !css_address)
        return;
    const tightness_t tightest = tightest_limit_of(css_address, freed_pages);
    if (tightest == NOT_FULL)
        return;
    const struct mem_cgroup *group = (const struct mem_cgroup *)css_address;
    const enum limit_setting setting = (__u8)tightest;
    const __u64 limit_pages = setting == SETTING_MEMORY_HIGH ? BPF_CORE_READ(group, memory.high)
                              : setting == SETTING_MEMORY_V1_WITH_SWAP
                                  ? BPF_CORE_READ(group, memsw.max)
                                  : BPF_CORE_READ(group, memory.max);
    send_limit(identity, css_address, limit_of(setting, effect, 0), limit_pages << PAGE_SHIFT,
               since_ns);
}

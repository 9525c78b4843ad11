/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The cgroup that tells which service a task belongs to. bpf/abi/cgroup_keys.h has the rule. */
#pragma once

#include "bpf/abi/cgroup_keys.h"
#include "bpf/lib/common.h"

static __always_inline __u32 key_of_cgroup(const struct cgroup *cgroup, __u32 source)
{
    return CGROUP_KEY(source, (__u32)BPF_CORE_READ(cgroup, kn, id));
}

/* Its depth, and in the low half its key; 0 for the root, and for a controller under v2. */
VERIFIED_ONCE __u64 v1_service_cgroup(__u64 set_address, __u64 controller, __u32 source)
{
    const struct cgroup_subsys_state *css = NULL;
    bpf_probe_read_kernel(&css, sizeof(__u64),
                          (const char *)set_address +
                              bpf_core_field_offset(struct css_set, subsys) +
                              controller * sizeof(__u64));
    const struct cgroup *cgroup = BPF_CORE_READ(css, cgroup);
    const __u64 depth = (__u32)BPF_CORE_READ(cgroup, level);
    if (!depth || !BPF_CORE_READ(cgroup, root, hierarchy_id))
        return 0;
    return depth << 32 | key_of_cgroup(cgroup, source);
}

/* The key, or 0 for a task that is in the root of each hierarchy. */
VERIFIED_ONCE __u32 service_cgroup_of(__u64 task_address)
{
    const struct css_set *set = BPF_CORE_READ((const struct task_struct *)task_address, cgroups);
    __u64 v1 = 0;
#define TRY(source, name, controller)                                                              \
    if (!v1 && bpf_core_enum_value_exists(enum cgroup_subsys_id, controller))                      \
        v1 = v1_service_cgroup((__u64)set, bpf_core_enum_value(enum cgroup_subsys_id, controller), \
                               source);
    FOR_EACH_V1_SERVICE_SOURCE(TRY)
#undef TRY
    const struct cgroup *v2 = BPF_CORE_READ(set, dfl_cgrp);
    return (__u32)BPF_CORE_READ(v2, level) > v1 >> 32 ? key_of_cgroup(v2, 0) : (__u32)v1;
}

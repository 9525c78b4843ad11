/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Whether a task is in a cgroup or below it, under v1 and v2. */
#pragma once

#include "bpf/lib/common.h"

/* One for each controller, and a few that have only a name. */
#define MAX_CGROUP_HIERARCHIES 20
#define MAX_TARGET_CGROUP_DEPTH 32

/* The address of the task's cgroup in a hierarchy, which is 0 for v2 and may have no controller. */
static __always_inline __u64 cgroup_in_hierarchy(__u64 task_address, __u32 hierarchy)
{
    const struct css_set *set = BPF_CORE_READ((const struct task_struct *)task_address, cgroups);
    if (!hierarchy)
        return (__u64)BPF_CORE_READ(set, dfl_cgrp);
    const struct list_head *node = BPF_CORE_READ(set, cgrp_links.next);
    const __u64 head = (__u64)set + bpf_core_field_offset(struct css_set, cgrp_links);
#pragma clang loop unroll(disable)
    for (__u32 i = 0; i < MAX_CGROUP_HIERARCHIES && (__u64)node != head; i++) {
        const struct cgrp_cset_link *link =
            (const void *)((__u64)node - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link));
        const struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);
        if (BPF_CORE_READ(cgroup, root, hierarchy_id) == hierarchy)
            return (__u64)cgroup;
        node = BPF_CORE_READ(node, next);
    }
    return 0;
}

static __always_inline bool is_within_cgroup(__u64 cgroup_address, __u64 outer_id)
{
    const struct cgroup *cgroup = (const struct cgroup *)cgroup_address;
#pragma clang loop unroll(disable)
    for (__u32 depth = 0; depth < MAX_TARGET_CGROUP_DEPTH && cgroup; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == outer_id)
            return true;
        const struct cgroup_subsys_state *parent = BPF_CORE_READ(cgroup, self.parent);
        cgroup = parent ? BPF_CORE_READ(parent, cgroup) : NULL;
    }
    return false;
}

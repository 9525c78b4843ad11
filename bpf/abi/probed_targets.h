/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What probed_targets.bpf.c and user/record/probes/ share. */
#pragma once

#include "bpf/abi/records.h"

/*
 * What is known of a pid: one byte, so that BPF and the recorder can both write it. It decides who
 * is a target only where those are named processes and their descendants.
 */
enum probed_mark {
    MARK_BYSTANDER,
    MARK_TARGET,
    MARK_TRAPPED_TARGET, /* it has hit a breakpoint */
};

struct probed_scope {
    __u32 kind;             /* enum kernel_scope */
    __u32 cgroup_hierarchy; /* 0 for v2 */
};

enum probed_change {
    PROBED_BEGAN,       /* it was forked, or has become a target */
    PROBED_LOST_THREAD, /* `tid` has exited, and is the main thread or has outlived that */
    PROBED_ENDED,
    PROBED_LEFT,  /* it lives on, and is no longer a target */
    PROBED_STRAY, /* it is no target, and has inherited a target's breakpoints */
};

struct probed_news {
    __u64 time_ns; /* 0 for a process that was a target from the start */
    __u32 pid;
    __u32 tid;
    __u64 change; /* enum probed_change */
};

/* One step through the kernel's tree of all mappings of a file. */
struct mapping_step {
    /* Given. Without a node, the step finds `tree` and gives its root as `left`. */
    __u64 node;
    __u64 tree;
    __u32 fd;
    __u32 indirections; /* from the file to the one beneath it, on overlayfs: 1 or 2 */
    /* Found. */
    __u64 left;
    __u64 right;
    __u32 is_own;       /* the tracer's, and shared, so that it takes no breakpoints */
    __u32 is_bystander; /* it would take them, and is not a target's */
};

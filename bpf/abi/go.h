/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What BPF and the recorder know of Go's runtime, from 1.18 on, for x86-64. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

/* The start of a runtime.g, which stands for a goroutine or for a thread's own stack. */
struct go_g {
    __u64 stack_start;
    __u64 stack_end;
    __u64 unused[4];
    __u64 m;        /* the runtime.m of its thread; 0 while it is parked */
    __u64 saved_sp; /* as it last left its stack */
};

/*
 * A goroutine's stack moves as it grows. Its calls keep their distance from the stack's end, so
 * they are paired as if every such stack ended here.
 */
#define GOROUTINE_STACK_END (1ULL << 62)

#define GO_STACK_MAX_BYTES (16 * 1024)

struct go_process {
    __s64 g_in_tls; /* where a thread keeps the g that it runs, from its TLS base */
};

/*
 * Sent with the stack of a thread that has left its goroutine's for its own, as it does to run the
 * runtime's inner parts and C. The goroutine's stack follows.
 */
struct go_stack {
    __u64 address; /* of those bytes */
    __u64 saved_sp;
};

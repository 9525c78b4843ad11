/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Finds the stacks of a thread of Go: the one that it is on, and its goroutine's. */
#pragma once

#include "bpf/abi/go.h"
#include "bpf/lib/common.h"

/* Where a runtime.m has its goroutine. Whichever leads back to the m is the right one. */
#define GO_CURRENT_FROM_1_25 184
#define GO_CURRENT_UP_TO_1_24 192
#define GO_PAGE_BYTES 4096

/* Reads the g that the pointer there leads to, and gives its address; or 0. */
static __always_inline __u64 go_read_g(__u64 pointer_address, struct go_g *g)
{
    __u64 address = 0;
    bpf_probe_read_user(&address, sizeof(address), (const void *)pointer_address);
    return address && !bpf_probe_read_user(g, sizeof(*g), (const void *)address) ? address : 0;
}

static __always_inline bool go_is_on_stack(const struct go_g *g, __u64 sp)
{
    return sp >= g->stack_start && sp < g->stack_end;
}

/* From sp to the end of its stack; 0 if Go does not know that stack. */
static __always_inline __u64 go_stack_bytes(const struct go_process *process, __u64 tls_base,
                                            __u64 sp)
{
    struct go_g g;
    return go_read_g(tls_base + process->g_in_tls, &g) && go_is_on_stack(&g, sp) ? g.stack_end - sp
                                                                                 : 0;
}

/* If the thread has left its goroutine's stack, writes a struct go_stack and gives its size. */
static __always_inline __u64 go_take_stack(const struct go_process *process, __u64 tls_base,
                                           __u64 sp, __u8 *out)
{
    struct go_g g;
    const __u64 running = go_read_g(tls_base + process->g_in_tls, &g);
    if (!running)
        return 0;
    const __u64 m = g.m;
    __u64 current = go_read_g(m + GO_CURRENT_FROM_1_25, &g);
    if (!current || g.m != m)
        current = go_read_g(m + GO_CURRENT_UP_TO_1_24, &g);
    if (!current || g.m != m || go_is_on_stack(&g, sp))
        return 0;
    /* To read the clock a goroutine borrows the thread's stack, and saves nothing. */
    __u64 start = g.saved_sp - sizeof(sp);
    if (current == running || !go_is_on_stack(&g, start))
        start = g.stack_end - g.stack_start > GO_STACK_MAX_BYTES ? g.stack_end - GO_STACK_MAX_BYTES
                                                                 : g.stack_start;
    struct go_stack *stack = (struct go_stack *)out;
#pragma unroll
    for (int tries = 0; tries < 2; tries++) {
        __u64 size_bytes = g.stack_end - start;
        barrier_var(size_bytes);
        if (size_bytes > GO_STACK_MAX_BYTES)
            size_bytes = GO_STACK_MAX_BYTES;
        if (!bpf_probe_read_user(stack + 1, size_bytes, (const void *)start)) {
            *stack = (struct go_stack){start, g.saved_sp};
            return sizeof(*stack) + size_bytes;
        }
        start = (g.stack_end - 1) & -GO_PAGE_BYTES; /* the pages below were never touched */
    }
    return 0;
}

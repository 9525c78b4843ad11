/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Takes the running thread's Python frames. */
#pragma once

#include "bpf/abi/python_walk.h"
#include "bpf/lib/common.h"

/* The verifier goes through every round of a loop, but through two nested ones only once each. */
#define PYTHON_STEPS_PER_ROUND 16
#define PYTHON_ROUNDS 24

struct python_walk {
    __u64 busy;
    struct python_process process;
    union python_object object;
    struct python_stack stack;
};

/* A tick may interrupt a walk, and then has the second. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 2);
    __type(key, __u32);
    __type(value, struct python_walk);
} python_walks __weak SEC(".maps");

PYTHON_WALK _Bool python_read(const void *memory UNUSED, __u64 address, void *out, __u32 size_bytes)
{
    return !bpf_probe_read_user(out, size_bytes, (const void *)address);
}

VERIFIED_ONCE int python_begin(__u32 index, __u64 tls_base)
{
    struct python_walk *walk = bpf_map_lookup_elem(&python_walks, &index);
    return walk && python_walk_begin(NULL, &walk->process, tls_base, &walk->stack);
}

VERIFIED_ONCE int python_step(__u32 index)
{
    struct python_walk *walk = bpf_map_lookup_elem(&python_walks, &index);
    return walk && python_walk_step(NULL, &walk->process.layout, &walk->stack, &walk->object);
}

VERIFIED_ONCE int python_round(__u32 index)
{
#pragma unroll
    for (__u32 step = 0; step < PYTHON_STEPS_PER_ROUND; step++)
        if (!python_step(index))
            return false;
    return true;
}

/* Writes a struct python_stack, and returns its size; or 0. */
static __always_inline __u64 python_take_stack(const struct python_process *process, __u64 tls_base,
                                               __u8 *out)
{
    __u32 index = 0;
    struct python_walk *walk = bpf_map_lookup_elem(&python_walks, &index);
    if (!walk)
        return 0;
    index = walk->busy;
    walk = bpf_map_lookup_elem(&python_walks, &index);
    if (!walk || walk->busy)
        return 0;
    walk->busy = 1;
    barrier();
    walk->process = *process;
    __u64 size_bytes = 0;
    if (python_begin(index, tls_base)) {
#pragma unroll
        for (__u32 round = 0; round < PYTHON_ROUNDS; round++)
            if (!python_round(index))
                break;
        size_bytes = PYTHON_STACK_HEAD_BYTES + walk->stack.count * sizeof(struct python_frame);
        barrier_var(size_bytes);
        if (size_bytes <= sizeof(walk->stack))
            bpf_probe_read_kernel(out, size_bytes, &walk->stack);
    }
    barrier();
    walk->busy = 0;
    return size_bytes;
}

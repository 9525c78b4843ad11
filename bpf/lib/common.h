/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What every BPF file starts from. Weak definitions become one when the files are linked. */
#pragma once

#include "vmlinux/vmlinux.h"

#include "bpf/abi/messages.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* A function that is called, not inlined, and that not every file uses. */
#define SUBPROGRAM static __noinline __attribute__((unused))

/* For the context of a program that may not read it. */
#define UNUSED __attribute__((unused))

/*
 * A function that the verifier checks once, and not on every path to it: for those with loops.
 * Linux 5.10 allows it only numbers, so kernel addresses are passed as such, and it must return
 * one.
 */
#define VERIFIED_ONCE __weak __noinline

char LICENSE[] SEC("license") __weak = "Dual MIT/GPL";

const volatile struct settings settings __weak = {0};
/* 0 stops all programs at one instant. Else the epoch, up to LAST_EPOCH: see identity.h. */
volatile __u32 recording __weak = 0;

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpu_states __weak SEC(".maps");

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} messages __weak SEC(".maps");

static __always_inline struct cpu_state *cpu_state_of(__u32 cpu)
{
    return bpf_map_lookup_elem(&cpu_states, &cpu);
}

static __always_inline struct cpu_state *own_cpu_state(void)
{
    return cpu_state_of(bpf_get_smp_processor_id());
}

/* NULL unless we are recording. */
static __always_inline struct cpu_state *this_cpu(void)
{
    return recording ? own_cpu_state() : NULL;
}

/* A number, also to the verifier, which a cast of a tracepoint's pointer is not. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

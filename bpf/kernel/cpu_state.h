/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The settings, and the state that the programs keep for each CPU. */
#pragma once

#include "bpf/lib/common.h"

const volatile struct kernel_settings settings __weak = {0};

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpu_states __weak SEC(".maps");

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

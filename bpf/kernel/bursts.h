/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Faults and interrupts are too many to send one by one, so close ones are summed into bursts. */
#pragma once

#include "bpf/kernel/cpu_rings.h"

/* A few minor faults explain no stall. */
#define MIN_FAULT_BURST_NS 10000

static __always_inline void burst_add(struct burst_sum *burst, __u64 start_ns, __u64 end_ns)
{
    if (!burst->start_ns)
        burst->start_ns = start_ns;
    burst->end_ns = end_ns;
    burst->busy_ns += end_ns - start_ns;
}

/* Sends and empties the burst. `name` is a kernel string, or NULL. */
SUBPROGRAM void burst_send(struct cpu_state *cpu, struct burst_sum *burst, enum record_kind kind,
                           const char *name)
{
    struct ring_slot slot;
    struct record_burst *record = record_reserve_evidence(cpu, &slot, burst->start_ns);
    if (record) {
        record->sum = *burst;
        record->name[0] = '\0';
        if (name)
            bpf_probe_read_kernel_str(record->name, sizeof(record->name), name);
        record_submit(&slot, record, kind, RECORD_WORDS(*record));
    }
    *burst = (struct burst_sum){0};
}

VERIFIED_ONCE int send_faults(void)
{
    struct cpu_state *cpu = own_cpu_state();
    if (cpu)
        burst_send(cpu, &cpu->faults, RECORD_FAULTS, NULL);
    return 0;
}

static __always_inline void flush_faults(struct cpu_state *cpu)
{
    if (!cpu->faults.start_ns)
        return;
    if (cpu->faults.busy_ns >= MIN_FAULT_BURST_NS)
        send_faults();
    else
        cpu->faults = (struct burst_sum){0};
}

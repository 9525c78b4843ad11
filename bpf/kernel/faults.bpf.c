// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Times the page faults and direct reclaim of watched threads. A fault's end has no tracepoint,
 * but it is where the kernel counts the fault as minor or major, with a perf event.
 */
#include "bpf/kernel/bursts.h"
#include "bpf/kernel/identity.h"

#define MAX_GAP_NS 50000
#define MAX_BURST_NS 2000000

static __always_inline void begin(struct cpu_state *cpu)
{
    const __u64 now_ns = bpf_ktime_get_ns();
    if (now_ns - cpu->faults.end_ns > MAX_GAP_NS || now_ns - cpu->faults.start_ns > MAX_BURST_NS)
        flush_faults(cpu);
    cpu->call.fault_since_ns = now_ns;
}

static __always_inline void end(struct cpu_state *cpu)
{
    const identity_t task = recall_current();
    if (task) {
        burst_add(&cpu->faults, cpu->call.fault_since_ns, bpf_ktime_get_ns());
        cpu->faults.tid = identity_id(task);
    }
    cpu->call.fault_since_ns = 0;
}

SEC("tp_btf/page_fault_user")
int on_fault(UNUSED const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu && recall_current() & IDENTITY_WATCHED) {
        begin(cpu);
        cpu->call.is_reclaiming = false;
    }
    return 0;
}

/* These also come for the faults that a syscall takes, whose start we do not see. */
static __always_inline int end_fault(bool is_major)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu && cpu->call.fault_since_ns && !cpu->call.is_reclaiming) {
        end(cpu);
        cpu->faults.count++;
        cpu->faults.major_count += is_major;
    }
    return 0;
}

SEC("perf_event")
int on_minor_fault_end(UNUSED void *context)
{
    return end_fault(false);
}

SEC("perf_event")
int on_major_fault_end(UNUSED void *context)
{
    return end_fault(true);
}

/* Reclaim within a fault is already being timed. */
static __always_inline int begin_reclaim(void)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu && !cpu->call.fault_since_ns && recall_current() & IDENTITY_WATCHED) {
        begin(cpu);
        cpu->call.is_reclaiming = true;
    }
    return 0;
}

static __always_inline int end_reclaim(void)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu || !cpu->call.fault_since_ns)
        return 0;
    cpu->faults.reclaim_count++;
    if (cpu->call.is_reclaiming)
        end(cpu);
    return 0;
}

#define TRACK_RECLAIM(tracepoint)                         \
    SEC("tp_btf/" #tracepoint "_begin")                   \
    int on_##tracepoint##_begin(UNUSED const __u64 *args) \
    {                                                     \
        return begin_reclaim();                           \
    }                                                     \
    SEC("tp_btf/" #tracepoint "_end")                     \
    int on_##tracepoint##_end(UNUSED const __u64 *args)   \
    {                                                     \
        return end_reclaim();                             \
    }

TRACK_RECLAIM(mm_vmscan_direct_reclaim)
TRACK_RECLAIM(mm_vmscan_memcg_reclaim)

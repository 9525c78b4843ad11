// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Times the page faults, direct reclaim and direct compaction of watched threads. A fault's end has
 * no tracepoint, but it is where the kernel counts the fault as minor or major, with a perf event.
 */
#include "bpf/kernel/bursts.h"
#include "bpf/kernel/memory_limits.h"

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
        const __u64 since_ns = cpu->call.fault_since_ns;
        end(cpu);
        cpu->faults.count++;
        cpu->faults.major_count += is_major;
        if (is_major)
            send_memory_limit(EFFECT_MAJOR_FAULTS, 0, since_ns);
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

/* A fault that ends in a signal is never counted, and so still seems open in a later syscall. */
static __always_inline bool is_in_fault(const struct cpu_state *cpu)
{
    __s64 syscall_number = 0;
    bpf_probe_read_kernel(&syscall_number, sizeof(syscall_number),
                          &user_registers_of(current_task())->orig_ax);
    return cpu->call.fault_since_ns && !cpu->call.is_reclaiming && syscall_number < 0;
}

/* Reclaim and compaction are timed by themselves, and cut a fault around them into pieces. */
static __always_inline int begin_reclaim(void)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu || !(recall_current() & IDENTITY_WATCHED) ||
        TASK_READ(current_task(), flags) & PF_KTHREAD)
        return 0;
    cpu->call.is_reclaiming = !is_in_fault(cpu);
    if (!cpu->call.is_reclaiming)
        end(cpu);
    begin(cpu);
    return 0;
}

/* NULL unless the running task's reclaim or compaction is being timed. */
static __always_inline struct cpu_state *reclaiming_cpu(void)
{
    struct cpu_state *cpu = this_cpu();
    return cpu && cpu->call.fault_since_ns ? cpu : NULL;
}

/* Returns when it began. */
static __always_inline __u64 end_reclaim(struct cpu_state *cpu)
{
    const __u64 since_ns = cpu->call.fault_since_ns;
    end(cpu);
    if (!cpu->call.is_reclaiming)
        cpu->call.fault_since_ns = cpu->faults.end_ns;
    return since_ns;
}

SEC("tp_btf/mm_vmscan_direct_reclaim_begin")
int on_reclaim(UNUSED const __u64 *args)
{
    return begin_reclaim();
}

SEC("tp_btf/mm_vmscan_direct_reclaim_end")
int on_reclaim_end(UNUSED const __u64 *args)
{
    struct cpu_state *cpu = reclaiming_cpu();
    if (cpu) {
        end_reclaim(cpu);
        cpu->faults.reclaim_count++;
    }
    return 0;
}

SEC("tp_btf/mm_vmscan_memcg_reclaim_begin")
int on_cgroup_reclaim(UNUSED const __u64 *args)
{
    return begin_reclaim();
}

SEC("tp_btf/mm_vmscan_memcg_reclaim_end")
int on_cgroup_reclaim_end(const __u64 *args)
{
    struct cpu_state *cpu = reclaiming_cpu();
    if (cpu) {
        const __u64 since_ns = end_reclaim(cpu);
        cpu->faults.reclaim_count++;
        send_memory_limit(EFFECT_RECLAIMED, args[0], since_ns);
    }
    return 0;
}

SEC("tp_btf/mm_compaction_begin")
int on_compaction(UNUSED const __u64 *args)
{
    return begin_reclaim();
}

SEC("tp_btf/mm_compaction_end")
int on_compaction_end(UNUSED const __u64 *args)
{
    struct cpu_state *cpu = reclaiming_cpu();
    if (cpu) {
        const __u64 since_ns = end_reclaim(cpu);
        cpu->faults.compaction_us += (bpf_ktime_get_ns() - since_ns) / 1000;
    }
    return 0;
}

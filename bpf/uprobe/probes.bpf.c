// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Reports each hit of a uprobe. It is loaded on its own, with maps of its own, as probes do not
 * need --kernel. A ring buffer's lock is nothing beside the trap that brought us here.
 */
#include "bpf/lib/message_ring.h"

#include "bpf/uprobe/probe_values.h"
#include "bpf/uprobe/probed_targets.h"

__u64 lost_probe_hits = 0;

SEC("?uprobe")
int on_probe(struct user_registers *registers)
{
    const __u32 pid = trapped_target();
    if (!pid || !recording)
        return 0;
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const union probe_cookie cookie = {.word = bpf_get_attach_cookie(registers)};
    struct probe_hit hit = {
        .ip = registers->ip,
        .sp = registers->sp,
        .value = value_of(registers, task, cookie),
        .step_page = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr),
        .lost_count = lost_probe_hits,
        .pid = pid,
        .tid = visible_id(task),
        .site = cookie.site,
        .cpu = bpf_get_smp_processor_id(),
        .is_file_wide = cookie.is_file_wide,
    };
    hit.time_ns = bpf_ktime_get_ns();
    if (bpf_ringbuf_output(&messages, &hit, sizeof(hit), message_flags()))
        __sync_fetch_and_add(&lost_probe_hits, 1);
    return 0;
}

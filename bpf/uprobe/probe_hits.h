/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reports the hits of uprobes. A ring buffer's lock is nothing beside the trap. */
#pragma once

#include "bpf/lib/message_ring.h"

#include "bpf/uprobe/probe_values.h"
#include "bpf/uprobe/probed_targets.h"

__u64 lost_probe_hits __weak = 0;

/* Fills in who has trapped, and when. False if that is not to be recorded. */
static __always_inline bool identify_probe_hit(struct probe_hit *hit)
{
    hit->pid = trapped_target();
    if (!hit->pid || !recording)
        return false;
    hit->tid = visible_id((const struct task_struct *)bpf_get_current_task());
    hit->cpu = bpf_get_smp_processor_id();
    hit->time_ns = bpf_ktime_get_ns();
    return true;
}

static __always_inline void send_probe_hit(struct probe_hit *hit)
{
    hit->lost_count = lost_probe_hits;
    if (bpf_ringbuf_output(&messages, hit, sizeof(*hit), message_flags()))
        __sync_fetch_and_add(&lost_probe_hits, 1);
}

/* Fills in a zeroed hit and sends it. False if it is not to be recorded. */
static __always_inline bool report_breakpoint(struct user_registers *registers,
                                              struct probe_hit *hit)
{
    if (!identify_probe_hit(hit))
        return false;
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const union probe_cookie cookie = {.word = bpf_get_attach_cookie(registers)};
    hit->ip = registers->ip;
    hit->sp = registers->sp;
    hit->value = value_of(registers, task, cookie);
    hit->goroutine = goroutine_of(registers, cookie, &hit->stack_shift);
    hit->step_page = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
    hit->site = cookie.site;
    hit->is_file_wide = cookie.is_file_wide;
    send_probe_hit(hit);
    return true;
}

/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reports who stopped, traced or froze a thread. */
#pragma once

#include "bpf/kernel/triggers.h"

#define TASK_ANY_STOP (TASK_STOPPED | TASK_TRACED | TASK_FROZEN)
#define MAX_STOP_REQUESTS 1024

/* Stop signals by root-namespace pid, and cgroup v2 freezes by the cgroup's address. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_STOP_REQUESTS);
    __type(key, __u64);
    __type(value, struct stop_origin);
} stop_requests __weak SEC(".maps");

/* stops.bpf.c: polls the v1 freezers. `fd` is the file that the running task has written, or -1. */
int poll_freezers(int fd);

static __always_inline int send_stop(__u32 tid, __u64 at_ns, __u32 kind, __u32 by_tid, __u32 signal)
{
    return SEND_EVIDENCE(RECORD_STOP, at_ns, struct record_stop, .tid = tid, .at_ns = at_ns,
                         .origin = {by_tid, kind, signal});
}

/* Sends the origin of a task's stop, if that is known. Not for a v1 freeze: see settle_freeze. */
VERIFIED_ONCE int explain_stop(__u64 task_address, identity_t identity, __u32 state, __u64 now_ns)
{
    const struct task_struct *task = (const struct task_struct *)task_address;
    if (state & TASK_TRACED) {
        const struct task_struct *debugger = BPF_CORE_READ(task, parent);
        identity_t by = cached_identity(BPF_CORE_READ(debugger, pid));
        if (!is_up_to_date(by))
            by = learn_identity((__u64)debugger);
        return send_stop(identity_id(identity), now_ns, RECORD_STOP_PTRACE, identity_id(by), 0);
    }
    const __u64 key = state & TASK_STOPPED ? (__u64)BPF_CORE_READ(task, tgid)
                                           : (__u64)BPF_CORE_READ(task, cgroups, dfl_cgrp);
    const struct stop_origin *origin = bpf_map_lookup_elem(&stop_requests, &key);
    if (origin)
        send_stop(identity_id(identity), now_ns, origin->kind, origin->by_tid, origin->signal);
    return 0;
}

/* The tracer holds a launched command with ptrace while it sets breakpoints. */
VERIFIED_ONCE int is_traced_by_us(__u64 task_address)
{
    const struct task_struct *task = (const struct task_struct *)task_address;
    return visible_pid(BPF_CORE_READ(task, parent)) == common_settings.tracer_pid;
}

static __always_inline enum freeze_phase freeze_phase_of(__u32 state)
{
    if (state & TASK_FROZEN)
        return FREEZE_ENTERED;
    return state & TASK_INTERRUPTIBLE ? FREEZE_POSSIBLE : FREEZE_NOT_APPLICABLE;
}

/* Reports what the latest freeze of its v1 freezer has done to a watched thread that is waiting. */
VERIFIED_ONCE int settle_freeze(__u64 task_address, identity_t identity)
{
    const __u32 id = identity_id(identity);
    const int slot = freezer_slot(freezer_of((const struct task_struct *)task_address));
    struct watch *watch = bpf_map_lookup_elem(&watches, &id);
    if (slot < 0 || !watch || !watch->off_since_ns || !watch->freeze_phase)
        return 0;
    const struct followed_freezer freezer = *freezer_in_slot(slot);
    if (!freezer.frozen_ns || (freezer.thawed_ns && (freezer.thawed_ns <= watch->off_since_ns ||
                                                     freezer.thawed_ns == watch->thawed_ns)))
        return 0;
    if (watch->freeze_phase != FREEZE_REPORTED) {
        const __u64 since_ns =
            freezer.frozen_ns > watch->off_since_ns ? freezer.frozen_ns : watch->off_since_ns + 1;
        send_stop(id, since_ns, RECORD_STOP_FREEZER, freezer.by_tid, 0);
        watch->freeze_phase = FREEZE_REPORTED;
        if (!watch->stalled_since_ns)
            watch->stalled_since_ns = since_ns;
    }
    if (!freezer.thawed_ns)
        return 0;
    /* The thaw has not woken it, so its sleep goes on. */
    send_moment(RECORD_THAW, id, freezer.thawed_ns);
    if (identity & IDENTITY_TARGET)
        fire_if_long(&settings.stall_trigger, id, watch->stalled_since_ns, freezer.thawed_ns);
    watch->stalled_since_ns = 0;
    watch->freeze_phase = FREEZE_POSSIBLE;
    watch->thawed_ns = freezer.thawed_ns;
    return 0;
}

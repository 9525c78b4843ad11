/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Ties the limits on I/O to the waits that they cause.
 *
 * `io.max` and blkio hold a bio back before any tracepoint sees it, and a kworker submits it later.
 * A cgroup's bios leave in order, so a thread that sleeps while those of its cgroup are released is
 * taken to be held until the last release. Dirty throttling announces each pause just before it.
 * disks.bpf.c notes both kinds of moment here, and the end of a wait looks them up.
 */
#pragma once

#include "bpf/kernel/limits.h"

#define IO_HOLD_BITS 8
/* From the announcement of a pause to its start. */
#define PAUSE_DELAY_NS 1000000

/* Direct-mapped by key. */
extern struct io_hold io_holds[1 << IO_HOLD_BITS];
/* The latest of their times, which spares all waits the look-up while nothing is held. */
extern __u64 io_held_ns;

static __always_inline __u64 release_key(__u64 css_address, __u32 is_write)
{
    return css_address | is_write;
}

static __always_inline __u64 pause_key(identity_t identity)
{
    return (__u64)identity_id(identity) << 2 | 2;
}

/* Under cgroup v2, writeback counts against the file's cgroup, which need not be the writer's. */
static __always_inline __u64 writeback_key(__u32 dirtier_tid)
{
    return (__u64)dirtier_tid << 2 | 3;
}

static __always_inline __u32 hash_to_bits(__u64 key, __u32 bits)
{
    return key * 0x9e3779b97f4a7c15ULL >> (64 - bits);
}

static __always_inline struct io_hold *io_hold_for(__u64 key)
{
    return &io_holds[hash_to_bits(key, IO_HOLD_BITS)];
}

/* Sends what the key's entry says of an uninterruptible sleep, if anything. */
VERIFIED_ONCE int send_io_hold(identity_t identity, __u64 key, __u64 since_ns, __u64 woken_ns)
{
    const struct io_hold *hold = io_hold_for(key);
    const bool is_pause = key == pause_key(identity);
    const __u64 at_ns = hold->at_ns;
    if (hold->key != key || (is_pause ? since_ns - at_ns > PAUSE_DELAY_NS : at_ns <= since_ns))
        return 0;
    return send_past_limit(identity, hold->css, hold->limit, hold->value, since_ns,
                           is_pause || at_ns > woken_ns ? woken_ns : at_ns);
}

VERIFIED_ONCE int send_io_holds(__u64 task_address, identity_t identity, __u64 end_ns)
{
    const __u32 id = identity_id(identity);
    const struct watch *watch = bpf_map_lookup_elem(&watches, &id);
    if (!watch || !watch->off_since_ns || watch->stalled_since_ns != watch->off_since_ns)
        return 0;
    const __u64 since_ns = watch->off_since_ns;
    const __u64 woken_ns = watch->is_queued ? watch->queued_since_ns : end_ns;
    if (woken_ns <= since_ns) /* it was preempted */
        return 0;
    send_io_hold(identity, pause_key(identity), since_ns, woken_ns);
    send_io_hold(identity, writeback_key(id), since_ns, woken_ns);
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, io_cgrp_id))
        return 0;
    const char *set =
        (const char *)BPF_CORE_READ((const struct task_struct *)task_address, cgroups);
    __u64 css = 0;
    bpf_probe_read_kernel(&css, sizeof(css),
                          set + bpf_core_field_offset(struct css_set, subsys) +
                              bpf_core_enum_value(enum cgroup_subsys_id, io_cgrp_id) * sizeof(css));
    send_io_hold(identity, release_key(css, false), since_ns, woken_ns);
    return send_io_hold(identity, release_key(css, true), since_ns, woken_ns);
}

/* At the end of a wait, or of the recording. */
static __always_inline void explain_io_wait(const struct task_struct *task, identity_t identity,
                                            const struct watch *watch, __u64 end_ns)
{
    if (io_held_ns + PAUSE_DELAY_NS > watch->off_since_ns)
        send_io_holds(address_of(task), identity, end_ns);
}

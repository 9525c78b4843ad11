/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The BPF ring buffer that all CPUs share. Each skeleton has its own. */
#pragma once

#include "bpf/lib/common.h"

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} messages __weak SEC(".maps");

/* Wake the reader only when it is falling behind. */
static __always_inline __u64 message_flags(void)
{
    return bpf_ringbuf_query(&messages, BPF_RB_AVAIL_DATA) > common_settings.message_ring_bytes / 4
               ? BPF_RB_FORCE_WAKEUP
               : BPF_RB_NO_WAKEUP;
}

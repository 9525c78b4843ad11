/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What code_triggers.bpf.c and user/record/ share. */
#pragma once

#include "bpf/abi/messages.h"
#include "bpf/abi/probes.h"

#define TIMED_THREADS 2048
#define TIMED_DEPTH 64
#define TIMED_PARTS 4
#define HIT_PAGE_BYTES 4096
#define HIT_STACK_PAGES 16

/* A breakpoint of a slow trigger, by its cookie's `site`. */
struct timed_site {
    __u64 threshold_ns;
    __u32 function;
    __u32 exits_if; /* a bit for each flags_index; not for SITE_COMPUTED */
    __u8 role;      /* enum probe_role */
    __u8 is_entry;
    __u8 exit; /* enum site_exit */
    struct {
        __u64 start; /* counted from the site, and wrapping */
        __u64 size_bytes;
    } body[TIMED_PARTS]; /* a computed jump to these stays in the call */
};

/* Packs the carry, parity, zero, sign and overflow flags. */
static inline __u32 flags_index(__u64 flags)
{
    return (flags & 1) | (flags >> 1 & 2) | (flags >> 4 & 12) | (flags >> 7 & 16);
}

struct timed_call {
    __u64 sp;
    __u64 ip; /* of its entry's breakpoint */
    __u64 start_ns;
    __u64 due_ns; /* from then on it is slow */
    __u32 function;
    __u32 return_address; /* the low half, which lies at `sp` while the call lasts */
};

/* Of a thread that is in some. */
struct timed_calls {
    __u32 depth;
    __u32 is_restarting; /* the next entry is no new call */
    __u32 pid;
    struct timed_call calls[TIMED_DEPTH]; /* outermost first */
};

struct code_hit_head {
    __u64 time_ns;
    __u32 pid;
    __u32 tid;
    __u32 cpu;
    __u32 place; /* the cookie, if there is no call */
    __u64 was_unwound;
    struct timed_call call; /* or zero */
    struct user_registers registers;
};

struct code_hit {
    struct code_hit_head head;
    __u64 stack_bytes;
    __u8 stack[HIT_STACK_PAGES * HIT_PAGE_BYTES]; /* from the start of sp's page */
};

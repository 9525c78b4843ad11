/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What code_triggers.bpf.c and user/record/ share. */
#pragma once

#include "bpf/abi/messages.h"
#include "bpf/abi/probe_rules.h"

#define TIMED_THREADS 2048
#define TIMED_DEPTH 64
#define HIT_PAGE_BYTES 4096
#define HIT_STACK_PAGES 16

/* A breakpoint of a slow trigger, by its cookie's `site`. */
struct timed_site {
    __u64 threshold_ns;
    __u32 function;
    __u32 was_hit;
    struct site_rules rules;
};

struct timed_call {
    __u64 sp; /* as the rules take it */
    __u64 ip; /* of its entry's breakpoint */
    __u64 start_ns;
    __u64 due_ns; /* the call is slow if it lasts until then */
    __u32 function;
    __u32 return_address; /* its low half; the call is over if `sp` no longer holds it */
    __u64 first_tid;
};

/* The timed calls that one thread or goroutine is in. */
struct timed_calls {
    __u32 depth;
    __u32 pid;
    __u64 restarting;                     /* see call_step_counts */
    struct timed_call calls[TIMED_DEPTH]; /* outermost first */
};

struct code_hit_head {
    __u64 time_ns;
    __u32 pid;
    __u32 tid;
    __u32 cpu;
    __u32 site; /* the cookie's, if there is no call */
    __u64 was_unwound;
    __u64 goroutine;
    struct timed_call call; /* or zero */
    struct user_registers registers;
};

struct code_hit {
    struct code_hit_head head;
    __u64 stack_bytes;
    __u8 stack[HIT_STACK_PAGES * HIT_PAGE_BYTES]; /* from the start of sp's page */
};

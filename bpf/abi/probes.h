/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the programs on uprobes and user/record/ share. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#define PROBE_SITE_BITS 17
#define PROBE_NO_REGISTER 15 /* that of orig_ax, which no operand names */

enum site_exit {
    SITE_STAYS,
    SITE_LEAVES,   /* a return, or a jump to another function */
    SITE_RESTARTS, /* a jump to its own entry, which is no new call */
    SITE_COMPUTED, /* an indirect jump, which stays or leaves */
};

/* Frames that a throw or longjmp has left pass no exit, so the runtime's functions are probed. */
enum probe_role {
    ROLE_SPAN,
    ROLE_CATCH,   /* is called by the frame that has caught an exception */
    ROLE_LONGJMP, /* a hit's value is the sp that it goes to */
};

/* What a hit reports as its value. */
enum probe_value {
    PROBE_VALUE_FLAGS,
    PROBE_VALUE_OPERAND,    /* base + (index << shift) + displacement */
    PROBE_VALUE_AT_OPERAND, /* the word there; 0 if it cannot be read */
    PROBE_VALUE_LONGJMP_SP, /* that in the glibc jmp_buf which is the first argument */
};

/* Given with each breakpoint. Registers are counted in words into the kernel's pt_regs. */
union probe_cookie {
    __u64 word;
    struct {
        __u32 site : PROBE_SITE_BITS;
        __u32 is_file_wide : 1; /* see user/record/probes/uprobes.h */
        __u32 value : 2;        /* enum probe_value */
        __u32 base : 5;
        __u32 index : 4;
        __u32 is_go : 1; /* its calls belong to goroutines */
        __u32 shift : 2;
        __s32 displacement;
    };
};

/* Whose calls a hit belongs to: a goroutine's with its pid, or else a thread's with its tid. */
struct call_owner {
    __u64 goroutine; /* the address of its g, or 0 */
    __u32 id;
    __u32 spec; /* of a request; else 0 */
};

/* The end of a request has no ip or sp, and its `value` is how long it took. */
enum probe_hit_kind {
    HIT_BREAKPOINT,
    HIT_FUNCTION_REQUEST, /* `site` is the function's entry */
    HIT_USDT_REQUEST,     /* `site` is the number of the spec */
};

struct probe_hit {
    __u64 time_ns;
    __u64 ip;
    union {
        __u64 sp;
        __u64 first_tid; /* in which a request began */
    };
    __u64 value;
    __u64 goroutine;
    __u64 stack_shift; /* sp less this is what the rules take; see GOROUTINE_STACK_END */
    __u64 step_page;   /* where the kernel steps through displaced instructions; or 0 */
    __u64 lost_count;  /* of all hits before this one */
    __u32 pid;
    __u32 tid;
    __u32 site;
    __u16 cpu;
    __u8 is_file_wide;
    __u8 kind; /* enum probe_hit_kind */
};

_Static_assert(sizeof(union probe_cookie) == 8, "layout");
_Static_assert(sizeof(struct probe_hit) == 80, "layout");

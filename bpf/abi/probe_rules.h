/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * How breakpoint hits become calls. --probe applies these rules in user space, and slow triggers
 * apply them in BPF. A hit gives up to two steps: an entry, and then an exit of some kind. At both,
 * sp points to the return address, so it tells a call from those around it; and once sp has been
 * above a call, that call is over. In Go, what is said of a thread here holds for a goroutine.
 */
#pragma once

#include "bpf/abi/probes.h"

#define SITE_BODY_PARTS 8
/* A jmp_buf that is not glibc's gives a random sp. */
#define LONGEST_JUMP_BYTES (1U << 30)

/* All that it takes to interpret a hit of one breakpoint. */
struct site_rules {
    __u32 exits_if; /* a bit for each flags_index; not for SITE_COMPUTED */
    __u8 role;      /* enum probe_role */
    __u8 is_entry;
    __u8 exit;           /* enum site_exit */
    __u8 jumps_by_index; /* SITE_COMPUTED: its operand has an index register */
    struct {
        __u64 start; /* counted from the site, and wrapping */
        __u64 size_bytes;
    } body[SITE_BODY_PARTS]; /* a computed jump to these stays in the call */
};

/* All but STEP_NONE are stored in captures, as enum probe_step. */
enum call_step_kind {
    STEP_ENTER,
    STEP_LEAVE,
    STEP_RESTART,
    STEP_UNWOUND,
    STEP_NONE,
};

struct call_step {
    __u64 sp;
    __u64 function; /* any id but 0 */
    __u32 kind;     /* enum call_step_kind */
};

enum call_fate {
    CALL_GOES_ON,
    CALL_RETURNED,
    CALL_UNWOUND,  /* a throw or longjmp has just left it */
    CALL_VANISHED, /* it ended unseen, at some earlier time */
};

/* The flags that a conditional jump can test: carry, parity, zero, sign and overflow. */
#define TESTED_FLAGS 0x8c5

static inline __u32 flags_index(__u64 flags)
{
    return (__u32)((flags & 1) | (flags >> 1 & 2) | (flags >> 4 & 12) | (flags >> 7 & 16));
}

static inline _Bool site_enters(const struct site_rules *site)
{
    return site->is_entry && site->role == ROLE_SPAN;
}

/* `value` is the hit's, here and below. */
static inline _Bool computed_jump_leaves(const struct site_rules *site, __u64 ip, __u64 value)
{
    /* The table is not paged in yet. A switch has an index, and a virtual call has none. */
    if (!value)
        return !site->jumps_by_index;
    for (__u32 i = 0; i < SITE_BODY_PARTS; i++)
        if (value - ip - site->body[i].start < site->body[i].size_bytes)
            return 0;
    return 1;
}

/* The step that follows a hit's entry, if it has one. The caller fills in the function. */
static inline struct call_step site_exit_step(const struct site_rules *site, __u64 ip, __u64 sp,
                                              __u64 value)
{
    struct call_step step = {.sp = sp, .kind = STEP_NONE};
    if (site->role == ROLE_CATCH) {
        step.kind = STEP_UNWOUND;
    } else if (site->role == ROLE_LONGJMP) {
        step.kind = value - sp < LONGEST_JUMP_BYTES ? STEP_UNWOUND : STEP_NONE;
        step.sp = value - sizeof(sp);
    } else if (site->exit == SITE_COMPUTED) {
        step.kind = computed_jump_leaves(site, ip, value) ? STEP_LEAVE : STEP_NONE;
    } else if (site->exit != SITE_STAYS && site->exits_if >> flags_index(value) & 1) {
        step.kind = site->exit == SITE_LEAVES ? STEP_LEAVE : STEP_RESTART;
    }
    return step;
}

/*
 * Whether the step counts. The entry that follows a restart does not: it is the same call.
 * `restarting` is a thread's state, and begins as 0.
 */
static inline _Bool call_step_counts(__u64 *restarting, const struct call_step *step)
{
    if (step->kind == STEP_RESTART)
        *restarting = step->function;
    if (step->kind != STEP_ENTER || *restarting != step->function)
        return step->kind != STEP_NONE;
    *restarting = 0;
    return 0;
}

/* What the step does to a thread's innermost open call. Ask again until one goes on. */
static inline enum call_fate call_fate_at(const struct call_step *step, __u64 call_sp,
                                          __u64 call_function)
{
    if (step->kind == STEP_RESTART || call_sp > step->sp)
        return CALL_GOES_ON;
    if (step->kind == STEP_UNWOUND)
        return CALL_UNWOUND;
    return step->kind == STEP_LEAVE && call_sp == step->sp && call_function == step->function
               ? CALL_RETURNED
               : CALL_VANISHED;
}

/*
 * What to add to the sp of every open call: Go restarts the innermost after moving its stack. Only
 * hits that name no goroutine need this, as those in captures of format 1.
 */
static inline __u64 call_stack_shift(const struct call_step *step, __u64 call_sp,
                                     __u64 call_function)
{
    return step->kind == STEP_RESTART && call_function == step->function ? step->sp - call_sp : 0;
}

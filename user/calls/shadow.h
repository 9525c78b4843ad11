/*
 * A shadow of one thread's stack, whose every change becomes a step. Each frame remembers the
 * instruction that made it, and returns are matched against those. The kernel's frames lie on top
 * of the user's, and nothing that looks for a kernel frame goes below its syscall or interrupt.
 */
#pragma once

#include "calls/pacer.h"
#include "trace/branch.h"

#define INSTRUCTION_MAX_BYTES 15
/* Deeper than a default stack can go: the shadow has drifted, and starts afresh. */
#define FRAME_LIMIT (1 << 20)

enum frame_kind {
    FRAME_CALL,
    FRAME_INFERRED, /* its call was not seen */
    FRAME_UNDRAWN,  /* a call of a thunk, or within a function, as retpolines make them */
    FRAME_INTERRUPT,
    FRAME_SYSCALL,  /* the kernel's entry code */
    FRAME_HANDLER,  /* of a signal */
    FRAME_RESTORER, /* what a handler returns to, which calls rt_sigreturn */
    FRAME_DETOUR,   /* where the kernel resumed the thread, in no function's entry: rseq's abort */
};

struct frame {
    const struct function *function;
    const struct function *former; /* that jumped to `function`, or NULL */
    uint64_t origin_ip;            /* of the instruction that made the frame, or was interrupted */
    uint8_t kind;                  /* enum frame_kind */
    bool in_kernel;
    bool at_syscall;  /* origin_ip is a syscall instruction */
    bool has_landing; /* it has called setjmp */
};

struct shadow {
    VEC(struct frame) frames;
    bool joined; /* the current branch has made a step already */
    struct pacer pacer;
};

static inline bool goes_to_kernel(const struct branch *branch)
{
    return branch->to >> 63;
}

/* The length of a call is not known, so this allows any. */
static inline bool follows_call(uint64_t ip, uint64_t call_ip)
{
    return ip - call_ip - 1 < INSTRUCTION_MAX_BYTES;
}

/* NULL if there is none. */
static inline struct frame *shadow_top(const struct shadow *shadow)
{
    return shadow->frames.count ? vec_last(&shadow->frames) : NULL;
}

/* `subject` is the function or the reason that the kind of step has, if any. */
void shadow_step(struct shadow *shadow, enum step_kind kind, const void *subject);

/* The frame that the branch's target runs in. */
struct frame frame_of(const struct branch *branch, enum frame_kind kind, uint64_t origin_ip);
void shadow_push(struct shadow *shadow, struct frame frame);
/* Pushes frames that were open before, outermost first, as inferred. */
void shadow_restore(struct shadow *shadow, const struct frame *frames, size_t count);
void shadow_pop_to(struct shadow *shadow, size_t depth);
/* Pops all frames, and ends the call sequence. */
void shadow_close(struct shadow *shadow);

/* The depth without the undrawn frames at the top. */
size_t shadow_drawn_depth(const struct shadow *shadow);
/* The depth without the kernel's frames. */
size_t shadow_user_depth(const struct shadow *shadow);
/* The index of the innermost syscall, interrupt or inferred frame if in the kernel; else 0. */
size_t shadow_floor(const struct shadow *shadow);
/* Whether a return to the branch's target would end the frame at `index`. */
bool shadow_returns_from(const struct shadow *shadow, size_t index, const struct branch *branch);

/* Each of the following puts the branch's function at the top of the stack. */

/* Replaces the top frame's function, as a tail call does. The return address stays. */
void shadow_be_in(struct shadow *shadow, const struct branch *branch);
/* Pops to the function's innermost frame below the top. False, with nothing done, if none. */
bool shadow_unwind_to(struct shadow *shadow, const struct branch *branch);
/* Makes it the caller of the frame at `index`, which is the outermost user or kernel frame. */
void shadow_find_caller(struct shadow *shadow, size_t index, const struct branch *branch);
/* Forgets all other frames. In the kernel, the user's frames stay. */
void shadow_start_afresh(struct shadow *shadow, const struct branch *branch);

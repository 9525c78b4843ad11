/* What the stages of the call builder pass on: call_builder -> pacer -> call_buffer. */
#pragma once

#include "trace/function.h"

enum step_kind {
    STEP_BEGIN, /* .function is called */
    STEP_END,
    STEP_INFERRED,      /* .function is found to be running */
    STEP_CALLER,        /* .function is found to have called the whole call sequence so far */
    STEP_KERNEL_BASE,   /* kernel code is found to be running on top of the open calls */
    STEP_KERNEL_CALLER, /* .function is found to have called all since then */
    STEP_PTWRITE,       /* .value */
    STEP_FREQUENCY,     /* .value MHz; in no order with the rest */
    STEP_RELEASE,       /* no more callers are expected */
    STEP_CLOSE,         /* the call sequence is over, and no call is open */
    STEP_BACK,          /* ends STEP_LOST or STEP_AWAY */
    /* The kinds from here on take the pacer's slow path. */
    STEP_GAP,  /* .reason; lasts until the next call sequence */
    STEP_LOST, /* .reason: a gap within the open calls, unless STEP_CLOSE comes first */
    STEP_AWAY, /* the thread leaves user mode for .reason; if that is NULL, the model may know */
    /* The rest only guide the pacer. */
    STEP_SYNC,        /* branches begin, or go on after a gap */
    STEP_SYNC_KERNEL, /* the same, in kernel code */
    STEP_SYSCALL,     /* the thread makes a syscall */
    STEP_RESUME,      /* it is back from the kernel */
    STEP_SWITCH_IN,   /* it is back on a CPU, and still in the kernel */
};

struct step {
    uint64_t time_ns;
    union {
        const struct function *function;
        const char *reason;
        uint64_t value;
    };
    uint8_t kind; /* enum step_kind */
    bool joined;  /* happens at the same instant as the step before */
};

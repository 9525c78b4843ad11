/* How to get from a frame to its caller's, at one address. */
#pragma once

#include "base/util.h"

/* DWARF's numbers for x86-64, which are neither perf's nor the processor's. */
enum unwind_register {
    UNWIND_AX,
    UNWIND_DX,
    UNWIND_CX,
    UNWIND_BX,
    UNWIND_SI,
    UNWIND_DI,
    UNWIND_BP,
    UNWIND_SP,
    UNWIND_R8,
    UNWIND_R9,
    UNWIND_R10,
    UNWIND_R11,
    UNWIND_R12,
    UNWIND_R13,
    UNWIND_R14,
    UNWIND_R15,
    UNWIND_IP,
    UNWIND_REGISTERS
};

enum value_kind {
    VALUE_NONE,
    VALUE_CFA,              /* CFA + offset */
    VALUE_SAVED_AT_CFA,     /* in memory at CFA + offset */
    VALUE_REGISTER,         /* register `base` + offset */
    VALUE_EXPRESSION,       /* what `expression` yields */
    VALUE_SAVED_AT_ADDRESS, /* in memory where it points */
};

struct value_rule {
    uint8_t kind;   /* enum value_kind */
    uint8_t target; /* the caller's register that this gives */
    uint8_t base;
    uint8_t expression_bytes;
    int32_t offset;
    const uint8_t *expression;
};

struct frame_rule {
    bool is_outermost;     /* a thread's entry */
    bool is_signal_frame;  /* its "caller" was interrupted, and made no call */
    uint8_t count;         /* of `registers`; those left out keep their value, if they must */
    struct value_rule cfa; /* the canonical frame address: the caller's sp */
    struct value_rule registers[];
};

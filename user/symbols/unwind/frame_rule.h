/* How to get from a frame to its caller's, at one address. */
#pragma once

#include "arch/x86_64/registers.h"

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

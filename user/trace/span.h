/* What is drawn on a thread: one properly nested stack of spans, as a sequence of edges. */
#pragma once

#include "trace/function.h"

/* Perfetto misplaces slices that are more than 255 levels deep. */
#define SPAN_DEPTH_LIMIT 250

enum span_category {
    SPAN_CALL,    /* .function, from PT */
    SPAN_SAMPLE,  /* .function, inferred from stacks */
    SPAN_PROBE,   /* .function */
    SPAN_SYSCALL, /* .syscall */
    SPAN_GAP,     /* .text says what is missing */
    SPAN_KERNEL,  /* .text says why the thread was away from user mode, where PT did not follow */
};

enum edge_kind {
    EDGE_BEGIN,
    EDGE_END,  /* of the innermost open span; only time_ns counts */
    EDGE_MARK, /* an instant; .text names it */
};

enum edge_flags {
    EDGE_INFERRED = 1 << 0,       /* the span was already open when the data starts */
    EDGE_PTWRITE = 1 << 1,        /* a mark that has .value and no text */
    EDGE_STACK_INFERRED = 1 << 2, /* a sampled frame that is drawn for longer than it is known */
    EDGE_STACK_PARTIAL = 1 << 3,  /* a sampled frame of a stack that lacks its outermost frames */
};

struct span_edge {
    uint64_t time_ns; /* never decreases on a thread */
    union {           /* all outlive the writer */
        const struct function *function;
        const struct syscall *syscall; /* see model/model.h */
        const char *text;
        uint64_t value;
    };
    uint8_t kind;     /* enum edge_kind */
    uint8_t category; /* enum span_category */
    uint8_t flags;    /* enum edge_flags */
};

/* Finds the compiled code around an address, and the functions that were inlined into it. */
#pragma once

#include "base/vec.h"
#include "runtimes/v8/heap.h"

#define V8_NO_PROLOGUE UINT32_MAX

enum v8_code_kind {
    V8_CODE_OTHER,     /* a regular expression, a stub, or nothing that can be read */
    V8_CODE_BASELINE,  /* its frames are the interpreter's */
    V8_CODE_OPTIMIZED, /* by Maglev or TurboFan */
};

/* As it is now. The pointers are good only until the next collection. */
struct v8_code {
    uint64_t start;
    uint32_t size_bytes;
    uint8_t kind;      /* enum v8_code_kind */
    uint64_t bytecode; /* of baseline code; the rest is of optimised code */
    uint64_t optimization_id;
    uint64_t shared;
    uint64_t literals;
    uint64_t inlinings;
    uint64_t positions;
};

/* Inlinings count from 1, and 0 is the code's own function. */
struct v8_inlining {
    uint64_t shared;
    uint32_t caller; /* lower than its own number */
};

struct v8_inlined_range {
    uint64_t offset; /* it lasts until the next one's */
    uint32_t inlining;
};

struct v8_inlined_calls {
    VEC(struct v8_inlining) inlinings;
    VEC(struct v8_inlined_range) ranges;
};

/* The code whose instructions begin at `start`. */
bool v8_code_read(struct v8_heap *heap, uint64_t start, struct v8_code *code);
bool v8_code_find(struct v8_heap *heap, uint64_t address, struct v8_code *code);
/* The offset of the `push rbp` that begins its frame. */
uint32_t v8_code_prologue(struct v8_heap *heap, const struct v8_code *code);

/* Fills an empty `calls`, which needs v8_inlined_calls_fini even after a failure. */
bool v8_inlined_calls_read(struct v8_heap *heap, const struct v8_code *code,
                           struct v8_inlined_calls *calls);
/* The inlining that the instruction at that offset belongs to. */
uint32_t v8_inlining_at(const struct v8_inlined_calls *calls, uint64_t offset);
void v8_inlined_calls_fini(struct v8_inlined_calls *calls);

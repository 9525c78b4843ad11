/* Turns a copy of a 64-bit thread's registers and stack into the code that was active. */
#pragma once

#include "symbols/unwind/table.h"
#include "trace/location.h"

struct stack_copy {
    struct unwind_registers registers;
    const void *bytes; /* from sp up */
    size_t size_bytes;
    /* Under a handler on an alternate signal stack, the thread's own; else NULL. It has only sp. */
    const struct stack_copy *interrupted;
};

enum unwind_end {
    UNWIND_REACHED_ENTRY, /* the stack is whole */
    UNWIND_COPY_ENDED,    /* a longer copy would give more */
    UNWIND_TOO_DEEP,      /* more room for frames would give more */
    UNWIND_LOST,          /* unknown code, or neither rules nor a frame pointer */
};

struct unwind_result {
    size_t count;
    enum unwind_end end;
};

/* The code at an address. */
struct unwind_code {
    struct location location;
    struct unwind_table *table; /* NULL for code without a file */
};

struct code_finder {
    /* False if nothing is mapped there. `is_guess`: the address may be any number. */
    bool (*find)(void *context, uint64_t address, bool is_guess, struct unwind_code *code);
    void *context;
};

/*
 * Writes the frames innermost first. Each return address is lowered by 1, so that it lies within
 * its call. Only the first frame can be in no module.
 */
struct unwind_result unwind(const struct stack_copy *stack, const struct code_finder *finder,
                            struct location *frames, size_t capacity);

/* A function's body that the compiler copied into its caller. */
#pragma once

#include "trace/function.h"

/* Calls that lie deeper in one function count as the call at this depth. */
#define INLINED_DEPTH_LIMIT 64

struct inlined_call {
    struct inlined_call *caller; /* NULL if that is the function which has the symbol */
    const char *name;            /* as the linker would have it, or else as the source does */
    const char *file;            /* where it is defined; NULL if unknown */
    uint32_t line;
    uint32_t depth;                  /* 1 without a caller */
    const struct function *function; /* once it has been asked for */
};

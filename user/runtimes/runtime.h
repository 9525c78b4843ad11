/*
 * The one interface to a language's runtime. Each has a folder here and a row in table.inc, and
 * fills in two structs: a reader for the recorder (reader.h), and this one for the analysis.
 */
#pragma once

#include "trace/stack.h"

enum runtime_id {
#define RUNTIME(tag, folder) RUNTIME_##tag,
#include "runtimes/table.inc"
#undef RUNTIME
    RUNTIMES
};

/* Where work waits for its turn within a runtime. */
struct work_queue {
    const char *name;   /* "the event loop" */
    const char *remedy; /* follows "try" */
    bool is_pool;       /* its threads sleep between jobs, and wake an event loop after each */
};

/* What its frames mean. Any member but `module` may be NULL. Lists end with NULL. */
struct runtime_frames {
    /* Of the frames that its reader names, which have FUNCTION_MANAGED. Stored in captures. */
    const char *module;
    /* Whether such a frame is the runtime's or its standard library's, and not the user's. */
    bool (*is_library)(const struct function *function);
    /* The same for native frames, by the start of their module's name or of their own. */
    const char *const *native_modules;
    const char *const *native_names;
    bool (*is_native_library)(const struct function *function); /* where those cannot say it */

    /* Parts of names. These take a lock, unless one of the next is among their nearest callers. */
    const char *const *locks;
    const char *const *conditions;
    const char *const *entries;    /* a program or a thread begins in them */
    const char *const *background; /* the main loops of threads that never run the application */
    /* Each thread sleeps on a futex of its own, whose address therefore tells no lock from another.
     */
    bool parks_threads_apart;

    /* These are asked about the stacks of every program, and never about NULL. */
    bool (*blocks_loop)(const struct stack *stack);
    bool (*takes_lock)(const struct stack *stack); /* where `locks` cannot say it */
    bool (*is_housekeeping)(const struct stack *stack);
    /* The frame that best names a stack of native libraries alone; NULL if it is not the runtime's.
     */
    const struct stack *(*telling_frame)(const struct stack *stack);
    bool (*is_idle)(const struct stack *stack);
    bool (*runs_goroutines)(const struct stack *stack);
    const struct work_queue *(*queue_of)(const struct stack *stack); /* that its work holds up */
};

#define RUNTIME(tag, folder) extern const struct runtime_frames folder##_frames;
#include "runtimes/table.inc"
#undef RUNTIME

extern const struct runtime_frames *const runtime_frames_table[RUNTIMES];

/* The runtime whose reader named it; NULL for a native function. */
const struct runtime_frames *runtime_of_function(const struct function *function);
/* The queue that work with this stack holds up, if a runtime knows of one. Accepts NULL. */
const struct work_queue *runtime_queue_of(const struct stack *stack);
/* The list may be NULL. */
bool starts_with_any(const char *text, const char *const *prefixes);

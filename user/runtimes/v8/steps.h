/*
 * Puts JavaScript functions in the place of V8's frames. V8 always keeps frame pointers, which
 * lead to the callers, but for innermost code that has no frame of its own.
 */
#pragma once

#include "runtimes/v8/history.h"
#include "symbols/unwind/walk.h"

struct v8_stepper {
    struct v8_history history;
    uint32_t module;                /* that has the interpreter and the other builtins */
    struct map interpreter_returns; /* the addresses to which the interpreter's calls return */
};

void v8_stepper_fini(struct v8_stepper *stepper);
enum step_result v8_step(struct v8_stepper *stepper, uint64_t time_ns, struct unwind_walk *walk,
                         const struct unwind_code *code);

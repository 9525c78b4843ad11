/* An unwinding in progress, for a runtime that knows how to step over frames of its own code. */
#pragma once

#include "symbols/unwind/expression.h"

struct unwind_walk {
    struct unwind_state state; /* a stepper may point `stack` to another copy, which outlasts it */
    const struct code_finder *finder;
    bool was_interrupted; /* ip is the next instruction, not a return address */
    bool is_guess;        /* a mere frame pointer led to this frame */
    bool is_full;
    const struct unwind_table *callee_table; /* whose rule led to this frame; or NULL */
    struct location *frames;                 /* so far, innermost first */
    size_t count;
    size_t capacity;
};

enum step_result {
    STEP_DECLINED,  /* not its code: the frame is named and stepped over as usual */
    STEP_NAMED,     /* it added the frames, if any; the step is made as usual */
    STEP_DONE,      /* it added them, and moved to the caller with unwind_move_to */
    STEP_OUTERMOST, /* it added them, and the stack is whole */
    STEP_LOST,      /* it added them, and the caller cannot be found */
};

/* Is offered each frame before the unwinder's own rules. The registers are that frame's. */
struct frame_stepper {
    enum step_result (*step)(void *context, struct unwind_walk *walk,
                             const struct unwind_code *code);
    void *context;
};

static inline void unwind_add_frame(struct unwind_walk *walk, struct location location)
{
    walk->is_full |= walk->count == walk->capacity;
    if (!walk->is_full)
        walk->frames[walk->count++] = location;
}

/* The caller's registers, of which no others are then known. `ip` is a return address. */
static inline void unwind_move_to(struct unwind_walk *walk, uint64_t ip, uint64_t sp, uint64_t bp)
{
    struct unwind_registers *registers = &walk->state.registers;
    registers->values[UNWIND_IP] = ip;
    registers->values[UNWIND_SP] = sp;
    registers->values[UNWIND_BP] = bp;
    registers->valid = UNWIND_BIT(UNWIND_IP) | UNWIND_BIT(UNWIND_SP) | UNWIND_BIT(UNWIND_BP);
    walk->was_interrupted = walk->is_guess = false;
}

/* As unwind(). `stepper` may be NULL. */
struct unwind_result unwind_with(const struct stack_copy *stack, const struct code_finder *finder,
                                 const struct frame_stepper *stepper, struct location *frames,
                                 size_t capacity);

/* The DWARF expressions of unwind rules, as used for PLTs, signal frames and realigned stacks. */
#pragma once

#include "base/cursor.h"
#include "symbols/unwind/unwind.h"

/* What rules are evaluated against. */
struct unwind_state {
    const struct stack_copy *stack;
    struct unwind_registers registers; /* of the current frame */
    uint64_t cfa;
    bool read_past_copy;
};

static inline bool unwind_read_register(const struct unwind_state *state, uint64_t number,
                                        uint64_t *value)
{
    if (number >= UNWIND_REGISTERS || !(state->registers.valid & UNWIND_BIT(number)))
        return false;
    *value = state->registers.values[number];
    return true;
}

static inline bool unwind_read_stack(struct unwind_state *state, uint64_t address, uint64_t *value)
{
    const struct stack_copy *stack = state->stack;
    const uint64_t into = address - stack->registers.values[UNWIND_SP];
    if (UNLIKELY(into > stack->size_bytes || stack->size_bytes - into < sizeof(*value))) {
        state->read_past_copy |= into < 8 * MIB; /* further off is another stack, or rubbish */
        return false;
    }
    memcpy(value, (const uint8_t *)stack->bytes + into, sizeof(*value));
    return true;
}

/* False if it needs what is not known, or an operation that no compiler uses here. */
bool unwind_evaluate(struct unwind_state *state, struct cursor expression, uint64_t *value);

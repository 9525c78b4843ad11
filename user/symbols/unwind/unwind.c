#include "symbols/unwind/unwind.h"

#include "symbols/unwind/walk.h"

#define WORD_BYTES 8
/* A stepper may pass over stubs without adding a frame. */
#define STEPS_PER_FRAME 4
#define FRAME_REGISTERS (UNWIND_BIT(UNWIND_IP) | UNWIND_BIT(UNWIND_SP))
#define CALLEE_SAVED_REGISTERS                                                \
    (UNWIND_BIT(UNWIND_BX) | UNWIND_BIT(UNWIND_BP) | UNWIND_BIT(UNWIND_R12) | \
     UNWIND_BIT(UNWIND_R13) | UNWIND_BIT(UNWIND_R14) | UNWIND_BIT(UNWIND_R15))

static bool read_saved(struct unwind_state *state, uint8_t target, uint64_t address,
                       uint64_t *value)
{
    /* Compilers leave a rule in force after the epilogue has popped its register. */
    if (address < state->stack->registers.values[UNWIND_SP] && target != UNWIND_IP)
        return unwind_read_register(state, target, value);
    return unwind_read_stack(state, address, value);
}

static bool value_of(struct unwind_state *state, const struct value_rule *rule, uint64_t *value)
{
    if (LIKELY(rule->kind == VALUE_SAVED_AT_CFA))
        return read_saved(state, rule->target, state->cfa + (uint64_t)rule->offset, value);
    if (rule->kind == VALUE_REGISTER) {
        if (!unwind_read_register(state, rule->base, value))
            return false;
        *value += (uint64_t)rule->offset;
        return true;
    }
    if (rule->kind == VALUE_CFA) {
        *value = state->cfa + (uint64_t)rule->offset;
        return true;
    }
    return unwind_evaluate(state, cursor_over(rule->expression, rule->expression_bytes), value) &&
           (rule->kind == VALUE_EXPRESSION || read_saved(state, rule->target, *value, value));
}

static bool step_by_rule(struct unwind_state *state, const struct frame_rule *rule)
{
    struct unwind_registers *registers = &state->registers;
    const uint64_t sp = registers->values[UNWIND_SP];
    uint64_t cfa;
    if (!value_of(state, &rule->cfa, &cfa))
        return false;
    state->cfa = cfa;
    uint64_t values[UNWIND_REGISTERS] = {0};
    uint32_t valid = (registers->valid & CALLEE_SAVED_REGISTERS) | UNWIND_BIT(UNWIND_SP);
    for (size_t i = 0; i < rule->count; i++) {
        const uint32_t bit = UNWIND_BIT(rule->registers[i].target);
        valid = value_of(state, &rule->registers[i], &values[i]) ? valid | bit : valid & ~bit;
    }
    registers->values[UNWIND_SP] = cfa;
    for (size_t i = 0; i < rule->count; i++)
        registers->values[rule->registers[i].target] = values[i];
    registers->valid = valid;
    return (valid & FRAME_REGISTERS) == FRAME_REGISTERS &&
           (rule->is_signal_frame || registers->values[UNWIND_SP] >= sp);
}

static bool step_by_frame_pointer(struct unwind_state *state)
{
    uint64_t *values = state->registers.values;
    uint64_t frame;
    if (!unwind_read_register(state, UNWIND_BP, &frame) || frame < values[UNWIND_SP] ||
        frame % WORD_BYTES || !unwind_read_stack(state, frame, &values[UNWIND_BP]) ||
        !unwind_read_stack(state, frame + WORD_BYTES, &values[UNWIND_IP]))
        return false;
    values[UNWIND_SP] = frame + 2 * WORD_BYTES;
    state->registers.valid = FRAME_REGISTERS | UNWIND_BIT(UNWIND_BP);
    return true;
}

/* Stubs without rules, such as lld's PLT, make no frame: the return address is on top. */
static bool step_out_of_stub(struct unwind_state *state, const struct code_finder *finder)
{
    uint64_t *values = state->registers.values;
    uint64_t top;
    struct unwind_code caller;
    if (!unwind_read_stack(state, values[UNWIND_SP], &top) ||
        !finder->find(finder->context, top - 1, true, &caller) || !caller.table ||
        !unwind_table_rule(caller.table, caller.location.offset))
        return false;
    values[UNWIND_IP] = top;
    values[UNWIND_SP] += WORD_BYTES;
    return true;
}

/* The code that the current ip returns to. False if none is mapped there. */
static bool find_caller(const struct unwind_walk *walk, struct unwind_code *caller)
{
    return walk->finder->find(walk->finder->context, walk->state.registers.values[UNWIND_IP] - 1,
                              true, caller);
}

/* Whether the current ip can be a return address. Code without a file cannot be looked at. */
static bool has_arrived(const struct unwind_walk *walk)
{
    struct unwind_code caller;
    if (!find_caller(walk, &caller))
        return false;
    if (!caller.table ||
        unwind_table_call_before(caller.table, caller.location.offset + 1) != CALL_KIND_NONE)
        return true;
    const struct frame_rule *rule = unwind_table_rule(caller.table, caller.location.offset);
    return rule && rule->is_signal_frame;
}

/*
 * Python's perf trampolines have 16 bytes of frame and no frame pointer. The interpreter calls one
 * through a pointer, and it calls the interpreter.
 */
static bool step_out_of_trampoline(struct unwind_walk *walk)
{
    struct unwind_state *state = &walk->state;
    uint64_t *values = state->registers.values;
    struct unwind_code caller;
    if (!unwind_read_stack(state, values[UNWIND_SP] + WORD_BYTES, &values[UNWIND_IP]))
        return false;
    values[UNWIND_SP] += 2 * WORD_BYTES;
    return find_caller(walk, &caller) && caller.table && caller.table == walk->callee_table &&
           unwind_table_call_before(caller.table, caller.location.offset + 1) == CALL_KIND_INDIRECT;
}

enum guess {
    GUESS_EPILOGUE,
    GUESS_STUB,
    GUESS_CHECKED_FRAME_POINTER,
    GUESS_PROLOGUE,
    GUESS_TRAMPOLINE,
    GUESS_FRAME_POINTER,
    GUESSES
};

/* It may leave the registers changed even if it fails. */
static bool step_by_guess(struct unwind_walk *walk, const struct unwind_code *code,
                          enum guess guess, bool *is_outermost)
{
    struct unwind_state *state = &walk->state;
    const bool may_be_trampoline = !code->table && walk->callee_table && !walk->was_interrupted;
    if (guess == GUESS_STUB)
        return walk->was_interrupted && code->table && step_out_of_stub(state, walk->finder);
    if (guess == GUESS_CHECKED_FRAME_POINTER)
        return (code->table || may_be_trampoline) && step_by_frame_pointer(state) &&
               has_arrived(walk);
    if (guess == GUESS_TRAMPOLINE)
        return may_be_trampoline && step_out_of_trampoline(walk);
    if (guess == GUESS_FRAME_POINTER)
        return step_by_frame_pointer(state);
    const enum inference how = guess == GUESS_PROLOGUE ? INFER_FROM_PROLOGUE
                               : walk->was_interrupted ? INFER_AT_INSTRUCTION
                                                       : INFER_AFTER_CALL;
    const struct frame_rule *rule =
        code->table
            ? unwind_table_infer(code->table, how, code->location.offset + !walk->was_interrupted)
            : NULL;
    *is_outermost = rule && rule->is_outermost;
    return rule && !*is_outermost && step_by_rule(state, rule) && has_arrived(walk);
}

/* For code without a rule: tries each way in turn, the surest first. */
static bool guess_step(struct unwind_walk *walk, const struct unwind_code *code,
                       enum unwind_end *end)
{
    struct unwind_state *state = &walk->state;
    const struct unwind_registers before = state->registers;
    /* A chain of frame pointers ends with 0. */
    bool is_outermost = walk->is_guess && !before.values[UNWIND_BP];
    for (enum guess guess = 0; guess < GUESSES && !is_outermost; guess++) {
        if (step_by_guess(walk, code, guess, &is_outermost)) {
            walk->is_guess =
                guess != GUESS_EPILOGUE && guess != GUESS_PROLOGUE && guess != GUESS_TRAMPOLINE;
            walk->was_interrupted = false;
            walk->callee_table = NULL;
            return true;
        }
        state->registers = before;
    }
    /* The entry of glibc's loader, and of musl's programs, has no rule to mark it. */
    if (is_outermost || (code->table && unwind_table_is_entry(code->table, code->location.offset)))
        *end = UNWIND_REACHED_ENTRY;
    else
        *end = state->read_past_copy ? UNWIND_COPY_ENDED : UNWIND_LOST;
    return false;
}

/* Moves to the caller of the frame in `code`; false, with the reason, if there is none. */
static bool step(struct unwind_walk *walk, const struct unwind_code *code,
                 const struct frame_rule *rule, enum unwind_end *end)
{
    struct unwind_state *state = &walk->state;
    state->read_past_copy = false;
    if (!rule)
        return guess_step(walk, code, end);
    *end = UNWIND_REACHED_ENTRY;
    if (rule->is_outermost)
        return false;
    if (!step_by_rule(state, rule)) {
        *end = state->read_past_copy ? UNWIND_COPY_ENDED : UNWIND_LOST;
        return false;
    }
    const struct stack_copy *interrupted = state->stack->interrupted;
    if (interrupted &&
        interrupted->registers.values[UNWIND_SP] == state->registers.values[UNWIND_SP])
        state->stack = interrupted;
    walk->was_interrupted = rule->is_signal_frame;
    walk->is_guess = false;
    walk->callee_table = code->table;
    return true;
}

static const struct frame_rule *rule_for(const struct unwind_walk *walk, struct unwind_code *code)
{
    if (!code->table)
        return NULL;
    const struct frame_rule *rule = unwind_table_rule(code->table, code->location.offset);
    if (LIKELY(rule)) {
        /* A handler returns to the very start of the signal trampoline, which called nothing. */
        code->location.offset += rule->is_signal_frame && !walk->was_interrupted;
        return rule;
    }
    /* The trampoline ends with its syscall, so a thread in that call is just past its rules. */
    rule = walk->was_interrupted ? unwind_table_rule(code->table, code->location.offset - 1) : NULL;
    if (!rule || !rule->is_signal_frame)
        return NULL;
    code->location.offset--;
    return rule;
}

/* Adds the frames for `code` and moves to its caller; false, with the reason, if there is none. */
static bool take_frame(struct unwind_walk *walk, const struct frame_stepper *stepper,
                       struct unwind_code *code, enum unwind_end *end)
{
    const bool has_stack = walk->state.stack->registers.valid & UNWIND_BIT(UNWIND_SP);
    walk->state.read_past_copy = false;
    const enum step_result result =
        stepper && has_stack ? stepper->step(stepper->context, walk, code) : STEP_DECLINED;
    if (result == STEP_DECLINED || result == STEP_NAMED) {
        const struct frame_rule *rule = rule_for(walk, code);
        if (result == STEP_DECLINED)
            unwind_add_frame(walk, code->location);
        *end = UNWIND_LOST;
        return has_stack && step(walk, code, rule, end);
    }
    walk->callee_table = NULL;
    *end = result == STEP_OUTERMOST     ? UNWIND_REACHED_ENTRY
           : walk->state.read_past_copy ? UNWIND_COPY_ENDED
                                        : UNWIND_LOST;
    return result == STEP_DONE;
}

struct unwind_result unwind_with(const struct stack_copy *stack, const struct code_finder *finder,
                                 const struct frame_stepper *stepper, struct location *frames,
                                 size_t capacity)
{
    struct unwind_walk walk = {.state = {.stack = stack, .registers = stack->registers},
                               .finder = finder,
                               .was_interrupted = true,
                               .frames = frames,
                               .capacity = capacity};
    if (!(stack->registers.valid & UNWIND_BIT(UNWIND_IP)))
        return (struct unwind_result){0, UNWIND_LOST};
    for (size_t steps = 0; steps <= STEPS_PER_FRAME * capacity && !walk.is_full; steps++) {
        const uint64_t address = walk.state.registers.values[UNWIND_IP] - !walk.was_interrupted;
        struct unwind_code code;
        if (!finder->find(finder->context, address, walk.is_guess, &code)) {
            if (steps)
                return (struct unwind_result){walk.count, UNWIND_LOST};
            code = (struct unwind_code){.location.offset = address};
        }
        enum unwind_end end;
        if (take_frame(&walk, stepper, &code, &end) || walk.is_full)
            continue;
        /* The frame pointer of unknown code may have led past its nearest callers. */
        if (walk.count && !frames[0].module && end == UNWIND_REACHED_ENTRY)
            end = UNWIND_LOST;
        return (struct unwind_result){walk.count, end};
    }
    return (struct unwind_result){walk.count, UNWIND_TOO_DEEP};
}

struct unwind_result unwind(const struct stack_copy *stack, const struct code_finder *finder,
                            struct location *frames, size_t capacity)
{
    return unwind_with(stack, finder, NULL, frames, capacity);
}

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

/* Moves to the caller of the frame in `code`; false, with the reason, if there is none. */
static bool step(struct unwind_walk *walk, const struct unwind_code *code,
                 const struct frame_rule *rule, enum unwind_end *end)
{
    struct unwind_state *state = &walk->state;
    const uint64_t *values = state->registers.values;
    *end = UNWIND_REACHED_ENTRY;
    /* A chain of frame pointers ends with 0. */
    if (rule ? rule->is_outermost : walk->is_guess && !values[UNWIND_BP])
        return false;
    state->read_past_copy = false;
    const bool stepped =
        rule ? step_by_rule(state, rule)
             : (walk->was_interrupted && code->table && step_out_of_stub(state, walk->finder)) ||
                   step_by_frame_pointer(state);
    if (!stepped) {
        /* The entry of glibc's loader, and of musl's programs, has no rule to mark it. */
        if (rule || !code->table || !unwind_table_is_entry(code->table, code->location.offset))
            *end = state->read_past_copy ? UNWIND_COPY_ENDED : UNWIND_LOST;
        return false;
    }
    walk->was_interrupted = rule && rule->is_signal_frame;
    walk->is_guess = !rule;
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

#include "runtimes/v8/steps.h"

#define WORD_BYTES sizeof(uint64_t)
#define STACK_BUDGET 16384
#define MARKER_LIMIT 128
#define MAX_INTERPRETER_RETURNS 256
/* Code without a frame has pushed at most so many words on top of its return address. */
#define MAX_PUSHED_WORDS 6

/* In words below the frame pointer. */
enum frame_slot {
    SLOT_CONTEXT = 1, /* in a stub's frame, a number that tells its kind */
    SLOT_CLOSURE = 2,
    SLOT_BYTECODE = 4,
    SLOT_FEEDBACK = 5,
};

/* The frame that the frame pointer is at. */
struct frame_step {
    struct v8_stepper *stepper;
    struct unwind_walk *walk;
    uint64_t sp;
    uint64_t fp;
    struct v8_frame frame;
};

enum evidence {
    RETURN_IS_SURE,    /* the address is that frame's */
    RETURN_IS_GUESSED, /* only the frame's closure can confirm it */
};

/* What a frame runs: optimised code, or else `name`. */
struct running {
    const struct v8_known_code *known;
    uint64_t address;
    struct location name;
};

void v8_stepper_fini(struct v8_stepper *stepper)
{
    v8_history_fini(&stepper->history);
    map_fini(&stepper->interpreter_returns);
}

static uint64_t stack_word(const struct frame_step *step, uint64_t address)
{
    uint64_t word;
    return address >= step->sp && unwind_read_stack(&step->walk->state, address, &word) ? word : 0;
}

static uint64_t slot(const struct frame_step *step, uint32_t index)
{
    return stack_word(step, step->fp - index * WORD_BYTES);
}

static void add_optimized(struct unwind_walk *walk, const struct v8_known_code *known,
                          uint64_t address)
{
    for (uint32_t inlining = v8_inlining_at(&known->calls, address - known->code.start);;
         inlining = known->calls.inlinings.items[inlining].caller) {
        if (known->names[inlining].module)
            unwind_add_frame(walk, known->names[inlining]);
        if (!inlining)
            return;
    }
}

static void add_frames(struct unwind_walk *walk, const struct running *running)
{
    if (running->known)
        add_optimized(walk, running->known, running->address);
    else
        unwind_add_frame(walk, running->name);
}

static bool is_named_optimized(const struct v8_known_code *known)
{
    return known && known->code.kind == V8_CODE_OPTIMIZED && known->names[0].module;
}

static bool find_in_compiled(struct frame_step *step, uint64_t address, enum evidence evidence,
                             struct running *running)
{
    struct v8_history *history = &step->stepper->history;
    const struct v8_frame *frame = &step->frame;
    struct v8_known_code *known = v8_history_code(history, address, frame->time_ns);
    *running = (struct running){.address = address};
    if (known && known->code.kind == V8_CODE_OPTIMIZED) {
        running->known = known;
        return is_named_optimized(known) &&
               ((evidence == RETURN_IS_SURE && v8_sighting_covers(&known->seen, frame->time_ns)) ||
                v8_history_frame_runs(history, frame, known));
    }
    const bool is_baseline =
        known && known->code.kind == V8_CODE_BASELINE && known->code.bytecode == frame->bytecode;
    return (is_baseline || evidence == RETURN_IS_SURE) &&
           v8_history_interpreted(history, frame, is_baseline, &running->name);
}

/* A stripped V8 does not say where its interpreter is, but the frames that return there do. */
static bool find_in_builtin(struct frame_step *step, uint64_t address, enum evidence evidence,
                            struct running *running)
{
    struct map *returns = &step->stepper->interpreter_returns;
    const bool is_sure = evidence == RETURN_IS_SURE, is_known = map_get(returns, address);
    *running = (struct running){0};
    if ((!is_known && !is_sure) || !v8_history_interpreted(&step->stepper->history, &step->frame,
                                                           is_known && is_sure, &running->name))
        return false;
    /* The interpreter keeps its offset in the bytecode here. */
    uint32_t offset;
    if (!is_known && returns->count < MAX_INTERPRETER_RETURNS &&
        v8_count(step->frame.feedback[0], &offset))
        map_set(returns, address, true);
    return true;
}

static bool is_builtin(const struct v8_stepper *stepper, const struct unwind_code *code)
{
    return code->location.module == stepper->module && code->table &&
           !unwind_table_rule(code->table, code->location.offset);
}

static bool is_compiled(const struct unwind_code *code)
{
    return code->location.module && !code->table;
}

/* Whether a word on the stack is where a call returns to the frame's function. */
static bool returns_to_frame(struct frame_step *step, uint64_t word, enum evidence evidence,
                             struct running *running)
{
    const struct code_finder *finder = step->walk->finder;
    struct unwind_code code;
    if (map_get(&step->stepper->interpreter_returns, word - 1))
        return find_in_builtin(step, word - 1, evidence, running);
    return word && finder->find(finder->context, word - 1, true, &code) && is_compiled(&code) &&
           find_in_compiled(step, word - 1, evidence, running);
}

/* Goes on at the return address that lies there, with the same frame pointer. */
static enum step_result leave_frameless(struct frame_step *step, uint64_t return_slot)
{
    unwind_move_to(step->walk, stack_word(step, return_slot), return_slot + WORD_BYTES, step->fp);
    step->walk->is_guess = true;
    return STEP_DONE;
}

/* The slot of the return address, if the frame is the caller's; else 0. */
static uint64_t find_return_slot(struct frame_step *step, uint32_t pushed_words)
{
    struct running caller;
    for (uint64_t at = step->sp;
         at <= step->sp + pushed_words * WORD_BYTES && at + SLOT_BYTECODE * WORD_BYTES <= step->fp;
         at += WORD_BYTES)
        if (returns_to_frame(step, stack_word(step, at), RETURN_IS_GUESSED, &caller))
            return at;
    return 0;
}

/* The unwinder's guesses from instructions and from the top of the stack go wrong in V8's code. */
static enum step_result leave_frame(struct frame_step *step)
{
    const uint64_t ip = stack_word(step, step->fp + WORD_BYTES);
    if (!ip)
        return STEP_NAMED;
    unwind_move_to(step->walk, ip, step->fp + 2 * WORD_BYTES, stack_word(step, step->fp));
    step->walk->is_guess = true;
    return STEP_DONE;
}

static enum step_result leave_unnamed(struct frame_step *step, const struct unwind_code *code)
{
    unwind_add_frame(step->walk, code->location);
    return leave_frame(step);
}

/* Most builtins, and the handlers of bytecodes, run in their caller's frame. */
static enum step_result step_from_builtin(struct frame_step *step, const struct unwind_code *code)
{
    struct v8_history *history = &step->stepper->history;
    struct running caller;
    uint64_t return_slot = find_return_slot(step, MAX_PUSHED_WORDS);
    if (!return_slot && v8_history_interpreted(history, &step->frame, false, &caller.name)) {
        unwind_add_frame(step->walk, code->location);
        unwind_add_frame(step->walk, caller.name);
        return leave_frame(step);
    }
    if (!return_slot && step->frame.closure && !v8_history_is_builtin(history, &step->frame) &&
        returns_to_frame(step, stack_word(step, step->sp), RETURN_IS_SURE, &caller))
        return_slot = step->sp;
    if (!return_slot)
        return leave_unnamed(step, code);
    unwind_add_frame(step->walk, code->location);
    return leave_frameless(step, return_slot);
}

/* In a prologue or an epilogue, the frame pointer is the caller's. */
static enum step_result step_from_compiled(struct frame_step *step, uint64_t address,
                                           const struct unwind_code *code)
{
    struct v8_history *history = &step->stepper->history;
    const uint64_t time_ns = step->frame.time_ns;
    struct v8_known_code *known = v8_history_code(history, address, time_ns);
    struct running running;
    if (is_named_optimized(known) && known->prologue != V8_NO_PROLOGUE &&
        address <= known->code.start + known->prologue + 1 &&
        v8_sighting_covers(&known->seen, time_ns)) {
        const bool has_pushed = address > known->code.start + known->prologue;
        unwind_add_frame(step->walk, known->names[0]);
        return leave_frameless(step, step->sp + (has_pushed ? WORD_BYTES : 0));
    }
    if (find_in_compiled(step, address, RETURN_IS_GUESSED, &running)) {
        add_frames(step->walk, &running);
        return leave_frame(step);
    }
    const uint64_t return_slot = find_return_slot(step, 0);
    known = v8_history_code(history, address, time_ns);
    if (is_named_optimized(known) && v8_sighting_covers(&known->seen, time_ns))
        add_optimized(step->walk, known, address);
    else
        unwind_add_frame(step->walk, code->location);
    return return_slot ? leave_frameless(step, return_slot) : leave_frame(step);
}

enum step_result v8_step(struct v8_stepper *stepper, uint64_t time_ns, struct unwind_walk *walk,
                         const struct unwind_code *code)
{
    const uint64_t *registers = walk->state.registers.values;
    struct frame_step step = {.stepper = stepper, .walk = walk, .sp = registers[UNWIND_SP]};
    if (!walk->count)
        stepper->history.heap.budget = STACK_BUDGET;
    if ((!is_compiled(code) && !is_builtin(stepper, code)) ||
        !unwind_read_register(&walk->state, UNWIND_BP, &step.fp) || step.fp < step.sp)
        return STEP_DECLINED;
    const bool is_being_built = step.fp == step.sp && walk->was_interrupted;
    const uint64_t context = slot(&step, SLOT_CONTEXT);
    if (!is_being_built && !v8_is_pointer(context))
        return context && context < MARKER_LIMIT && context % 2 == 0 ? leave_unnamed(&step, code)
                                                                     : STEP_DECLINED;
    step.frame = (struct v8_frame){time_ns,
                                   slot(&step, SLOT_CLOSURE),
                                   slot(&step, SLOT_BYTECODE),
                                   {slot(&step, SLOT_FEEDBACK), slot(&step, SLOT_FEEDBACK + 1)}};
    const uint64_t address = registers[UNWIND_IP] - !walk->was_interrupted;
    if (walk->was_interrupted)
        return is_compiled(code) ? step_from_compiled(&step, address, code)
                                 : step_from_builtin(&step, code);
    struct running running;
    if (!(is_compiled(code) ? find_in_compiled(&step, address, RETURN_IS_SURE, &running)
                            : find_in_builtin(&step, address, RETURN_IS_SURE, &running)))
        return leave_unnamed(&step, code);
    add_frames(walk, &running);
    return leave_frame(&step);
}

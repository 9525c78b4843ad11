/*
 * An interpreted frame is found by bp, and holds its method and its caller's sp. A compiled one has
 * a fixed size, and ends with the caller's bp and the return address. Stubs get no frame of their
 * own, so their time is their caller's.
 */
#include "runtimes/jvm/reader.h"

#include "runtimes/jvm/code_cache.h"

#define WORD_BYTES 8
/* Below an interpreted frame's bp. */
#define CALLER_SP_BYTES 8
#define METHOD_BYTES 24
#define STUB_FRAME_LIMIT_BYTES 4096
/* Of the locals that the interpreter pushes before it makes a frame. */
#define LOCALS_LIMIT_BYTES 2048

struct jvm {
    struct jvm_layout layout;
    struct jvm_code_cache code;
};

/* The frame that is being stepped over. */
struct jvm_step {
    struct jvm *jvm;
    struct unwind_walk *walk;
    uint64_t time_ns;
    uint64_t ip;
    uint64_t sp;
    uint64_t bp; /* 0 if it is not known */
};

static bool read_stack(const struct jvm_step *step, uint64_t address, uint64_t *value)
{
    return address >= step->sp && unwind_read_stack(&step->walk->state, address, value);
}

static bool can_be_returned_to(const struct jvm_step *step, uint64_t ip)
{
    const struct jvm_layout *layout = &step->jvm->layout;
    if (ip == layout->call_stub_return || jvm_is_in_interpreter(layout, ip))
        return true;
    const struct jvm_blob *blob = jvm_blob_at(&step->jvm->code, ip - 1, step->time_ns);
    return blob && ip > blob->prologue_end;
}

/* Generated code returns only to generated code, which catches nearly every wrong step. */
static bool move_to(const struct jvm_step *step, uint64_t ip, uint64_t sp, uint64_t bp)
{
    if (!can_be_returned_to(step, ip))
        return false;
    unwind_move_to(step->walk, ip, sp, bp);
    return true;
}

/* Leaves a frame that ends with the return address, and before that the caller's bp if saved. */
static bool leave(const struct jvm_step *step, uint64_t end, bool has_saved_bp)
{
    uint64_t ip, bp = step->bp;
    return read_stack(step, end - WORD_BYTES, &ip) &&
           (!has_saved_bp || read_stack(step, end - 2 * WORD_BYTES, &bp)) &&
           move_to(step, ip, end, bp);
}

static bool add_method(const struct jvm_step *step, uint64_t address)
{
    struct jvm_method method;
    if (!jvm_method_at(&step->jvm->code.methods, address, step->time_ns, &method))
        return false;
    if (!method.is_hidden)
        unwind_add_frame(step->walk, method.location);
    return true;
}

/*
 * On the way into an interpreted method bx holds it, and r13 the caller's sp. The return address
 * is on top, or in ax while the locals are pushed.
 */
static bool leave_method_entry(const struct jvm_step *step, uint64_t caller_sp)
{
    const uint64_t *registers = step->walk->state.registers.values;
    const uint64_t method = registers[UNWIND_BX], ax = registers[UNWIND_AX];
    uint64_t top;
    return read_stack(step, step->sp, &top) && add_method(step, method) &&
           (move_to(step, top, caller_sp, step->bp) || move_to(step, ax, caller_sp, step->bp));
}

static bool leave_interpreted(const struct jvm_step *step)
{
    uint64_t method, caller_sp, ip, bp;
    if (step->walk->was_interrupted &&
        unwind_read_register(&step->walk->state, UNWIND_R13, &caller_sp) &&
        caller_sp - step->sp < LOCALS_LIMIT_BYTES && step->bp - step->sp >= METHOD_BYTES)
        return leave_method_entry(step, caller_sp);
    if (!read_stack(step, step->bp - METHOD_BYTES, &method) ||
        !read_stack(step, step->bp - CALLER_SP_BYTES, &caller_sp) || caller_sp <= step->bp)
        return false;
    /* A frame that cannot be named, as when the process has gone, still leads to its caller. */
    if (!add_method(step, method))
        unwind_add_frame(step->walk, managed_names_add(step->jvm->code.methods.process->names,
                                                       "[interpreted]", NULL, 0));
    return read_stack(step, step->bp, &bp) && read_stack(step, step->bp + WORD_BYTES, &ip) &&
           move_to(step, ip, caller_sp, bp);
}

/* The return address into a frame that is to be deoptimised is replaced, and kept in the frame. */
static uint64_t site_of_return(const struct jvm_step *step, const struct jvm_blob *blob)
{
    uint64_t original;
    return !jvm_blob_has_site(blob, step->ip) && blob->original_pc_offset < blob->frame_bytes &&
                   read_stack(step, step->sp + blob->original_pc_offset, &original) &&
                   jvm_blob_has_site(blob, original)
               ? original
               : step->ip;
}

static bool leave_compiled(const struct jvm_step *step, struct jvm_blob *blob,
                           const struct unwind_code *code)
{
    struct jvm_code_cache *cache = &step->jvm->code;
    const bool is_innermost = step->walk->was_interrupted;
    const enum frame_stage stage =
        is_innermost ? jvm_blob_stage(cache, blob, step->ip) : STAGE_WHOLE;
    const uint64_t pc = stage != STAGE_WHOLE || step->ip < blob->prologue_end ? blob->code_end + 1
                        : is_innermost                                        ? step->ip
                                       : site_of_return(step, blob);
    const struct jvm_frames frames = jvm_blob_frames(cache, blob, pc, step->time_ns);
    for (size_t i = 0; i < frames.count; i++)
        unwind_add_frame(step->walk, frames.items[i]);
    struct jvm_method method;
    if (!frames.count && !jvm_method_at(&cache->methods, blob->method, step->time_ns, &method))
        unwind_add_frame(step->walk, code->location);
    if (stage == STAGE_RETURN_ADDRESS)
        return leave(step, step->sp + WORD_BYTES, false);
    if (stage == STAGE_PUSHED_BP)
        return leave(step, step->sp + 2 * WORD_BYTES, true);
    return blob->frame_bytes && leave(step, step->sp + blob->frame_bytes, stage == STAGE_WHOLE);
}

static bool leave_by_bp(const struct jvm_step *step)
{
    return step->bp - step->sp < STUB_FRAME_LIMIT_BYTES &&
           leave(step, step->bp + 2 * WORD_BYTES, true);
}

static bool follows_native_frame(const struct jvm_step *step)
{
    const struct unwind_walk *walk = step->walk;
    return walk->count &&
           walk->frames[walk->count - 1].module != step->jvm->code.methods.process->names->module;
}

/* A stub without a fixed size has either pushed nothing, or made a frame with bp. */
static bool leave_stub(const struct jvm_step *step, const struct jvm_blob *blob)
{
    if (!step->walk->was_interrupted)
        return blob->frame_bytes
                   ? leave(step, step->sp + blob->frame_bytes, true)
                   : blob->kind == BLOB_STUB && follows_native_frame(step) && leave_by_bp(step);
    if (blob->frame_bytes && step->ip >= blob->prologue_end &&
        leave(step, step->sp + blob->frame_bytes, true))
        return true;
    uint64_t top;
    if (!read_stack(step, step->sp, &top))
        return false;
    return leave(step, step->sp + WORD_BYTES, false) ||
           (top == step->bp && leave(step, step->sp + 2 * WORD_BYTES, true)) ||
           (blob->kind == BLOB_STUB && leave_by_bp(step));
}

static bool leave_call_stub(const struct jvm_step *step)
{
    uint64_t ip, bp;
    if (!read_stack(step, step->bp, &bp) || !read_stack(step, step->bp + WORD_BYTES, &ip))
        return false;
    unwind_move_to(step->walk, ip, step->bp + 2 * WORD_BYTES, bp);
    return true;
}

static bool leave_frame(const struct jvm_step *step, uint64_t address,
                        const struct unwind_code *code)
{
    struct jvm *jvm = step->jvm;
    if (step->ip == jvm->layout.call_stub_return)
        return leave_call_stub(step);
    if (jvm_is_in_interpreter(&jvm->layout, address))
        return leave_interpreted(step);
    struct jvm_blob *blob = jvm_blob_at(&jvm->code, address, step->time_ns);
    return blob &&
           (blob->kind == BLOB_METHOD ? leave_compiled(step, blob, code) : leave_stub(step, blob));
}

static enum step_result step_over(struct runtime_process *process, const struct thread_stack *stack,
                                  struct unwind_walk *walk, const struct unwind_code *code)
{
    struct jvm *jvm = process->state;
    const uint64_t *registers = walk->state.registers.values;
    const uint64_t address = registers[UNWIND_IP] - !walk->was_interrupted;
    if (!jvm_heap_at(&jvm->layout, address))
        return STEP_DECLINED;
    jvm_code_cache_trim(&jvm->code);
    struct jvm_step step = {jvm, walk, stack->time_ns, registers[UNWIND_IP], registers[UNWIND_SP],
                            0};
    unwind_read_register(&walk->state, UNWIND_BP, &step.bp);
    if (leave_frame(&step, address, code))
        return STEP_DONE;
    if (!walk->count)
        unwind_add_frame(walk, code->location);
    return STEP_LOST;
}

enum attach_result jvm_attach(struct runtime_process *process, struct jvm_tables tables,
                              struct error *why)
{
    struct jvm *jvm = xcalloc(1, sizeof(*jvm));
    const enum attach_result result = jvm_layout_read(&process->memory, tables, &jvm->layout, why);
    if (result != ATTACH_DONE) {
        free(jvm);
        return result;
    }
    jvm->code.methods = (struct jvm_methods){.layout = &jvm->layout, .process = process};
    process->state = jvm;
    return result;
}

static enum attach_result attach(struct runtime_process *process, const struct runtime_file *file,
                                 struct error *why)
{
    const struct jvm_tables tables = {runtime_find_symbol(file, "gHotSpotVMStructs").address,
                                      runtime_find_symbol(file, "gHotSpotVMTypes").address};
    if (tables.fields && tables.types)
        return jvm_attach(process, tables, why);
    error_format(why, "this Java is not HotSpot");
    return ATTACH_DECLINED;
}

static void detach(struct runtime_process *process)
{
    struct jvm *jvm = process->state;
    jvm_code_cache_fini(&jvm->code);
    free(jvm);
}

static bool recognizes(const struct runtime_file *file)
{
    return strcmp(file->name, "libjvm.so") == 0;
}

const struct runtime_reader jvm_reader = {
    .recognizes = recognizes, .attach = attach, .detach = detach, .step = step_over};

/*
 * Merges a thread's Python frames with its native ones. Each native frame of the evaluation loop
 * gives way to the Python frames that it runs. Of the interpreter's other frames only the built-ins
 * stay, and frames are added for what the analysis needs to know: see frames.h.
 */
#include "runtimes/python/reader.h"

#include "runtimes/python/frames.h"
#include "trace/event.h"

#include <linux/futex.h>
#include <stdio.h>
#include <string.h>

#define GIL_CONDITION 32
#define GIL_CONDITION_BYTES 48
#define BUILT_IN_NAME_BYTES 48

static enum attach_result attach(struct runtime_process *process, const struct runtime_file *file,
                                 struct error *why)
{
    struct python_image image;
    if (!python_identify(file, &image, why))
        return ATTACH_DECLINED;
    uint8_t byte = 0;
    if (!target_read(&process->memory, image.evaluate, &byte, sizeof(byte)))
        return ATTACH_LATER;
    struct python_state *state = process->state = xcalloc(1, sizeof(*state));
    state->image = image;
    return ATTACH_DONE;
}

static void detach(struct runtime_process *process)
{
    struct python_state *state = process->state;
    vec_fini(&state->native);
    map_fini(&state->native_by_offset);
    map_fini(&state->names.by_frame);
    free(state);
}

static void describe_for_bpf(const struct runtime_process *process, struct runtime_program *program)
{
    const struct python_state *state = process->state;
    program->reader = RUNTIME_READER_PYTHON;
    program->python = state->image.process;
}

struct frame_merge {
    struct runtime_process *process;
    struct python_state *state;
    struct python_stack python;
    size_t taken; /* of the Python frames */
    VEC(struct location) frames;
};

static bool take_python_stack(struct frame_merge *merge, const struct thread_stack *stack)
{
    if (stack->waiting_tls_base)
        return python_walk_waiting(&merge->process->memory, &merge->state->image.process,
                                   stack->waiting_tls_base, &merge->python);
    const size_t size_bytes = cursor_left(&stack->extra);
    if (size_bytes < PYTHON_STACK_HEAD_BYTES || size_bytes > sizeof(merge->python))
        return false;
    memcpy(&merge->python, stack->extra.next, size_bytes);
    return merge->python.count ==
           (size_bytes - PYTHON_STACK_HEAD_BYTES) / sizeof(struct python_frame);
}

static void add_made_up(struct frame_merge *merge, const char *name)
{
    *vec_add(&merge->frames) = managed_names_add(merge->process->names, name, NULL, 0);
}

/* Adds those of one native frame. */
static void add_python_frames(struct frame_merge *merge)
{
    bool follows_unknown = false;
    while (merge->taken < merge->python.count) {
        const struct python_frame *frame = &merge->python.frames[merge->taken++];
        const struct location location = code_names_find(
            &merge->state->names, merge->process, &merge->state->image.process.layout, frame);
        if (location.module)
            *vec_add(&merge->frames) = location;
        else if (!follows_unknown)
            add_made_up(merge, PYTHON_UNKNOWN_FRAME);
        follows_unknown = !location.module;
        if (frame->is_entry)
            return;
    }
}

static void add_built_in(struct frame_merge *merge, struct native_function *function)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    char name[BUILT_IN_NAME_BYTES], shown[2 * BUILT_IN_NAME_BYTES];
    if (!function->location.module &&
        target_string(&merge->process->memory, function->name_address, name, sizeof(name)) &&
        *name && !name[strspn(name, letters)]) {
        snprintf(shown, sizeof(shown), "%s()", name);
        function->location = managed_names_add(merge->process->names, shown, NULL, 0);
    }
    if (function->location.module)
        *vec_add(&merge->frames) = function->location;
}

/* NULL for plumbing, and for code of other modules. */
static struct native_function *function_at(struct python_state *state, struct location frame)
{
    if (frame.module != state->image.module)
        return NULL;
    const struct native_code *code = &state->native;
    uint64_t known = map_get(&state->native_by_offset, frame.offset);
    if (!known) {
        const struct native_function *found =
            native_code_find(code, frame.offset + state->image.code_bias);
        known = 1 + (found ? (uint64_t)(found - code->items) : code->count);
        map_set(&state->native_by_offset, frame.offset, known);
    }
    return known <= code->count ? &code->items[known - 1] : NULL;
}

static enum native_role role_at(struct python_state *state, struct location frame)
{
    const struct native_function *function = function_at(state, frame);
    return function ? function->role : NATIVE_PLUMBING;
}

/* The arguments of a system call stay in their registers until it has returned. */
static bool waits_for_gil(const struct frame_merge *merge, const struct thread_stack *stack)
{
    const uint64_t *registers = stack->copy->registers.values;
    return registers[UNWIND_DI] - (merge->state->gil_address + GIL_CONDITION) <
               GIL_CONDITION_BYTES &&
           ((int)registers[UNWIND_SI] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
}

/* While a finalizer has let go of the GIL, other threads run although a collection is under way. */
static bool collects(const struct frame_merge *merge, const struct location *frames, size_t count)
{
    if (!merge->python.is_collecting || !merge->python.holds_gil)
        return false;
    for (size_t i = 0; i < count && role_at(merge->state, frames[i]) != NATIVE_EVALUATES; i++)
        if (role_at(merge->state, frames[i]) == NATIVE_COLLECTS)
            return true;
    return false;
}

/* The innermost evaluation may not have linked its frame yet, or no longer. */
static bool has_empty_evaluation(const struct frame_merge *merge, const struct location *frames,
                                 size_t count)
{
    size_t evaluations = 0, entries = 0;
    for (size_t i = 0; i < count; i++)
        evaluations += role_at(merge->state, frames[i]) == NATIVE_EVALUATES;
    for (size_t i = 0; i < merge->python.count; i++)
        entries += merge->python.frames[i].is_entry != 0;
    return !merge->python.next_frame && evaluations == entries + 1;
}

/* `doing` is a frame to add where the interpreter's begin, or NULL. */
static void merge_frames(struct frame_merge *merge, const struct location *frames, size_t count,
                         const char *doing)
{
    bool skips_evaluation = has_empty_evaluation(merge, frames, count);
    for (size_t i = 0; i < count; i++) {
        if (merge->python.next_frame && merge->taken == merge->python.count)
            return;
        if (frames[i].module != merge->state->image.module) {
            *vec_add(&merge->frames) = frames[i];
            continue;
        }
        if (doing)
            add_made_up(merge, doing);
        doing = NULL;
        const enum native_role role = role_at(merge->state, frames[i]);
        if (role == NATIVE_EVALUATES && skips_evaluation)
            skips_evaluation = false;
        else if (role == NATIVE_EVALUATES)
            add_python_frames(merge);
        else if (role == NATIVE_LOCKS)
            add_made_up(merge, PYTHON_LOCK_FRAME);
        else if (role == NATIVE_BUILT_IN)
            add_built_in(merge, function_at(merge->state, frames[i]));
        else if (merge->state->image.is_embedded ||
                 (i + 1 == count && merge->taken == merge->python.count))
            *vec_add(&merge->frames) = frames[i]; /* the program's own, or its entry point */
    }
}

static void rewrite(struct runtime_process *process, const struct thread_stack *stack,
                    struct location *frames, size_t capacity, struct unwind_result *result)
{
    struct python_state *state = process->state;
    struct frame_merge merge = {.process = process, .state = state};
    if (!take_python_stack(&merge, stack))
        return;
    if (!state->is_surveyed)
        native_code_survey(&state->native, &state->image, &process->memory);
    state->is_surveyed = true;
    if (!state->gil_address)
        state->gil_address = merge.python.gil_address;
    if (merge.python.holds_gil && merge.python.gil_address == state->gil_address)
        *stack->sample_flags |= SAMPLE_HOLDS_GIL;
    const char *doing = waits_for_gil(&merge, stack)              ? PYTHON_GIL_FRAME
                        : collects(&merge, frames, result->count) ? PYTHON_COLLECTOR_FRAME
                                                                  : NULL;
    /* A process that was gone before it could be read, or one that is only starting. */
    if (!state->native.count || (!merge.python.count && !doing))
        return;

    merge_frames(&merge, frames, result->count, doing);
    /* Python's frames go on where the native ones were lost. */
    const bool is_whole = merge.taken == merge.python.count && !merge.python.next_frame;
    while (merge.taken < merge.python.count)
        add_python_frames(&merge);
    if ((!is_whole && result->end == UNWIND_REACHED_ENTRY) || merge.frames.count > capacity)
        result->end = UNWIND_TOO_DEEP;
    if (merge.frames.count) {
        result->count = min_u64(merge.frames.count, capacity);
        memcpy(frames, merge.frames.items, result->count * sizeof(*frames));
    }
    vec_fini(&merge.frames);
}

const struct runtime_reader python_reader = {
    .recognizes = python_is_interpreter,
    .is_eager = true,
    .attach = attach,
    .detach = detach,
    .rewrite = rewrite,
    .describe_for_bpf = describe_for_bpf,
    .without_bpf = "Python is read only with --kernel",
};

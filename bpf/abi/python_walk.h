/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Walks a thread's Python frames. BPF does so with each stack, since they are gone a moment later.
 * The recorder does so for a thread that is still waiting, whose memory BPF cannot read.
 */
#pragma once

#include "bpf/abi/python.h"

#define PYTHON_WALK static inline __attribute__((always_inline))

/* Defined by whoever includes this. False unless all of it could be read. */
PYTHON_WALK _Bool python_read(const void *memory, __u64 address, void *out, __u32 size_bytes);

/* glibc keeps the values of the first keys in the thread's descriptor, each after a counter. */
#define GLIBC_KEY_VALUES 0x318
#define GLIBC_KEY_BYTES 16
#define GLIBC_INLINE_KEYS 32
/* The same in every version. */
#define PYTHON_THREAD_INTERPRETER 16
#define PYTHON_GIL_HOLDER 8
#define PYTHON_STRING_HASH 24
#define PYTHON_FIRST_SHIM_OWNER 3
#define PYTHON_FRAME_BYTES 80
#define PYTHON_CODE_BYTES 136

/* The start of an object. Any offset of a layout lies within it, which the verifier can see. */
union python_object {
    __u8 bytes[256];
    __u32 numbers[64];
    __u64 words[32];
};

PYTHON_WALK __u64 python_word(const void *memory, __u64 address)
{
    __u64 word = 0;
    return python_read(memory, address, &word, sizeof(word)) ? word : 0;
}

PYTHON_WALK __u32 python_fingerprint(const void *memory, const struct python_layout *layout,
                                     const union python_object *code)
{
    const __u64 mixer = 0x9e3779b97f4a7c15ULL;
    __u64 sum = python_word(memory, code->words[layout->code_name / 8] + PYTHON_STRING_HASH);
    sum = sum * mixer + code->words[layout->code_qualified_name / 8];
    sum = sum * mixer + code->words[layout->code_file / 8];
    sum = sum * mixer + code->numbers[layout->code_line / 4];
    return (__u32)(sum * mixer >> 32);
}

/*
 * False if the thread has no thread state. That is found by its pthread key, because the
 * interpreter's own thread-local pointer is cleared while the thread waits.
 */
PYTHON_WALK _Bool python_walk_begin(const void *memory, const struct python_process *process,
                                    __u64 tls_base, struct python_stack *stack)
{
    const struct python_layout *layout = &process->layout;
    const __u64 key = (__u32)python_word(memory, process->runtime_address + layout->runtime_key);
    if (key >= GLIBC_INLINE_KEYS)
        return 0;
    const __u64 thread = python_word(memory, tls_base + GLIBC_KEY_VALUES + key * GLIBC_KEY_BYTES);
    if (!thread || python_word(memory, thread + layout->thread_id) != tls_base)
        return 0;

    const __u64 interpreter = python_word(memory, thread + PYTHON_THREAD_INTERPRETER);
    stack->gil_address = layout->runtime_gil
                             ? process->runtime_address + layout->runtime_gil
                             : python_word(memory, interpreter + layout->interpreter_gil);
    struct {
        __u64 last_holder;
        __u32 locked;
    } gil = {0, 0};
    python_read(memory, stack->gil_address + PYTHON_GIL_HOLDER, &gil, sizeof(gil));
    stack->holds_gil = !((gil.last_holder ^ thread) | (gil.locked ^ 1));
    stack->is_collecting = (__u16)python_word(memory, interpreter + layout->interpreter_collecting);
    stack->count = 0;
    stack->next_frame = python_word(memory, thread + layout->thread_frame);
    if (layout->has_cframe)
        stack->next_frame = python_word(memory, stack->next_frame + layout->cframe_frame);
    return 1;
}

/* Takes the next frame. False once there is nothing more to take. `object` is scratch. */
PYTHON_WALK _Bool python_walk_step(const void *memory, const struct python_layout *layout,
                                   struct python_stack *stack, union python_object *object)
{
    if (stack->count >= PYTHON_MAX_FRAMES || !stack->next_frame ||
        !python_read(memory, stack->next_frame, object, PYTHON_FRAME_BYTES))
        return 0;
    stack->next_frame = object->words[layout->frame_previous / 8];
    const __u8 entry = object->bytes[layout->frame_entry];
    if (layout->entries == PYTHON_ENTRIES_SHIMMED && entry >= PYTHON_FIRST_SHIM_OWNER) {
        stack->frames[(__u8)(stack->count - 1)].is_entry = 1;
        return 1;
    }
    struct python_frame *frame = &stack->frames[(__u8)stack->count++];
    frame->code = object->words[layout->frame_code / 8] & ~7ULL; /* 3.14 keeps a tag there */
    frame->is_entry =
        layout->entries == PYTHON_ENTRIES_FLAGGED ? entry : layout->entries == PYTHON_ENTRIES_ALL;
    python_read(memory, frame->code, object, PYTHON_CODE_BYTES);
    frame->fingerprint = python_fingerprint(memory, layout, object);
    return 1;
}

_Static_assert(PYTHON_MAX_FRAMES == 256, "a byte indexes the frames");

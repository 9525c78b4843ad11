#include "tests/support/fake_python.h"

#include <stdio.h>
#include <string.h>

#define FUNCTION_BYTES 16
#define OBJECT_BYTES 160

/* The parts of the process. Structures overlap where the reader uses none of their members. */
enum {
    TABLE = FAKE_PYTHON_BASE,
    NAMES = TABLE + 0x80,
    CODE = TABLE + 0x100,
    METHODS = TABLE + 0x200,
    CODE_TYPE = TABLE + 0x280,
    THREAD = TABLE + 0x300,
    CFRAME = TABLE + 0x3c0,
    TLS = TABLE + 0x100,
    RUNTIME = TABLE + 0x400,
    INTERPRETER = TABLE + 0x800,
    OWN_GIL = TABLE + 0xf00,
    HEAP = TABLE + 0x2800,
    INTERPRETER_MODULE = 1,
    LIBC_MODULE,
    MANAGED_MODULE
};

static uint8_t *at(struct fake_python *python, uint64_t address)
{
    return python->memory + (address - FAKE_PYTHON_BASE);
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size_bytes)
{
    if (size_bytes > FAKE_PYTHON_BYTES ||
        address - FAKE_PYTHON_BASE > FAKE_PYTHON_BYTES - size_bytes)
        return false;
    memcpy(out, at(context, address), size_bytes);
    return true;
}

void fake_python_put(struct fake_python *python, uint64_t address, uint64_t word)
{
    memcpy(at(python, address), &word, sizeof(word));
}

static uint64_t address_of(enum fake_native function)
{
    return CODE + (uint64_t)function * FUNCTION_BYTES;
}

static void put_branch(struct fake_python *python, enum fake_native from, const char *opcode,
                       enum fake_native to)
{
    const uint64_t operand = address_of(from) + strlen(opcode);
    const int32_t distance = (int32_t)(address_of(to) - operand - sizeof(distance));
    for (size_t i = 0; opcode[i]; i++)
        *at(python, address_of(from) + i) = (uint8_t)opcode[i];
    memcpy(at(python, operand), &distance, sizeof(distance));
}

static void put_native_code(struct fake_python *python)
{
    static const char names[][16] = {"acquire", "__enter__", "sleep", "code"};
    static const enum fake_native methods[] = {FAKE_ACQUIRE, FAKE_ACQUIRE, FAKE_SLEEP};
    memcpy(at(python, NAMES), names, sizeof(names));
    fake_python_put(python, CODE_TYPE + 24, NAMES + 3 * sizeof(*names));
    for (uint64_t i = 0; i < ARRAY_SIZE(methods); i++) {
        fake_python_put(python, METHODS + 32 * i, NAMES + i * sizeof(*names));
        fake_python_put(python, METHODS + 32 * i + 8, address_of(methods[i]));
        fake_python_put(python, METHODS + 32 * i + 16, 1);
    }
    fake_python_put(python, TABLE, 0x3b031b01);
    fake_python_put(python, TABLE + 8, FAKE_NATIVES);
    for (enum fake_native i = 0; i < FAKE_NATIVES; i++) {
        fake_python_put(python, TABLE + 12 + 8 * (uint64_t)i, address_of(i) - TABLE);
        memset(at(python, address_of(i)), 0x90, FUNCTION_BYTES);
    }
    put_branch(python, FAKE_EVALUATE, "\x0f\x85", FAKE_EVALUATE_COLD);
    put_branch(python, FAKE_COLLECT, "\xe8", FAKE_COLLECTOR);
}

struct fake_python *fake_python_new(uint32_t minor)
{
    struct fake_python *python = xcalloc(1, sizeof(*python));
    const struct python_layout *layout = python->layout = python_layout_of(minor);
    struct python_state *state = xcalloc(1, sizeof(*state));
    state->image = (struct python_image){.process = {RUNTIME, *layout},
                                         .module = INTERPRETER_MODULE,
                                         .code = {CODE, address_of(FAKE_NATIVES)},
                                         .data = {METHODS, CODE_TYPE},
                                         .function_table = TABLE,
                                         .evaluate = address_of(FAKE_EVALUATE),
                                         .collect = address_of(FAKE_COLLECT)};
    python->names.module = MANAGED_MODULE;
    python->process = (struct runtime_process){1, {read_memory, python}, &python->names, state};
    python->next_free = HEAP;
    put_native_code(python);
    fake_python_put(python, TLS + 0x318, THREAD);
    fake_python_put(python, THREAD + layout->thread_id, TLS);
    fake_python_put(python, THREAD + 16, INTERPRETER);
    fake_python_put(python, INTERPRETER + layout->interpreter_gil, OWN_GIL);
    if (layout->has_cframe)
        fake_python_put(python, THREAD + layout->thread_frame, CFRAME);
    return python;
}

void fake_python_free(struct fake_python *python)
{
    python_reader.detach(&python->process);
    managed_names_fini(&python->names);
    free(python);
}

static uint64_t new_object(struct fake_python *python)
{
    return (python->next_free += OBJECT_BYTES) - OBJECT_BYTES;
}

static uint64_t new_string(struct fake_python *python, const char *text)
{
    const uint64_t string = new_object(python);
    bool is_ascii = true;
    for (const char *letter = text; *letter; letter++)
        is_ascii &= (uint8_t)*letter < 0x80;
    fake_python_put(python, string + 16, strlen(text));
    fake_python_put(python, string + 32, is_ascii ? 0x64 : 0x24);
    memcpy(at(python, string + (is_ascii ? python->layout->ascii_text : python->layout->wide_text)),
           text, strlen(text) + 1);
    return string;
}

static void push_frame(struct fake_python *python, uint64_t code, uint8_t entry)
{
    const struct python_layout *layout = python->layout;
    const uint64_t frame = new_object(python);
    *at(python, frame + layout->frame_entry) = entry;
    fake_python_put(python, frame + layout->frame_previous, python->innermost_frame);
    fake_python_put(python, frame + layout->frame_code, code);
    python->innermost_frame = frame;
    fake_python_put(python,
                    layout->has_cframe ? CFRAME + (uint64_t)layout->cframe_frame
                                       : THREAD + (uint64_t)layout->thread_frame,
                    frame);
}

uint64_t fake_python_call(struct fake_python *python, const char *name, bool is_from_native)
{
    const struct python_layout *layout = python->layout;
    const uint64_t code = new_object(python), text = new_string(python, name);
    fake_python_put(python, code + 8, CODE_TYPE);
    fake_python_put(python, code + layout->code_name, text);
    fake_python_put(python, code + layout->code_qualified_name, text);
    fake_python_put(python, code + layout->code_file, new_string(python, "/app/shop.py"));
    if (is_from_native && layout->entries == PYTHON_ENTRIES_SHIMMED)
        push_frame(python, 0, 3);
    push_frame(python, code, is_from_native && layout->entries == PYTHON_ENTRIES_FLAGGED);
    return code;
}

void fake_python_set_collecting(struct fake_python *python, bool holds_gil)
{
    const struct python_layout *layout = python->layout;
    const uint64_t gil = layout->runtime_gil ? RUNTIME + (uint64_t)layout->runtime_gil : OWN_GIL;
    fake_python_put(python, INTERPRETER + layout->interpreter_collecting, 1);
    fake_python_put(python, gil + 8, THREAD);
    fake_python_put(python, gil + 16, holds_gil);
}

void fake_python_take(struct fake_python *python)
{
    const struct python_state *state = python->process.state;
    python_walk_waiting(&python->process.memory, &state->image.process, TLS, &python->taken);
}

const char *fake_python_merge(struct fake_python *python, const enum fake_native *natives,
                              size_t count)
{
    struct location frames[32];
    struct unwind_result result = {min_u64(count, ARRAY_SIZE(frames)), UNWIND_REACHED_ENTRY};
    for (size_t i = 0; i < result.count; i++)
        frames[i] = (struct location){.module = natives[i] ? INTERPRETER_MODULE : LIBC_MODULE,
                                      .offset = address_of(natives[i]) + 8};
    const struct thread_stack stack = {
        .copy = &python->copy,
        .extra = cursor_over(&python->taken, PYTHON_STACK_HEAD_BYTES +
                                                 python->taken.count * sizeof(struct python_frame)),
        .sample_flags = &python->sample_flags};
    python_reader.rewrite(&python->process, &stack, frames, ARRAY_SIZE(frames), &result);
    python->end = result.end;
    python->text[0] = '\0';
    for (size_t i = 0; i < result.count; i++) {
        const struct symbol *symbol = managed_names_find(&python->names, frames[i]);
        const size_t length = strlen(python->text);
        snprintf(python->text + length, sizeof(python->text) - length, "%s%s", i ? "<" : "",
                 symbol ? symbol->name : "native");
    }
    return python->text;
}

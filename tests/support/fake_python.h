/* The memory of a made-up Python process with one thread, and the reader attached to it. */
#pragma once

#include "runtimes/python/reader.h"

#define FAKE_PYTHON_BASE 0x100000
#define FAKE_PYTHON_BYTES 0x4000

/* Native frames. All but the first are functions of the interpreter. */
enum fake_native {
    FAKE_LIBC,
    FAKE_EVALUATE,
    FAKE_EVALUATE_COLD,
    FAKE_COLLECT,
    FAKE_COLLECTOR,
    FAKE_ACQUIRE,
    FAKE_SLEEP,
    FAKE_PLUMBING,
    FAKE_NATIVES
};

struct fake_python {
    uint8_t memory[FAKE_PYTHON_BYTES];
    uint64_t next_free;
    uint64_t innermost_frame;
    const struct python_layout *layout;
    struct managed_names names;
    struct runtime_process process;
    struct stack_copy copy;
    struct python_stack taken;
    uint8_t sample_flags;
    enum unwind_end end;
    char text[512];
};

struct fake_python *fake_python_new(uint32_t minor);
void fake_python_free(struct fake_python *python);

void fake_python_put(struct fake_python *python, uint64_t address, uint64_t word);
/* Calls a function, whose name is Latin-1, and gives the address of its code object. */
uint64_t fake_python_call(struct fake_python *python, const char *name, bool is_from_native);
void fake_python_set_collecting(struct fake_python *python, bool holds_gil);
/* Takes the Python frames, as BPF would. */
void fake_python_take(struct fake_python *python);
/* Merges those with the native frames, innermost first, and gives "inner<outer". */
const char *fake_python_merge(struct fake_python *python, const enum fake_native *natives,
                              size_t count);

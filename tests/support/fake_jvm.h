/*
 * The memory of a small HotSpot 17, with the offsets of Debian's build, and a stack in it:
 * native code called the interpreted Shop.main, which called the compiled Shop.serve. That has
 * inlined a lambda's glue and Shop.price at its one call.
 */
#pragma once

#include "runtimes/jvm/reader.h"

#define FAKE_JVM_BASE UINT64_C(0x100000)
#define FAKE_JVM_BYTES 0x5000
#define FAKE_JVM_STACK_WORDS 24
#define FAKE_JVM_FRAME_WORDS 4
/* The module of every location that the reader does not name. */
#define FAKE_JVM_NATIVE 9

/* Offsets into the code of Shop.serve. */
enum fake_jvm_code {
    FAKE_AT_ENTRY = 0,
    FAKE_AT_SUB = 1,
    FAKE_AFTER_CALL = 16,
    FAKE_AT_POP = 24,
    FAKE_AT_POLL = 25,
    FAKE_AT_JUMP = 32,
    FAKE_AT_RET = 38,
};

struct fake_jvm {
    uint8_t bytes[FAKE_JVM_BYTES];
    uint64_t stack[FAKE_JVM_STACK_WORDS]; /* from the whole frame of Shop.serve up */
    size_t used_bytes;
    bool is_gone;
    uint64_t version_address;
    uint64_t interpreter_address;
    uint64_t blob;
    uint64_t code;
    uint64_t main_method;
    uint64_t main_bp;
    struct jvm_tables tables;
    struct managed_names names;
    struct runtime_process process;
};

struct fake_jvm *fake_jvm_new(void);
void fake_jvm_free(struct fake_jvm *fake);
void fake_jvm_put(struct fake_jvm *fake, uint64_t address, uint64_t value, size_t size_bytes);

/* Unwinds from `ip`, with sp at that word of the stack. The reader must be attached. */
struct unwind_result fake_jvm_unwind(struct fake_jvm *fake, uint64_t time_ns, uint64_t ip,
                                     size_t sp_word, struct location *frames, size_t capacity);

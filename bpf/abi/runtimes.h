/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Some runtimes keep their frames outside the thread's stack. The recorder tells BPF which
 * processes those are, and BPF sends more bytes with each of their stacks.
 */
#pragma once

#include "bpf/abi/go.h"
#include "bpf/abi/python.h"

#define RUNTIME_MAX_BYTES (GO_STACK_MAX_BYTES + 16)
#define MAX_RUNTIME_PROGRAMS 1024

/* What the bytes are. */
enum bpf_reader {
    RUNTIME_READER_NONE,
    RUNTIME_READER_PYTHON, /* a struct python_stack */
    RUNTIME_READER_GO,     /* a struct go_stack, and its bytes */
};

struct runtime_program {
    __u64 reader; /* enum bpf_reader */
    union {
        struct python_process python;
        struct go_process go;
    };
};

/*
 * What a runtime_program is filed under. A fork keeps both addresses and an exec chooses new ones,
 * so a worker is known from its first instruction. /proc/PID/stat has them too.
 */
static inline __u64 runtime_program_key(__u64 start_code, __u64 start_stack)
{
    return start_code * 0x9e3779b97f4a7c15ULL + start_stack;
}

_Static_assert(sizeof(struct python_stack) <= RUNTIME_MAX_BYTES, "it fits");
_Static_assert(sizeof(struct go_stack) + GO_STACK_MAX_BYTES <= RUNTIME_MAX_BYTES, "it fits");

/* Tells BPF which processes have a runtime that it must read: see bpf/abi/runtimes.h. */
#pragma once

#include "bpf/abi/runtimes.h"
#include "record/code/tracker.h"

struct kernel_bpf;

struct pending_program {
    uint32_t pid;
    struct runtime_program program;
};

struct runtime_programs {
    struct code_tracker *code;
    struct kernel_bpf *skeleton;
    VEC(struct pending_program) pending; /* their execs were still under way */
};

/* Both are borrowed, and `programs` must stay in place. */
void runtime_programs_init(struct runtime_programs *programs, struct code_tracker *code,
                           struct kernel_bpf *skeleton);
void runtime_programs_fini(struct runtime_programs *programs);
/* To be called now and then. */
void runtime_programs_retry(struct runtime_programs *programs);

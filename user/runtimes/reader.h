/*
 * The recorder's side of a runtime: it finds the language's frames in a running process.
 *
 * The process's memory is untrusted, and is read up to two seconds after the stack was copied, when
 * it may have changed or be gone. Nothing of it but names may reach the capture.
 */
#pragma once

#include "base/error.h"
#include "runtimes/managed_names.h"
#include "runtimes/runtime.h"
#include "symbols/unwind/walk.h"

/* Tests and fuzzers give their own. The recorder's fails once a stack has had its budget. */
struct target_memory {
    bool (*read)(void *context, uint64_t address, void *out, size_t size_bytes); /* all or none */
    void *context;
};

/* A 64-bit file of which the process has mapped code. Borrowed for one call. */
struct runtime_file {
    const char *path;
    const char *name; /* without its folder */
    const struct elf_file *elf;
    uint32_t module; /* as in the locations of its code */
    uint64_t bias;   /* from an address as linked to the process's; 0 in `recognizes` */
};

/* A process between two execs, as one runtime sees it. It stays in place until `detach`. */
struct runtime_process {
    uint32_t pid;
    struct target_memory memory;
    struct managed_names *names; /* shared by all processes of the runtime */
    void *state;                 /* the reader's own */
};

/* A stack as it was taken. */
struct thread_stack {
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    const struct stack_copy *copy;
    struct cursor extra;       /* what BPF sent along for the runtime; may be empty */
    uint64_t waiting_tls_base; /* in place of that, of a thread that is still waiting; else 0 */
    uint8_t *sample_flags;     /* a reader may add to them: see enum sample_flags */
};

enum attach_result {
    ATTACH_DONE,
    ATTACH_LATER,    /* it has not started up yet; asked again at a later stack */
    ATTACH_DECLINED, /* the process keeps its native frames */
};

struct runtime_program;

/* Any member may be NULL. Without `recognizes`, none is called. */
struct runtime_reader {
    /* Asked once of each file that any process maps, so it has to be cheap. */
    bool (*recognizes)(const struct runtime_file *file);
    /* Attach to a target as it maps the file or is forked, and not only at its first stack. */
    bool is_eager;
    /*
     * Sets `process->state`, with ATTACH_DONE alone. With ATTACH_DECLINED it may set `why`, such as
     * "Python 3.7 is not a known version", which the user is told once.
     */
    enum attach_result (*attach)(struct runtime_process *process, const struct runtime_file *file,
                                 struct error *why);
    void (*detach)(struct runtime_process *process);

    /* Is offered each frame, innermost first. See struct frame_stepper. */
    enum step_result (*step)(struct runtime_process *process, const struct thread_stack *stack,
                             struct unwind_walk *walk, const struct unwind_code *code);
    /* May then change the frames and `result` at will, within `capacity`. */
    void (*rewrite)(struct runtime_process *process, const struct thread_stack *stack,
                    struct location *frames, size_t capacity, struct unwind_result *result);

    /* Says what BPF is to send as `extra` for this process and its forks. `program` is zeroed. */
    void (*describe_for_bpf)(const struct runtime_process *process,
                             struct runtime_program *program);
    const char *without_bpf; /* like `why`, for a runtime whose frames only BPF can take */
};

#define RUNTIME(tag, folder) extern const struct runtime_reader folder##_reader;
#include "runtimes/table.inc"
#undef RUNTIME

extern const struct runtime_reader *const runtime_reader_table[RUNTIMES];

/* False, with `out` zeroed, unless all of it could be read. */
bool target_read(const struct target_memory *memory, uint64_t address, void *out,
                 size_t size_bytes);
/* Both give 0 for what cannot be read. */
uint64_t target_u64(const struct target_memory *memory, uint64_t address);
uint32_t target_u32(const struct target_memory *memory, uint64_t address);
/* Text that ends with NUL. False, with "", if it cannot be read or does not fit. */
bool target_string(const struct target_memory *memory, uint64_t address, char *out,
                   size_t capacity);

struct runtime_symbol {
    const char *name; /* as the linker has it; lasts as long as the file */
    uint64_t address; /* in the process */
    uint64_t size_bytes;
};

/* Visits, while `visit` gives true, what that section defines: ".dynsym" or ".symtab". */
void runtime_each_symbol(const struct runtime_file *file, const char *section,
                         bool (*visit)(void *context, const struct runtime_symbol *symbol),
                         void *context);
/* A function or a variable, in .dynsym or else in .symtab. All zero if there is none. */
struct runtime_symbol runtime_find_symbol(const struct runtime_file *file, const char *name);

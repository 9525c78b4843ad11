/* The names of one process's code objects. Zero-initialised is empty. */
#pragma once

#include "bpf/abi/python.h"
#include "runtimes/reader.h"

struct code_names {
    struct map by_frame; /* a location's offset + 1 */
    uint64_t code_type;  /* the address of that type, once it has been met */
};

/* In no module unless the frame's code object is still what it was when the stack was taken. */
struct location code_names_find(struct code_names *names, const struct runtime_process *process,
                                const struct python_layout *layout,
                                const struct python_frame *frame);
/* For a thread that is waiting, and whose frames therefore hold still. False if it has none. */
bool python_walk_waiting(const struct target_memory *memory, const struct python_process *process,
                         uint64_t tls_base, struct python_stack *stack);

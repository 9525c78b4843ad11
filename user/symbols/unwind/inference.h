/*
 * Works out unwind rules from machine code, for files such as musl that have neither tables nor
 * frame pointers. Such a rule may be wrong, so the caller that it leads to must be checked.
 * Each of these reads a bounded amount of a 64-bit file.
 */
#pragma once

#include "symbols/elf/file.h"
#include "symbols/unwind/frame_program.h"

/* `offset` is that of the next instruction to run. Each is false if the code does not tell. */
bool infer_from_epilogue(const struct elf_file *file, uint64_t offset, bool is_return_address,
                         struct frame_row *row);
/* For a function that never returns. It searches for the function's start, which costs more. */
bool infer_from_prologue(const struct elf_file *file, uint64_t offset, struct frame_row *row);
/* For the code that a signal handler returns to. */
bool infer_signal_frame(const struct elf_file *file, uint64_t offset, struct frame_row *row);

enum call_kind {
    CALL_KIND_NONE,
    CALL_KIND_DIRECT,
    CALL_KIND_INDIRECT,
};

/* The call instruction that ends at `offset`. */
enum call_kind code_call_before(const struct elf_file *file, uint64_t offset);
/* Where the code ends that can be reached from `start`; `limit` if that cannot be told. */
uint64_t code_reachable_end(const struct elf_file *file, uint64_t start, uint64_t limit);

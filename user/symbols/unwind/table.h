/*
 * A file's unwind rules, from its .eh_frame, its .debug_frame or its code. The rule is kept for
 * each address, as stacks meet the same ones again and again. For one thread at a time.
 */
#pragma once

#include "symbols/unwind/inference.h"

enum inference {
    INFER_AT_INSTRUCTION, /* from the epilogue, where the thread was interrupted */
    INFER_AFTER_CALL,     /* from the epilogue, at a return address */
    INFER_FROM_PROLOGUE,
    INFERENCES
};

struct go_table;
struct unwind_table;

/* `file` must outlive the table. Nothing is read yet. */
struct unwind_table *unwind_table_new(const struct elf_file *file);
void unwind_table_free(struct unwind_table *table);

/* NULL if the file does not say. Valid until the next call. */
const struct frame_rule *unwind_table_rule(struct unwind_table *table, uint64_t offset);
/* Never NULL. It has no functions unless the file is a Go program. */
const struct go_table *unwind_table_go(struct unwind_table *table);
/* Likewise, from the code. `offset` is that of the next instruction to run. */
const struct frame_rule *unwind_table_infer(struct unwind_table *table, enum inference how,
                                            uint64_t offset);
enum call_kind unwind_table_call_before(struct unwind_table *table, uint64_t offset);
/* Whether `offset` is in the few instructions at the file's entry point, which have no caller. */
bool unwind_table_is_entry(const struct unwind_table *table, uint64_t offset);

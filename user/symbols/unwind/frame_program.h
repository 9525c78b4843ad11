/*
 * Runs an .eh_frame entry's program as far as one address. libdw can do this too, but it allocates
 * by the register numbers that a program names: gigabytes for a few bytes of any process's file.
 */
#pragma once

#include "symbols/elf/eh_frame.h"
#include "symbols/unwind/frame_rule.h"

/* The rules at one address. That of a register is VALUE_NONE if it is unchanged or undefined. */
struct frame_row {
    struct value_rule cfa;
    struct value_rule registers[UNWIND_REGISTERS];
};

/* False if the program is malformed or over a limit. The row points into the section. */
bool frame_program_run(const struct eh_frame_common *common, const struct eh_frame_entry *entry,
                       uint64_t address, struct frame_row *row);

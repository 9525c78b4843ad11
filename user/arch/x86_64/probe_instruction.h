/* Decodes a 64-bit instruction as far as placing a uprobe on it requires. */
#pragma once

#include "arch/x86_64/registers.h"

/* Beside x86's sixteen condition codes: the branch is unconditional. */
#define CONDITION_ALWAYS 16
#define OPERAND_NO_REGISTER UNWIND_REGISTERS

enum instruction_flow {
    FLOW_FALLS_THROUGH,
    FLOW_CALLS,
    FLOW_RETURNS,
    FLOW_JUMPS_DIRECT,
    FLOW_JUMPS_INDIRECT,
};

/* base + (index << shift) + displacement */
struct jump_operand {
    uint8_t base; /* enum unwind_register, or OPERAND_NO_REGISTER */
    uint8_t index;
    uint8_t shift;
    int32_t displacement;
    bool in_memory;  /* the target is the word at that address */
    bool is_global;  /* addressed by rip or a segment, as a GOT entry is */
    bool is_notrack; /* has the prefix that compilers give only to a switch */
};

struct probe_instruction {
    enum instruction_flow flow;
    uint8_t size_bytes;
    uint8_t condition;
    bool kernel_can_step;        /* out of line, as it must under a uprobe */
    bool traps;                  /* so stepping it would fail, or harm the target */
    bool is_exotic_branch;       /* far, or on a condition that the flags do not decide */
    uint64_t jump_distance;      /* FLOW_JUMPS_DIRECT: from the instruction's end, wrapping */
    struct jump_operand operand; /* FLOW_JUMPS_INDIRECT */
};

/* False if `code` does not begin with a whole, valid instruction. */
bool probe_instruction_decode(const uint8_t *code, size_t size_bytes,
                              struct probe_instruction *out);
/* Whether a branch on `condition` is taken with these RFLAGS. */
bool branch_condition_holds(uint8_t condition, uint64_t flags);

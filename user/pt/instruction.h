/* What an instruction does to the flow of control. */
#pragma once

#include "pt/packets.h"

#define INSTRUCTION_MAX_BYTES 15

enum flow_kind {
    FLOW_MISSING, /* its bytes are not all there */
    FLOW_INVALID,
    FLOW_NEXT,
    FLOW_WRITE, /* ptwrite */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_CONDITION,
    FLOW_RETURN,
    FLOW_INDIRECT_JUMP, /* far jumps too */
    FLOW_INDIRECT_CALL,
    FLOW_SYSCALL,
    FLOW_TRAP,   /* other far calls, such as int3 */
    FLOW_RESUME, /* iret, sysret and other far returns */
};

struct pt_instruction {
    enum flow_kind flow;
    uint64_t next_ip;
    uint64_t target; /* of a jump, a call or a condition */
};

/* A call to the next instruction only reads the program counter, and no return is matched to it. */
static inline bool leaves_return_address(enum flow_kind flow, uint64_t next_ip, uint64_t target)
{
    return flow == FLOW_INDIRECT_CALL || (flow == FLOW_CALL && target != next_ip);
}

struct pt_instruction instruction_read(const uint8_t *code, size_t code_bytes, uint64_t ip,
                                       enum code_mode mode);
/* The same, slowly. */
struct pt_instruction instruction_read_with_zydis(const uint8_t *code, size_t code_bytes,
                                                  uint64_t ip, enum code_mode mode);

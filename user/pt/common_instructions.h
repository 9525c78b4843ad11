/* Reads the 64-bit instructions that compilers use most, about ten times as fast as Zydis. */
#pragma once

#include "pt/instruction.h"

/*
 * Needs INSTRUCTION_MAX_BYTES at `code`. Gives what Zydis would, or FLOW_INVALID for an instruction
 * that is left to Zydis.
 */
struct pt_instruction common_instruction_read(const uint8_t *code, uint64_t ip);

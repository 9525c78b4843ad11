#include "arch/x86_64/probe_instruction.h"

#include <Zydis/Zydis.h>

/* The kernel refuses these prefixes, and some versions take a vector opcode for a jump's. */
static bool kernel_can_step(const ZydisDecodedInstruction *is)
{
    static const uint8_t refused[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0}; /* es, cs, ss, ds, lock */
    for (size_t i = 0; i < is->raw.prefix_count; i++)
        if (memchr(refused, is->raw.prefixes[i].value, sizeof(refused)))
            return false;
    return is->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
}

/* Stepping a pushf saves the trap flag, so the popf that follows would kill the target. */
static bool traps(const ZydisDecodedInstruction *is)
{
    const ZydisInstructionCategory category = is->meta.category;
    return category == ZYDIS_CATEGORY_INTERRUPT || category == ZYDIS_CATEGORY_SYSTEM ||
           category == ZYDIS_CATEGORY_SYSCALL || category == ZYDIS_CATEGORY_IO ||
           is->mnemonic == ZYDIS_MNEMONIC_UD2 || is->mnemonic == ZYDIS_MNEMONIC_UD1 ||
           is->mnemonic == ZYDIS_MNEMONIC_PUSHF || is->mnemonic == ZYDIS_MNEMONIC_PUSHFQ;
}

static uint8_t register_number(ZydisRegister name)
{
    static const uint8_t numbers[] = {UNWIND_AX,  UNWIND_CX,  UNWIND_DX,  UNWIND_BX,
                                      UNWIND_SP,  UNWIND_BP,  UNWIND_SI,  UNWIND_DI,
                                      UNWIND_R8,  UNWIND_R9,  UNWIND_R10, UNWIND_R11,
                                      UNWIND_R12, UNWIND_R13, UNWIND_R14, UNWIND_R15};
    return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15
               ? numbers[name - ZYDIS_REGISTER_RAX]
               : OPERAND_NO_REGISTER;
}

static struct jump_operand operand_of(const ZydisDecodedInstruction *is,
                                      const ZydisDecodedOperand *operand)
{
    const bool is_notrack = is->attributes & ZYDIS_ATTRIB_HAS_NOTRACK;
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return (struct jump_operand){.base = register_number(operand->reg.value),
                                     .index = OPERAND_NO_REGISTER,
                                     .is_notrack = is_notrack};
    return (struct jump_operand){
        .base = register_number(operand->mem.base),
        .index = register_number(operand->mem.index),
        .shift = (uint8_t)__builtin_ctz(operand->mem.scale ? operand->mem.scale : 1),
        .displacement = (int32_t)operand->mem.disp.value,
        .in_memory = true,
        .is_global =
            operand->mem.base == ZYDIS_REGISTER_RIP || is->attributes & ZYDIS_ATTRIB_HAS_SEGMENT,
        .is_notrack = is_notrack,
    };
}

static enum instruction_flow flow_of(const ZydisDecodedInstruction *is,
                                     const ZydisDecodedOperand *operand)
{
    if (is->meta.branch_type == ZYDIS_BRANCH_TYPE_NONE)
        return FLOW_FALLS_THROUGH;
    if (is->meta.category == ZYDIS_CATEGORY_CALL)
        return FLOW_CALLS;
    if (is->meta.category == ZYDIS_CATEGORY_RET)
        return FLOW_RETURNS;
    return operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? FLOW_JUMPS_DIRECT : FLOW_JUMPS_INDIRECT;
}

bool probe_instruction_decode(const uint8_t *code, size_t size_bytes, struct probe_instruction *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size_bytes, &is, operands)))
        return false;
    const bool is_conditional = is.meta.category == ZYDIS_CATEGORY_COND_BR;
    const bool tests_flags = is.opcode >> 4 == 0x7 || is.opcode >> 4 == 0x8;
    *out = (struct probe_instruction){
        .flow = flow_of(&is, operands),
        .size_bytes = is.length,
        .condition = is_conditional ? is.opcode & 0xf : CONDITION_ALWAYS,
        .kernel_can_step = kernel_can_step(&is),
        .traps = traps(&is),
        .is_exotic_branch =
            is.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || (is_conditional && !tests_flags),
    };
    if (out->flow == FLOW_JUMPS_DIRECT)
        out->jump_distance = operands[0].imm.value.u;
    else if (out->flow == FLOW_JUMPS_INDIRECT)
        out->operand = operand_of(&is, operands);
    return true;
}

/* Condition codes come in pairs, the odd one being the opposite. */
bool branch_condition_holds(uint8_t condition, uint64_t flags)
{
    const bool carry = flags & 0x1, parity = flags & 0x4, zero = flags & 0x40, sign = flags & 0x80,
               overflow = flags & 0x800;
    const bool less = sign != overflow;
    const bool tests[] = {overflow, carry, zero, carry || zero, sign, parity, less, less || zero};
    return condition == CONDITION_ALWAYS || tests[condition / 2] != condition % 2;
}

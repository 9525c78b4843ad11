#include "pt/instruction.h"

#include "pt/common_instructions.h"

#include <Zydis/Zydis.h>

#define LEGACY_SYSCALL_VECTOR 0x80
#define FRED_RETURN_BYTES 4

static enum flow_kind flow_of_call_or_jump(const ZydisDecodedInstruction *decoded)
{
    const bool is_call = decoded->mnemonic == ZYDIS_MNEMONIC_CALL;
    if (decoded->raw.imm[0].is_relative)
        return is_call ? FLOW_CALL : FLOW_JUMP;
    if (!is_call)
        return FLOW_INDIRECT_JUMP;
    return decoded->opcode == 0xff && decoded->raw.modrm.reg == 2 ? FLOW_INDIRECT_CALL : FLOW_TRAP;
}

static enum flow_kind flow_of(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_JMP:
        return flow_of_call_or_jump(decoded);
    case ZYDIS_MNEMONIC_RET:
        return decoded->opcode == 0xc2 || decoded->opcode == 0xc3 ? FLOW_RETURN : FLOW_RESUME;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
        return FLOW_SYSCALL;
    case ZYDIS_MNEMONIC_INT:
        return decoded->raw.imm[0].value.u == LEGACY_SYSCALL_VECTOR ? FLOW_SYSCALL : FLOW_TRAP;
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_INTO:
    case ZYDIS_MNEMONIC_VMCALL:
        return FLOW_TRAP;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_UIRET:
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME:
        return FLOW_RESUME;
    case ZYDIS_MNEMONIC_PTWRITE:
        return FLOW_WRITE;
    case ZYDIS_MNEMONIC_XBEGIN: /* its target is reached by an abort, which has packets */
        return FLOW_NEXT;
    default:
        return decoded->raw.imm[0].is_relative ? FLOW_CONDITION : FLOW_NEXT;
    }
}

/* ERETS and ERETU, which take the place of iret and sysret, and which Zydis 4.0 lacks. */
static bool is_fred_return(const uint8_t *code, size_t code_bytes)
{
    return code_bytes >= FRED_RETURN_BYTES && (code[0] == 0xf2 || code[0] == 0xf3) &&
           code[1] == 0x0f && code[2] == 0x01 && code[3] == 0xca;
}

static bool set_up(ZydisDecoder *decoder, enum code_mode mode)
{
    static const struct {
        ZydisMachineMode machine;
        ZydisStackWidth stack;
    } MODES[] = {
        [MODE_16_BIT] = {ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_STACK_WIDTH_16},
        [MODE_64_BIT] = {ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64},
        [MODE_32_BIT] = {ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32},
    };
    return mode != MODE_UNKNOWN &&
           ZYAN_SUCCESS(ZydisDecoderInit(decoder, MODES[mode].machine, MODES[mode].stack)) &&
           ZYAN_SUCCESS(ZydisDecoderEnableMode(decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE));
}

struct pt_instruction instruction_read_with_zydis(const uint8_t *code, size_t code_bytes,
                                                  uint64_t ip, enum code_mode mode)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    if (!code_bytes)
        return (struct pt_instruction){.flow = FLOW_MISSING};
    if (mode == MODE_64_BIT && is_fred_return(code, code_bytes))
        return (struct pt_instruction){.flow = FLOW_RESUME, .next_ip = ip + FRED_RETURN_BYTES};
    if (!set_up(&decoder, mode))
        return (struct pt_instruction){.flow = FLOW_INVALID};
    const ZyanStatus status =
        ZydisDecoderDecodeInstruction(&decoder, NULL, code, code_bytes, &decoded);
    if (!ZYAN_SUCCESS(status))
        return (struct pt_instruction){.flow = status == ZYDIS_STATUS_NO_MORE_DATA ? FLOW_MISSING
                                                                                   : FLOW_INVALID};
    const uint64_t next_ip = ip + decoded.length;
    const uint64_t target = next_ip + decoded.raw.imm[0].value.u;
    return (struct pt_instruction){flow_of(&decoded), next_ip,
                                   mode == MODE_64_BIT ? target : (uint32_t)target};
}

struct pt_instruction instruction_read(const uint8_t *code, size_t code_bytes, uint64_t ip,
                                       enum code_mode mode)
{
    if (mode == MODE_64_BIT && code_bytes >= INSTRUCTION_MAX_BYTES) {
        const struct pt_instruction common = common_instruction_read(code, ip);
        if (common.flow != FLOW_INVALID)
            return common;
    }
    return instruction_read_with_zydis(code, code_bytes, ip, mode);
}

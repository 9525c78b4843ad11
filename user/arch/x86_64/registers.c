#include "arch/x86_64/registers.h"

#include <asm/perf_regs.h>

/* perf's number for each register, in the order of enum unwind_register. */
static const uint8_t PERF_REGISTERS[UNWIND_REGISTERS] = {
    PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
    PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
    PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
    PERF_REG_X86_R15, PERF_REG_X86_IP,
};

uint64_t registers_perf_mask(uint32_t wanted)
{
    uint64_t mask = 0;
    for (size_t i = 0; i < UNWIND_REGISTERS; i++)
        if (wanted & UNWIND_BIT(i))
            mask |= UINT64_C(1) << PERF_REGISTERS[i];
    return mask;
}

struct unwind_registers registers_from_perf(struct cursor values, uint64_t mask)
{
    uint64_t by_number[PERF_REG_X86_64_MAX] = {0};
    for (size_t number = 0; number < ARRAY_SIZE(by_number); number++)
        if (mask >> number & 1)
            by_number[number] = cursor_u64(&values);
    struct unwind_registers registers = {0};
    for (size_t i = 0; i < UNWIND_REGISTERS; i++) {
        registers.values[i] = by_number[PERF_REGISTERS[i]];
        registers.valid |= mask >> PERF_REGISTERS[i] & 1 ? UNWIND_BIT(i) : 0;
    }
    return registers;
}

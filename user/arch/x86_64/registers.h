/* The general registers, as the unwinder and perf number them. */
#pragma once

#include "base/cursor.h"

/* DWARF's numbers for x86-64, which are neither perf's nor the processor's. */
enum unwind_register {
    UNWIND_AX,
    UNWIND_DX,
    UNWIND_CX,
    UNWIND_BX,
    UNWIND_SI,
    UNWIND_DI,
    UNWIND_BP,
    UNWIND_SP,
    UNWIND_R8,
    UNWIND_R9,
    UNWIND_R10,
    UNWIND_R11,
    UNWIND_R12,
    UNWIND_R13,
    UNWIND_R14,
    UNWIND_R15,
    UNWIND_IP,
    UNWIND_REGISTERS
};

#define UNWIND_BIT(register_number) (UINT32_C(1) << (register_number))
#define UNWIND_ALL_REGISTERS (UNWIND_BIT(UNWIND_REGISTERS) - 1)

struct unwind_registers {
    uint64_t values[UNWIND_REGISTERS]; /* by enum unwind_register */
    uint32_t valid;                    /* UNWIND_BIT of each; ip and sp at least */
};

/* The sample_regs_user that asks perf for the registers in `wanted`, a set of UNWIND_BIT. */
uint64_t registers_perf_mask(uint32_t wanted);
/* `values` are those of a perf sample whose event had `mask` as its sample_regs_user. */
struct unwind_registers registers_from_perf(struct cursor values, uint64_t mask);

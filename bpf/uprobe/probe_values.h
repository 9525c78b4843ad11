/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reads the value that a breakpoint's cookie asks for. */
#pragma once

#include "bpf/lib/common.h"

#include "bpf/abi/go.h"
#include "bpf/abi/probes.h"

#define JMP_BUF_SP_OFFSET 48
#define POINTER_GUARD_OFFSET 0x30
#define POINTER_ROTATION 17

static __always_inline __u64 register_value(const struct user_registers *registers, __u32 number)
{
    __u64 value = 0;
    if (number != PROBE_NO_REGISTER)
        bpf_probe_read_kernel(&value, sizeof(value), (const __u64 *)registers + number);
    return value;
}

static __always_inline __u64 user_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

/* The goroutine that hit the breakpoint, or 0. Go's code keeps it in r14. */
static __always_inline __u64 goroutine_of(const struct user_registers *registers,
                                          union probe_cookie cookie, __u64 *stack_shift)
{
    *stack_shift = 0;
    if (!cookie.is_go)
        return 0;
    const __u64 g = registers->r14, sp = registers->sp;
    const __u64 end = user_word(g + __builtin_offsetof(struct go_g, stack_end));
    if (sp < user_word(g + __builtin_offsetof(struct go_g, stack_start)) || sp >= end)
        return 0;
    *stack_shift = end - GOROUTINE_STACK_END;
    return g;
}

static __always_inline __u64 value_of(const struct user_registers *registers,
                                      const struct task_struct *task, union probe_cookie cookie)
{
    if (cookie.value == PROBE_VALUE_FLAGS)
        return registers->flags;
    if (cookie.value == PROBE_VALUE_LONGJMP_SP) {
        const __u64 mangled = user_word(registers->di + JMP_BUF_SP_OFFSET);
        return (mangled >> POINTER_ROTATION | mangled << (64 - POINTER_ROTATION)) ^
               user_word(BPF_CORE_READ(task, thread.fsbase) + POINTER_GUARD_OFFSET);
    }
    const __u64 operand = register_value(registers, cookie.base) +
                          (register_value(registers, cookie.index) << cookie.shift) +
                          cookie.displacement;
    return cookie.value == PROBE_VALUE_OPERAND ? operand : user_word(operand);
}

/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * For `--syscalls waits`: names the syscall of a target that leaves its CPU, from the registers
 * that the kernel saved at the entry. No syscall tracepoint is needed, so no other process pays.
 */
#pragma once

#include "bpf/kernel/evidence.h"
#include "bpf/kernel/task_fields.h"

/* The saved rax holds this, -ENOSYS, from a syscall's entry until it has a result. */
#define NO_RESULT_YET (-38ULL)

/* A part of struct user_registers. */
struct call_registers {
    __u64 bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
};

/* False outside a syscall: an interrupt or a fault saves -1 as the number. */
static __always_inline bool read_call_registers(const struct task_struct *task,
                                                struct call_registers *registers)
{
    return !(TASK_READ(task, flags) & PF_IO_WORKER) &&
           !bpf_probe_read_kernel(registers, sizeof(*registers), &user_registers_of(task)->bx) &&
           (__s32)registers->orig_ax >= 0 && registers->ax == NO_RESULT_YET;
}

/*
 * A loop's calls all have the same registers, so those cannot tell one call that waits twice from
 * two calls. But a switch-out marks the task's FPU registers as saved, and the mark stays until it
 * returns to user mode. Kernel code that borrows the FPU sets the mark too, so the arguments and
 * the task's count of reads and writes must also be as they were.
 */
static __always_inline bool continue_call(struct open_call *call, const struct task_struct *task,
                                          const struct call_registers *registers, __u32 number)
{
    __u64 sum = registers->di + 3 * registers->si + 5 * registers->dx + 7 * registers->cx;
    if (bpf_core_field_exists(task->ioac.syscw))
        sum += 11 * (TASK_READ(task, ioac.syscr) + TASK_READ(task, ioac.syscw));
    const __u32 fingerprint = sum ^ sum >> 32;
    if (call->is_open && call->number == number && call->fingerprint == fingerprint &&
        TASK_READ(task, thread_info.flags) & TIF_NEED_FPU_LOAD_BITS)
        return true;
    *call = (struct open_call){.number = number,
                               .fingerprint = fingerprint,
                               .is_open = true,
                               .fault_since_ns = call->fault_since_ns,
                               .is_reclaiming = call->is_reclaiming};
    return false;
}

/* Sends the outgoing target's syscall, if it is in one, and makes that the CPU's open call. */
VERIFIED_ONCE int send_saved_call(__u32 tid)
{
    const struct task_struct *task = current_task();
    struct cpu_state *cpu = own_cpu_state();
    if (!settings.waits_only || !cpu)
        return 0;
    struct call_registers registers;
    if (!read_call_registers(task, &registers)) {
        cpu->call.is_open = false;
        return 0;
    }
    const bool is_i386 = TASK_READ(task, thread_info.status) & TS_COMPAT;
    const __u32 number = registers.orig_ax | (is_i386 ? RECORD_SYSCALL_I386 : 0);
    const bool is_same = continue_call(&cpu->call, task, &registers, number);
    cpu->call.fd = registers.di;

    struct ring_slot slot;
    struct record_syscall_enter *record = record_reserve(cpu, &slot);
    if (!record)
        return 0;
    record->tid = tid;
    record->number = number;
    record->args[0] = is_i386 ? (__u32)registers.bx : registers.di;
    record->args[1] = is_i386 ? (__u32)registers.cx : registers.si;
    record->args[2] = is_i386 ? (__u32)registers.dx : registers.dx;
    record->args[3] = is_i386 ? (__u32)registers.si : registers.r10;
    record_submit(&slot, record, is_same ? RECORD_SYSCALL_WAITS_AGAIN : RECORD_SYSCALL_WAITS,
                  RECORD_WORDS(*record));
    return 0;
}

/* As a target gets the CPU after a long wait in `call`: sends the file that it waited for. */
static __always_inline void explain_saved_call(const struct open_call *call,
                                               const struct task_struct *task, identity_t identity,
                                               __u64 now_ns)
{
    __u64 number = call->number;
    barrier_var(number);
    if (call->is_open && call->was_uninterruptible && number < SYSCALL_TABLE_SIZE &&
        settings.syscall_takes_fd[number])
        send_file(address_of(task), identity, call->fd, now_ns - 1);
}

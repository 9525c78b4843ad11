// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The target's system calls. Every process on the machine pays for the way to the first return. */
#include "bpf/kernel/evidence.h"
#include "bpf/kernel/sockets.h"
#include "bpf/kernel/stacks.h"
#include "bpf/kernel/stops.h"

#define SYSCALL_WRITE 1
/* "FROZEN" and "THAWED", which may have a newline after them. */
#define FREEZER_STATE_BYTES 6

/*
 * The syscall instruction leaves its return address in rcx, which spares most calls a read of
 * the flag that "int 0x80" and the 32-bit entries set.
 */
static __always_inline bool is_i386_call(const struct pt_regs *regs)
{
    if (regs->cx == regs->ip && (__u16)regs->cs == USER_CS_64)
        return false;
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    return BPF_CORE_READ(task, thread_info.status) & TS_COMPAT;
}

/* For unreported_arrival_ns. */
static __always_inline void note_first_call(struct cpu_state *cpu, __u64 now_ns)
{
    if (!cpu->first_call_ns)
        cpu->first_call_ns = now_ns;
}

SUBPROGRAM int enter_syscall(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    const identity_t task = cpu ? identify_current() : 0;
    if (!cpu || !(task & IDENTITY_TARGET))
        return 0;

    struct ring_slot slot;
    struct record_syscall_enter *record = record_reserve(cpu, &slot);
    const struct pt_regs *regs = (const struct pt_regs *)args[0];
    const __u64 number = args[1];
    const bool is_i386 = is_i386_call(regs);
    note_first_call(cpu, slot.time_ns);
    cpu->call = (struct open_call){.start_ns = slot.time_ns,
                                   .number = number | (is_i386 ? RECORD_SYSCALL_I386 : 0),
                                   .is_open = true};
    if (!record)
        return 0;
    record->number = cpu->call.number;
    __u64 arg_count = RECORD_SYSCALL_ARGS;
    record->tid = identity_id(task);
    if (is_i386) {
        record->args[0] = (__u32)regs->bx;
        record->args[1] = (__u32)regs->cx;
        record->args[2] = (__u32)regs->dx;
        record->args[3] = (__u32)regs->si;
    } else {
        record->args[0] = regs->di;
        record->args[1] = regs->si;
        record->args[2] = regs->dx;
        record->args[3] = regs->r10;
        if (number < SYSCALL_TABLE_SIZE)
            arg_count = settings.syscall_arg_counts[number];
    }
    record_submit(&slot, record, RECORD_SYSCALL_ENTER,
                  RECORD_WORDS(*record) - RECORD_SYSCALL_ARGS + arg_count);
    return 0;
}

/* The work is in a function of its own, so that others' syscalls save no registers for it. */
SEC("tp_btf/sys_enter")
int on_syscall_enter(const __u64 *args)
{
    return is_known_bystander() ? 0 : enter_syscall(args);
}

static __always_inline void explain_slow_call(struct cpu_state *cpu, identity_t task,
                                              const struct pt_regs *regs)
{
    const __u64 number = regs->orig_ax;
    if (cpu->call.was_uninterruptible && number < SYSCALL_TABLE_SIZE &&
        settings.syscall_takes_fd[number] && !is_i386_call(regs))
        send_file(bpf_get_current_task(), task, regs->di, bpf_ktime_get_ns());
    if (settings.wait_stacks)
        send_user_stack(task, cpu->call.long_wait_since_ns);
}

static __always_inline bool may_have_written_freezer(const __u64 *args)
{
    return freezer_count && args[1] - FREEZER_STATE_BYTES <= 1 &&
           ((const struct pt_regs *)args[0])->orig_ax == SYSCALL_WRITE;
}

SUBPROGRAM int exit_syscall(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    const identity_t task = cpu ? identify_current() : 0;
    const struct pt_regs *regs = (const struct pt_regs *)args[0];
    if (may_have_written_freezer(args))
        poll_freezers((int)regs->di);
    if (!cpu || !(task & IDENTITY_TARGET))
        return 0;
    if (cpu->call.long_wait_since_ns)
        explain_slow_call(cpu, task, regs);
    if (sockets_need_syscalls() && (__s64)args[1] > 0 && !is_i386_call(regs))
        note_socket_syscall(address_of(regs), args[1]);

    struct ring_slot slot;
    struct record_syscall_exit *record = record_reserve(cpu, &slot);
    note_first_call(cpu, slot.time_ns);
    check_syscall_triggers(&cpu->call, identity_id(task), slot.time_ns);
    cpu->call = (struct open_call){0};
    if (!record)
        return 0;
    record->tid = identity_id(task);
    record->number = regs->orig_ax | (is_i386_call(regs) ? RECORD_SYSCALL_I386 : 0);
    record->result = (__s64)args[1];
    record_submit(&slot, record, RECORD_SYSCALL_EXIT, RECORD_WORDS(*record));
    return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_exit(const __u64 *args)
{
    return is_known_bystander() && !may_have_written_freezer(args) ? 0 : exit_syscall(args);
}

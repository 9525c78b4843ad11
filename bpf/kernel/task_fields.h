/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Members of task_struct that have moved or changed. Each needs a tracepoint's own pointer. */
#pragma once

#include "bpf/kernel/cpu_state.h"

static __always_inline __u32 task_state(const struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return ((const struct task_struct___old *)task)->state;
}

static __always_inline __u32 task_cpu(const struct task_struct *task)
{
    if (bpf_core_field_exists(task->thread_info.cpu))
        return task->thread_info.cpu;
    return ((const struct task_struct___old *)task)->cpu;
}

static __always_inline bool task_has_frozen_bit(const struct task_struct *task)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the macro covers every size */
    return bpf_core_field_exists(task->frozen) && BPF_CORE_READ_BITFIELD(task, frozen);
}

/*
 * For a task that waits for I/O. Pressure accounting, where it is on, marks the waits for a page
 * that was evicted while in use. It also marks reclaim and compaction, which set PF_MEMALLOC.
 */
static __always_inline bool task_waits_for_refault(const struct task_struct *task)
{
    if (!bpf_core_field_exists(task->in_memstall))
        return false;
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the macro covers every size */
    return BPF_CORE_READ_BITFIELD(task, in_memstall) & ~(task->flags / PF_MEMALLOC) & 1;
}

/* For a task that has PF_WQ_WORKER. Any pointer will do. */
static __always_inline const struct worker *worker_of(const struct task_struct *task)
{
    const struct kthread *kthread =
        bpf_core_field_exists(task->worker_private)
            ? BPF_CORE_READ(task, worker_private)
            : (const void *)BPF_CORE_READ((const struct task_struct___old *)task, set_child_tid);
    return BPF_CORE_READ(kthread, data);
}

static __always_inline bool has_task_pt_regs(void)
{
    return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs);
}

/* Typed, like a tracepoint's pointer, wherever user_registers_of needs it to be. */
static __always_inline const struct task_struct *current_task(void)
{
    if (has_task_pt_regs())
        return bpf_get_current_task_btf();
    return (const struct task_struct *)bpf_get_current_task();
}

/* Reads a member of what current_task gave, or of a tracepoint's pointer. */
#define TASK_READ(task, member) (has_task_pt_regs() ? (task)->member : BPF_CORE_READ(task, member))

/* To be read with bpf_probe_read_kernel. They lie at the top of the kernel stack. */
static __always_inline const struct pt_regs *user_registers_of(const struct task_struct *task)
{
    if (has_task_pt_regs())
        return (const struct pt_regs *)bpf_task_pt_regs((struct task_struct *)task);
    return (const struct pt_regs *)((const char *)BPF_CORE_READ(task, stack) + KERNEL_STACK_BYTES -
                                    bpf_core_type_size(struct pt_regs));
}

/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Recovers the times of wake-ups and switch-ins whose tracepoints did not fire.
 *
 * Some kernels run no tracing program while certain tasks are on the CPU. The wake-ups from
 * interrupts during that time go unreported, and so does the switch to the next task. That next
 * task's own scheduler statistics still say when it got the CPU, and how long it was queued.
 */
#pragma once

#include "bpf/kernel/cpu_rings.h"
#include "bpf/kernel/task_fields.h"

static __always_inline bool kernel_has_sched_info(void)
{
    return bpf_core_field_exists(((struct task_struct *)0)->sched_info.last_arrival) &&
           bpf_core_field_exists(((struct task_struct *)0)->se.cfs_rq);
}

/* The clock of the scheduler's statistics, which is fresh only during a switch. */
static __always_inline __u64 run_queue_clock_ns(const struct task_struct *task)
{
    return BPF_CORE_READ(task, se.cfs_rq, rq, clock);
}

/* When the task that is leaving this CPU got it, given that no switch said so; 0 if unknown. */
VERIFIED_ONCE __u64 unreported_arrival_ns(__u64 task_address, __u64 now_ns)
{
    const struct task_struct *task = (const struct task_struct *)task_address;
    const struct cpu_state *cpu = own_cpu_state();
    if (!kernel_has_sched_info() || !cpu)
        return 0;
    const __u64 arrival_ns = BPF_CORE_READ(task, sched_info.last_arrival);
    const __u64 ran_ns = run_queue_clock_ns(task) - arrival_ns;
    if (!arrival_ns || ran_ns >= now_ns - cpu->switched_ns)
        return 0;
    /* The two clocks are read microseconds apart, which must not put a syscall first. */
    const __u64 latest_ns = (cpu->first_call_ns ? cpu->first_call_ns : now_ns) - 1;
    return now_ns - ran_ns < latest_ns ? now_ns - ran_ns : latest_ns;
}

/* At a switch-out. `task` must suit TASK_READ. */
static __always_inline void note_queue_statistics(struct watch *watch,
                                                  const struct task_struct *task)
{
    if (!kernel_has_sched_info())
        return;
    watch->run_delay_ns = TASK_READ(task, sched_info.run_delay);
    watch->migration_count = TASK_READ(task, se.nr_migrations);
}

/* How long a task has been queued since its last switch-out; 0 if unknown. */
static __always_inline __u64 unreported_queued_ns(const struct watch *watch,
                                                  const struct task_struct *task)
{
    if (!kernel_has_sched_info() || !watch->run_delay_ns)
        return 0;
    /* A sleeper whose dequeue is delayed can be migrated, and then counts as queued. */
    if (watch->migration_count != (__u32)BPF_CORE_READ(task, se.nr_migrations))
        return 0;
    /* Where a quota holds whole queues, we lack the reading that would show throttling. */
    if (!bpf_core_field_exists(task->throttled) && BPF_CORE_READ(task, se.parent))
        return 0;
    const __u64 since_ns = BPF_CORE_READ(task, sched_info.last_queued);
    return BPF_CORE_READ(task, sched_info.run_delay) - watch->run_delay_ns +
           (since_ns ? run_queue_clock_ns(task) - since_ns : 0);
}

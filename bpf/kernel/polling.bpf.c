// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Looks, at each timer interrupt, at what changes with no tracepoint. */
#include "bpf/kernel/priorities.h"
#include "bpf/kernel/stops.h"

static __always_inline int poll(void)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    if (freezer_count)
        poll_freezers(-1);

    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const __u32 tid = identity_id(recall_current());
    if (!tid || BPF_CORE_READ(task, flags) & PF_EXITING)
        return 0;
    const struct priority_reading now = {bpf_ktime_get_ns(), tid, (__s16)BPF_CORE_READ(task, prio),
                                         BPF_CORE_READ(task, policy), recording};
    /* Also once in each epoch, as a task's switch-in may be older than a flight recorder's window.
     */
    if (priority_differs(&cpu->priority, tid, now.priority, now.policy) ||
        cpu->priority.epoch != now.epoch)
        report_priority(&cpu->priority, tid, now.priority, now.policy, now.time_ns);
    cpu->priority = now;
    return 0;
}

SEC("tp_btf/local_timer_entry")
int on_timer_poll(UNUSED const __u64 *args)
{
    return poll();
}

/* See on_hrtimer_entry. */
SEC("?tp_btf/hrtimer_expire_entry")
int on_hrtimer_poll(UNUSED const __u64 *args)
{
    return poll();
}

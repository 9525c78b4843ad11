// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The crash trigger, which needs a program of its own. It is loaded only if that is set. */
#include "bpf/kernel/triggers.h"

#include "bpf/kernel/stacks.h"

#define SIGKILL 9
#define SIGNAL_BIT(number) (1ULL << (number))
/* SIGCHLD, SIGCONT, the four that stop, SIGURG and SIGWINCH. */
#define HARMLESS_BY_DEFAULT (SIGNAL_BIT(24) - SIGNAL_BIT(17) | SIGNAL_BIT(28))

/* An exec or a plain exit ends the other threads with a SIGKILL too, but leaves no such code. */
static __always_inline bool is_fatal(__u64 signal, const struct k_sigaction *action)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    if (signal == SIGKILL)
        return BPF_CORE_READ(task, signal, group_exit_code) & 0x7f;
    return !BPF_CORE_READ(action, sa.sa_handler) &&
           (signal >= 64 || !(SIGNAL_BIT(signal) & HARMLESS_BY_DEFAULT));
}

/* Every thread of a process that dies takes a signal, and only the first counts. */
static __u64 last_crash; /* its pid, mixed with an address since pids are reused */

static __always_inline bool is_new_crash(void)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const __u64 crash = (__u64)BPF_CORE_READ(task, signal) ^ bpf_get_current_pid_tgid() >> 32;
    const bool is_new = crash != last_crash;
    last_crash = crash;
    return is_new;
}

SEC("?tp_btf/signal_deliver")
int on_signal(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    const identity_t task = cpu && triggers_armed ? identify_current() : 0;
    if (!cpu || !(task & IDENTITY_TARGET) ||
        !is_fatal((__u32)args[0], (const struct k_sigaction *)args[2]) || !is_new_crash())
        return 0;
    const __u64 now_ns = bpf_ktime_get_ns();
    fire(&settings.crash_trigger, identity_id(task), now_ns, now_ns, args[0]);
    if (settings.wait_stacks)
        send_current_stack((void *)args, cpu, task, STACK_AT_SIGNAL);
    return 0;
}

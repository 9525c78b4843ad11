/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Names the work that the running kworker is doing. It is read only when the kworker is in a
 * watched thread's way, or ends its long wait, so no workqueue tracepoint is needed.
 */
#pragma once

#include "bpf/kernel/evidence.h"

/* "wq_barri", the start of wq_barrier_func: the work that only wakes those who flush the last. */
#define BARRIER_NAME 0x69727261625f7177ULL

static __always_inline void name_function(struct work_message *message, __u64 address)
{
    static const char format[] = "%ps";
    bpf_snprintf(message->name, sizeof(message->name), format, &address, sizeof(address));
}

/* Does nothing for any other task. */
VERIFIED_ONCE int send_work(identity_t identity, __u64 now_ns)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    if (!(BPF_CORE_READ(task, flags) & PF_WQ_WORKER))
        return 0;
    const struct worker *worker = worker_of(task);
    const __u64 function = (__u64)BPF_CORE_READ(worker, current_func);
    struct cpu_state *cpu = own_cpu_state();
    struct work_message *message =
        cpu && function ? reserve_message(cpu, sizeof(*message), MESSAGE_WORK, identity, now_ns)
                        : NULL;
    if (!message)
        return 0;
    message->name[0] = '\0';
    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_snprintf)) {
        name_function(message, function);
        if (*(const __u64 *)message->name == BARRIER_NAME)
            name_function(message, (__u64)BPF_CORE_READ(worker, last_func));
    } else {
        bpf_probe_read_kernel_str(message->name, sizeof(message->name), &worker->desc);
    }
    bpf_ringbuf_submit(message, message_flags());
    return 0;
}

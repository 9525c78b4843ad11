// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The stacks that no scheduler event leads to: at clock ticks, and at the end of the recording. */
#include "bpf/kernel/waits.h"

/* When the recorder had listed the tasks. */
__u64 attached_ns;

/*
 * Where syscalls are not seen, this shows the rounds of an event loop that never sleeps. A read
 * adds to the task's count, and a TCP send moves on in its page of socket buffers.
 */
static __always_inline bool did_io_since_last_tick(struct cpu_state *cpu, identity_t identity)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    __u32 count = BPF_CORE_READ(task, task_frag.offset) << 16;
    if (bpf_core_field_exists(task->ioac.syscr))
        count += BPF_CORE_READ(task, ioac.syscr);
    const __u64 before = cpu->ticked_io;
    cpu->ticked_io = (__u64)identity_id(identity) << 32 | count;
    return before >> 32 == identity_id(identity) && (__u32)before != count;
}

SEC("perf_event")
int on_tick(void *context)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const identity_t task = identify_current();
    if (cpu->waiting > 0)
        send_work(task, bpf_ktime_get_ns());
    const bool is_in_the_way = cpu->waiting > 0 || task & (IDENTITY_SHARES_QUOTA | IDENTITY_CALLEE);
    if (!(task & IDENTITY_TARGET ? settings.sample_targets : is_in_the_way && may_take_stack(task)))
        return 0;
    const bool did_io =
        settings.waits_only && task & IDENTITY_TARGET && did_io_since_last_tick(cpu, task);
    send_current_stack(context, cpu, task, did_io ? STACK_AT_TICK_AFTER_IO : STACK_AT_TICK);
    return 0;
}

/* A wait that has not ended, such as a deadlock, may be the one that matters. */
SEC("iter/task")
int list_waits(const struct bpf_iter__task *iterator)
{
    const struct task_struct *task = iterator->task;
    struct cpu_state *cpu = own_cpu_state();
    if (!task || !cpu)
        return 0;
    const identity_t identity = identity_for_iterator(task);
    const struct watch *watch = watch_of(identity);
    const __u64 since_ns = watch ? watch->off_since_ns : 0;
    const __u64 now_ns = bpf_ktime_get_ns();
    if (!watch || !since_ns || now_ns - since_ns < settings.long_wait_ns)
        return 0;
    /* Its switch-in went unreported. */
    if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        return 0;
    explain_queue_wait(task, identity, watch, now_ns);
    explain_io_wait(task, identity, watch, now_ns);
    if (!(identity & IDENTITY_TARGET) || !settings.wait_stacks)
        return 0;
    /* Most of a machine sleeps throughout, and naming those stacks would open every program. */
    if (settings.scope == KERNEL_SCOPE_MACHINE && since_ns < attached_ns &&
        !watch->stalled_since_ns)
        return 0;

    struct stack_scratch *scratch = stack_begin(cpu, identity, STACK_AT_WAIT, since_ns);
    if (!scratch)
        return 0;
    struct stack_message *message = &scratch->message;
    read_kernel_stack(task, message);
    if (read_user_registers(task, message))
        message->user_part = USER_PART_REGISTERS;
    stack_send(cpu, scratch);
    return 0;
}

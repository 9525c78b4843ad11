/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sends the arguments of a new program, which may have ended before the recorder could read them.
 */
#pragma once

#include "bpf/kernel/send.h"

#define FEW_ARGUMENTS_BYTES 256

/* `room_bytes` must be a constant. A full ring costs only a title, and so counts as no loss. */
static __always_inline void send_arguments_within(const struct task_struct *task, __u32 pid,
                                                  __u64 address, __u32 size_bytes, __u64 room_bytes)
{
    struct arguments_message *message =
        bpf_ringbuf_reserve(&messages, sizeof(*message) + room_bytes, 0);
    if (!message)
        return;
    stamp_message(&message->head, MESSAGE_ARGUMENTS, (__u64)pid << 32, bpf_ktime_get_ns());
    message->address = address;
    message->parent_pid = visible_pid(BPF_CORE_READ(task, parent));
    BPF_CORE_READ_INTO(&message->comm, task, comm);
    message->size_bytes = size_bytes;
    __u64 copied_bytes = *(volatile __u32 *)&message->size_bytes;
    barrier_var(copied_bytes);
    if (copied_bytes > room_bytes ||
        bpf_probe_read_user(message + 1, copied_bytes, (const void *)address))
        message->size_bytes = 0;
    bpf_ringbuf_submit(message, message_flags());
}

/* For the running task, at the end of its exec. */
static __always_inline void send_arguments(const struct task_struct *task)
{
    if (!settings.reads_arguments)
        return;
    const __u32 pid = visible_id(task);
    if (pid >= RECORD_FOREIGN_ID_BASE || !has_room_for_stack())
        return;
    const __u64 address = BPF_CORE_READ(task, mm, arg_start);
    const __u64 size_bytes = BPF_CORE_READ(task, mm, arg_end) - address;
    if (size_bytes <= FEW_ARGUMENTS_BYTES)
        send_arguments_within(task, pid, address, size_bytes, FEW_ARGUMENTS_BYTES);
    else
        send_arguments_within(task, pid, address,
                              size_bytes < ARGUMENTS_MAX_BYTES ? size_bytes : ARGUMENTS_MAX_BYTES,
                              ARGUMENTS_MAX_BYTES);
}

/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Keeps the variables of a program that can be preempted. */
#pragma once

#include "bpf/lib/common.h"

/*
 * Every program at a uprobe begins with this. From Linux 6.13 on it would get one stack for each
 * CPU, although it can be preempted, so that two threads would overwrite each other's variables.
 * A program with a tail call keeps to its task's stack. The verifier then drops this one as dead.
 */
static __always_inline void keep_to_task_stack(void *context)
{
    if (!common_settings.message_ring_bytes)
        bpf_tail_call(context, NULL, 0);
}

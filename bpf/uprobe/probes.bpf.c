// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Reports each hit of a uprobe. It is loaded on its own, with maps of its own, as probes do not
 * need --kernel.
 */
#include "bpf/uprobe/probe_hits.h"
#include "bpf/uprobe/task_stack.h"

SEC("?uprobe")
int on_probe(struct user_registers *registers)
{
    keep_to_task_stack(registers);
    report_breakpoint(registers, &(struct probe_hit){0});
    return 0;
}

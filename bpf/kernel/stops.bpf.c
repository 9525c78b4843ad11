// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Notes who asks for a stop or a freeze, for stops.h to report when a thread obeys. */
#include "bpf/kernel/stops.h"

#include "bpf/kernel/evidence.h"

#define SIGCONT 18
#define SIGSTOP 19
#define SIGTTOU 22 /* SIGTSTP and SIGTTIN lie between */
#define TRACE_SIGNAL_DELIVERED 0
/* A write to freezer.state that returns later than this after a freeze began did not cause it. */
#define LONGEST_FREEZER_WRITE_NS 100000000

struct followed_freezer freezers[FREEZER_SLOTS];
__u32 freezer_count;
__u64 freezer_changed_ns;

/* An interrupt or a kernel thread, as for a terminal's Ctrl-Z, acts for someone whom we cannot see.
 */
static __always_inline void note_request(const struct cpu_state *cpu, __u64 key,
                                         enum record_stop_kind kind, __u16 signal)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    struct stop_origin origin = {.kind = kind, .signal = signal};
    if (!cpu->hard.serving.context && !cpu->soft.serving.context &&
        !(BPF_CORE_READ(task, flags) & PF_KTHREAD))
        origin.by_tid = identity_id(recall_current());
    bpf_map_update_elem(&stop_requests, &key, &origin, BPF_ANY);
}

SEC("tp_btf/signal_generate")
int on_signal_sent(const __u64 *args)
{
    const __u32 signal = args[0];
    const struct cpu_state *cpu = signal >= SIGCONT && signal <= SIGTTOU ? this_cpu() : NULL;
    if (!cpu)
        return 0;
    const __u64 key = ((const struct task_struct *)args[2])->tgid;
    if (signal == SIGCONT)
        bpf_map_delete_elem(&stop_requests, &key);
    else if ((__u32)args[4] == TRACE_SIGNAL_DELIVERED)
        note_request(cpu, key, RECORD_STOP_SIGNAL, signal);
    return 0;
}

/* Comes for each cgroup below the one that was frozen, too. */
SEC("tp_btf/cgroup_freeze")
int on_freeze(const __u64 *args)
{
    const struct cpu_state *cpu = this_cpu();
    if (cpu)
        note_request(cpu, address_of((const void *)args[0]), RECORD_STOP_FREEZER, 0);
    return 0;
}

SEC("tp_btf/cgroup_unfreeze")
int on_unfreeze(const __u64 *args)
{
    const __u64 key = address_of((const void *)args[0]);
    bpf_map_delete_elem(&stop_requests, &key);
    return 0;
}

/* A sleeping target may be moved to another freezer, and frozen before it runs again. */
SEC("tp_btf/cgroup_attach_task")
int on_cgroup_attach(const __u64 *args)
{
    const struct task_struct *task = (const struct task_struct *)address_of((const void *)args[2]);
    if (recording && is_target_pid(visible_pid(task)))
        follow_freezer(freezer_of(task));
    return 0;
}

/* The running task's id if its file `fd` is a freezer.state; else 0. */
VERIFIED_ONCE int freezer_writer(__u32 fd)
{
    const union {
        char text[16];
        __u64 words[2];
    } wanted = {"freezer.state"};
    __u64 name[2] = {0};
    const struct file *file = file_of(bpf_get_current_task(), fd);
    bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
    if (name[0] != wanted.words[0] || name[1] != wanted.words[1])
        return 0;
    return (int)identity_id(recall_current());
}

__noinline int poll_freezers(int fd)
{
#pragma clang loop unroll(disable)
    for (__u32 slot = 0; slot < FREEZER_SLOTS && slot < freezer_count; slot++) {
        if (!poll_freezer(slot) || fd < 0)
            continue;
        struct followed_freezer *freezer = freezer_in_slot(slot);
        if (bpf_ktime_get_ns() - freezer->frozen_ns < LONGEST_FREEZER_WRITE_NS)
            freezer->by_tid = freezer_writer(fd);
    }
    return 0;
}

/* The recorder runs this after a v1 freezer has changed. */
SEC("iter/task")
int list_frozen(const struct bpf_iter__task *iterator)
{
    const struct task_struct *task = iterator->task;
    if (task)
        settle_freeze(address_of(task), identity_for_iterator(task));
    return 0;
}

// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The life of tasks: how they are found at attach, and their fork, exec, rename and exit. */
#include "bpf/kernel/arguments.h"
#include "bpf/kernel/waits.h"

identity_t identities[IDENTITY_CACHE_SIZE];
__u64 target_pids[PID_LIMIT / 64];
__u64 target_cgroup_id;
__u32 target_quota_groups[TARGET_QUOTA_SLOTS];
__u32 watches_ran_out;
volatile __u32 launch_seen;
volatile __u32 identities_are_stale;

/* Run at the start, and at a snapshot: a thread may sleep, or hog a CPU, through the whole
 * recording. */
SEC("iter/task")
int list_tasks(const struct bpf_iter__task *iterator)
{
    const struct task_struct *task = iterator->task;
    struct cpu_state *cpu = this_cpu();
    if (!task || !cpu)
        return 0;
    struct record_task record = {0};
    const identity_t identity = describe_task(task, &record);
    describe_state(task, &record);
    if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        record.flags |= RECORD_TASK_ON_CPU;
    if (identity & IDENTITY_TARGET)
        record.syscall_plus_one =
            watch_found(task, identity, record.state, record.flags & RECORD_TASK_ON_CPU);
    if (identity & IDENTITY_TARGET || !record.state)
        announce_task(cpu, &record, identity, RECORD_TASK, false);
    if (identity & IDENTITY_TARGET && record.state & TASK_ANY_STOP)
        explain_stop(address_of(task), identity, record.state, bpf_ktime_get_ns());
    return 0;
}

/* `other_tid` is that of struct record_task; at an exec, 0 stands for the task's own. */
VERIFIED_ONCE int announce_change(__u64 task_address, __u32 kind, __u32 other_tid)
{
    struct cpu_state *cpu = own_cpu_state();
    struct record_task record = {0};
    const identity_t identity = describe_task((const struct task_struct *)task_address, &record);
    record.other_tid = other_tid || kind == RECORD_FORK ? other_tid : record.tid;
    if (cpu)
        announce_task(cpu, &record, identity, kind, false);
    return 0;
}

/* Unlike sched_process_fork, this also sees io_uring's workers. */
SEC("tp_btf/task_newtask")
int on_fork(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const struct task_struct *child = (const struct task_struct *)args[0];
    const identity_t parent = identify_current();
    /* Also clears the mark that an earlier owner of the pid may have left. */
    if (child->pid == child->tgid)
        set_target_pid(visible_id(child),
                       settings.scope == KERNEL_SCOPE_TREES && parent & IDENTITY_TARGET);

    return announce_change(address_of(child), RECORD_FORK, identity_id(parent));
}

SEC("tp_btf/sched_process_exec")
int on_exec(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const struct task_struct *task = (const struct task_struct *)args[0];
    if (!launch_seen && visible_id(task) == settings.launched_pid) {
        launch_seen = 1;
        set_target_pid(settings.launched_pid, true);
        learn_identity(address_of(task));
    }

    announce_change(address_of(task), RECORD_EXEC, identity_id(cached_identity(args[1])));
    send_arguments(task);
    return 0;
}

SEC("?tp_btf/cgroup_attach_task")
int on_cgroup_move(const __u64 *args)
{
    if (!this_cpu())
        return 0;
    identities_are_stale = 1;
    return announce_change(address_of((const struct task_struct *)args[2]), RECORD_TASK, 0);
}

SEC("tp_btf/task_rename")
int on_rename(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const identity_t renamed = recall((const struct task_struct *)args[0]);

    struct ring_slot slot;
    struct record_task *record = record_reserve(cpu, &slot);
    if (!record)
        return 0;
    record->tid = identity_id(renamed);
    bpf_probe_read_kernel_str(record->comm, sizeof(record->comm), (const char *)args[1]);
    record_submit(&slot, record, RECORD_RENAME, RECORD_WORDS(*record));
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit_begin(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const identity_t exiting = recall((const struct task_struct *)args[0]);

    struct ring_slot slot;
    struct record_placement *record = record_reserve(cpu, &slot);
    if (!record)
        return 0;
    record->tid = identity_id(exiting);
    record_submit(&slot, record, RECORD_EXIT, RECORD_WORDS(*record));
    return 0;
}

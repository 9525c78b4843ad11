// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Follows who the targets are, from the moment of each fork, and tells the recorder of the changes
 * that concern a process's own breakpoints. Probes do not need --kernel, so this stands alone.
 */
#include "bpf/uprobe/probed_targets.h"

#include "bpf/lib/cgroup_members.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 * 1024);
} probed_news SEC(".maps");

/*
 * An enum probed_mark for each pid of the tracer's namespace. As a variable it would make .bss
 * larger than 4 MiB, which is refused before Linux 6.0.
 */
#define MARKS_PER_ENTRY 4096
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, PID_LIMIT / MARKS_PER_ENTRY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, MARKS_PER_ENTRY);
} probed_marks SEC(".maps");

const volatile struct probed_scope probed_scope = {0};
__u8 unreachable_mark = 0; /* for the verifier */
__u64 probed_cgroup_id = 0;
__u64 bystander_trap_count = 0;
__u64 lost_news_count = 0;
struct mapping_step mapping_step;

/* Without the barrier clang drops the mask, and older verifiers lose the caller's bound. */
static __always_inline __u8 *mark_of(__u64 pid)
{
    const __u32 entry = pid / MARKS_PER_ENTRY;
    __u8 *marks = bpf_map_lookup_elem(&probed_marks, &entry);
    barrier_var(pid);
    return marks ? &marks[pid % MARKS_PER_ENTRY] : &unreachable_mark;
}

VERIFIED_ONCE __u64 cgroup_in_probed_hierarchy(__u64 task_address)
{
    if (probed_scope.kind != KERNEL_SCOPE_CGROUP)
        return 0;
    return cgroup_in_hierarchy(task_address, probed_scope.cgroup_hierarchy);
}

VERIFIED_ONCE int is_within_probed_cgroup(__u64 cgroup_address)
{
    return probed_scope.kind == KERNEL_SCOPE_CGROUP &&
           is_within_cgroup(cgroup_address, probed_cgroup_id);
}

/* `pid` is the task's visible_pid. */
static __always_inline bool is_target(const struct task_struct *task, __u32 pid)
{
    if (pid >= PID_LIMIT || pid == common_settings.tracer_pid)
        return false;
    if (probed_scope.kind == KERNEL_SCOPE_CGROUP)
        return is_within_probed_cgroup(cgroup_in_probed_hierarchy(address_of(task)));
    return probed_scope.kind == KERNEL_SCOPE_MACHINE || *mark_of(pid);
}

static __always_inline const struct task_struct *current_task(void)
{
    return (const struct task_struct *)bpf_get_current_task();
}

__noinline __u32 trapped_target(void)
{
    const struct task_struct *task = current_task();
    const __u32 pid = visible_pid(task);
    if (!is_target(task, pid)) {
        if (pid != common_settings.tracer_pid)
            __sync_fetch_and_add(&bystander_trap_count, 1);
        return 0;
    }
    if (*mark_of(pid) != MARK_TRAPPED_TARGET)
        *mark_of(pid) = MARK_TRAPPED_TARGET;
    return pid;
}

static __always_inline void tell(enum probed_change change, __u32 pid, __u32 tid)
{
    struct probed_news news = {bpf_ktime_get_ns(), pid, tid, change};
    if (bpf_ringbuf_output(&probed_news, &news, sizeof(news), 0))
        __sync_fetch_and_add(&lost_news_count, 1);
}

/* This runs before the child does. */
SEC("?tp_btf/task_newtask")
int on_probed_fork(const __u64 *args)
{
    const struct task_struct *child = (const struct task_struct *)args[0];
    const __u32 pid = child->pid == child->tgid ? visible_id(child) : PID_LIMIT;
    if (pid >= PID_LIMIT || child->flags & PF_KTHREAD)
        return 0;
    const __u32 parent_pid = visible_pid(current_task());
    const bool has_marked_parent = parent_pid < PID_LIMIT && *mark_of(parent_pid);
    /* Also clears the mark that an earlier owner of the pid may have left. */
    *mark_of(pid) =
        has_marked_parent && probed_scope.kind == KERNEL_SCOPE_TREES ? MARK_TARGET : MARK_BYSTANDER;
    if (is_target(child, pid)) {
        *mark_of(pid) = MARK_TARGET;
        tell(PROBED_BEGAN, pid, pid);
    } else if (has_marked_parent && probed_scope.kind == KERNEL_SCOPE_PROCESSES) {
        tell(PROBED_STRAY, pid, pid);
    }
    return 0;
}

SEC("?tp_btf/sched_process_exit")
int on_probed_exit(UNUSED const __u64 *args)
{
    const struct task_struct *task = current_task();
    const bool is_last = !BPF_CORE_READ(task, signal, live.counter);
    if (!is_last && (BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT ||
                     !(BPF_CORE_READ(task, group_leader, flags) & PF_EXITING)))
        return 0;
    const __u32 pid = visible_pid(task);
    if (pid < PID_LIMIT && *mark_of(pid))
        tell(is_last ? PROBED_ENDED : PROBED_LOST_THREAD, pid, visible_id(task));
    return 0;
}

/* The kernel takes no sample, and so copies no stack, if this gives 0. */
SEC("?perf_event")
int filter_sample(UNUSED const void *context)
{
    const struct task_struct *task = current_task();
    return is_target(task, visible_pid(task));
}

static __always_inline void find_tree(struct mapping_step *step)
{
    const struct file *file = NULL;
    const struct task_struct *task = current_task();
    bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(task, files, fdt, fd) + step->fd);
    if (step->indirections > 0)
        file = BPF_CORE_READ(file, private_data);
    if (step->indirections > 1)
        bpf_probe_read_kernel(&file, sizeof(void *), file);
    const struct address_space___mapped *tree = (const void *)BPF_CORE_READ(file, f_mapping);
    step->tree = (__u64)tree;
    if (bpf_core_field_exists(tree->i_mmap.rb_root))
        step->left = (__u64)BPF_CORE_READ(tree, i_mmap.rb_root.rb_node);
}

/* The recorder runs this in its own context. No lock is held, so a node may just have been freed.
 */
SEC("?raw_tp")
int take_mapping_step(UNUSED const void *context)
{
    struct mapping_step *step = &mapping_step;
    if (!step->node) {
        find_tree(step);
        return 0;
    }
    /* Without CONFIG_MEMCG, nothing leads from a mapping to its process. */
    if (!bpf_core_field_exists(struct mm_struct, owner) ||
        !bpf_core_field_exists(struct vm_area_struct, shared.rb))
        return 0;
    const struct rb_node *node = (const struct rb_node *)step->node;
    const struct vm_area_struct *area =
        (const void *)(step->node - bpf_core_field_offset(struct vm_area_struct, shared.rb));
    if ((__u64)BPF_CORE_READ(area, vm_file, f_mapping) != step->tree)
        return 0;
    step->left = (__u64)BPF_CORE_READ(node, rb_left);
    step->right = (__u64)BPF_CORE_READ(node, rb_right);
    const struct task_struct *owner = BPF_CORE_READ(area, vm_mm, owner);
    if (!owner) /* it is exiting */
        return 0;
    const __u32 pid = visible_pid(owner);
    if (BPF_CORE_READ(area, vm_flags) & VM_MAYSHARE)
        step->is_own = pid == common_settings.tracer_pid;
    else
        step->is_bystander = !is_target(owner, pid);
    return 0;
}

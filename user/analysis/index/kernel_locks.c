#include "analysis/index/kernel_locks.h"

#include "analysis/index/kernel_frames.h"
#include "analysis/index/places.h"

#include <string.h>

/* A lock's own frames lie this near to the innermost. */
#define LOCK_DEPTH 12
#define SPIN_DEPTH 4

#define FRAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define RWSEM FRAMES("rwsem_", "rwbase_", "down_read", "down_write")
#define MUTEX FRAMES("mutex_lock", "mutex_unlock", "mutex_spin_on_owner", "mutex_optimistic_spin")
/* Under PREEMPT_RT, rwsems, mutexes and spinlocks are all made of these. */
#define RT_MUTEX FRAMES("rt_mutex_slowlock", "rt_mutex_slowunlock")
#define JOURNAL FRAMES("wait_transaction_locked", "wait_transaction_switching")
#define VMA FRAMES("__vma_start_write", "__vma_enter_locked", "__vma_start_exclude_readers")
#define SOCKET FRAMES("__lock_sock", "lock_sock_nested")

static const struct kernel_lock
    mmap_lock = {"mmap_lock", "mmap_lock", "map and unmap memory less often, and in smaller pieces",
                 true},
    inode = {"inode", "an inode's lock", "give them separate files or directories", true},
    journal = {"journal", "the file system's journal",
               "keep these files on a file system that others do not write to", true},
    vma = {"vma", "the lock of a mapping", NULL, true},
    file_position = {"file_position", "the lock of a file's position", "use pread and pwrite",
                     true},
    pipe_lock = {"pipe", "a pipe's lock", NULL, true},
    socket_lock = {"socket", "a socket's lock", NULL, true},
    rtnl = {"rtnl", "rtnl_lock", NULL, true},
    cgroups = {"cgroup", "a lock of the cgroups", NULL, true},
    mutex = {"mutex", "a kernel mutex", NULL, false},
    rt_mutex = {"rt_mutex", "a kernel lock", NULL, false},
    rwsem = {"rwsem", "a kernel rwsem", NULL, false};

struct lock_rule {
    const struct kernel_lock *lock;
    const char *const *primitives; /* the outermost frame of the locking code has one of these */
    const char *const *takers;     /* and its caller one of these; NULL for any */
};

/* The first that fits decides. Callers are listed too where compilers often inline the taker. */
static const struct lock_rule rules[] = {
    {&mmap_lock, RWSEM,
     FRAMES("lock_mm_and_find_vma", "get_mmap_lock_carefully", "do_user_addr_fault",
            "mmap_read_lock", "mmap_write_lock", "vm_mmap_pgoff", "__vm_munmap", "do_mprotect_pkey",
            "sys_brk", "sys_mremap", "do_mremap", "do_madvise", "madvise_lock", "__mm_populate",
            "do_mlock", "sys_mlockall", "sys_munlock", "sys_mincore", "sys_msync", "acct_collect",
            "__access_remote_vm", "process_vm_rw", "get_user_pages", "gup_longterm_locked",
            "task_numa_work", "show_smaps_rollup")},
    {&inode, RWSEM,
     FRAMES("_write_iter", "_fallocate", "xfs_ilock", "btrfs_inode_lock", "do_truncate",
            "chmod_common", "chown_common", "vfs_utimes", "path_openat", "open_last_lookups",
            "lookup_slow", "walk_component", "filename_create", "unlinkat", "vfs_unlink",
            "do_rmdir", "lock_rename", "iterate_dir", "start_dirop")},
    {&cgroups, RWSEM,
     FRAMES("cgroup_can_fork", "cgroup_css_set_fork", "cgroup_attach_lock",
            "cgroup_procs_write_start")},
    {&cgroups, MUTEX, FRAMES("cgroup_kn_lock_live", "cgroup_lock")},
    {&file_position, MUTEX, FRAMES("fdget_pos")},
    {&pipe_lock, MUTEX, FRAMES("pipe_read", "pipe_write", "pipe_lock")},
    {&rtnl, MUTEX, FRAMES("rtnl_lock", "rtnl_net_lock", "rtnl_nets_lock", "rtnetlink_rcv_msg")},
    {&journal, JOURNAL, NULL},
    {&vma, VMA, NULL},
    {&socket_lock, SOCKET, NULL},
    {&mutex, MUTEX, NULL},
    {&rwsem, RWSEM, NULL},
    {&rt_mutex, RT_MUTEX, NULL},
};

/* These hold mmap_lock, but also wait for other locks. */
static const char *const mmap_lock_holders[] = {"dup_mm", "exit_mm", NULL};

static bool is_primitive(const struct stack *frame)
{
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (!rules[i].takers && stack_find(frame, 1, rules[i].primitives))
            return true;
    return false;
}

/* The outermost frame of the locking code, or NULL. */
static const struct stack *find_primitive(const struct stack *frame)
{
    for (uint32_t depth = 1; frame && !is_primitive(frame); depth++)
        frame = depth < LOCK_DEPTH ? frame->caller : NULL;
    while (frame && is_primitive(frame->caller))
        frame = frame->caller;
    return frame;
}

const struct stack *kernel_lock_taker(const struct stack *waiting)
{
    const struct stack *primitive = find_primitive(waiting);
    return primitive ? primitive->caller : kernel_wait_frame(waiting);
}

/* Under PREEMPT_RT it wakes the writer itself. Other names contain this one. */
static bool is_in_up_read(const struct stack *frame)
{
    for (uint32_t depth = 0; frame && depth < LOCK_DEPTH; frame = frame->caller, depth++)
        if (strcmp(frame->function->name, "up_read") == 0)
            return true;
    return false;
}

/* Its index plus one, or 0. Where no stack can show the kind of lock, a listed taker is enough. */
static uint64_t find_rule(const struct stack *waiting, const struct stack *releasing)
{
    const struct stack *taker = kernel_lock_taker(waiting), *primitive = find_primitive(waiting);
    if (!primitive && kernel_wait_frame(releasing)) {
        primitive = stack_find(releasing, LOCK_DEPTH,
                               FRAMES("rwsem_", "mutex_unlock", "rt_mutex_slowunlock"));
        if (!primitive && !is_in_up_read(releasing))
            return 0;
    }
    const bool is_of_any_kind = !primitive || stack_find(primitive, 1, RT_MUTEX);
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        const struct lock_rule *rule = &rules[i];
        const bool fits_kind =
            (is_of_any_kind && rule->takers) || stack_find(primitive, 1, rule->primitives);
        if (fits_kind && (!rule->takers || stack_find(taker, 1, rule->takers)))
            return i + 1;
    }
    return 0;
}

/* Remembered, as matching names is slow. */
static const struct kernel_lock *find_lock(const struct model_index *index,
                                           const struct stack *waiting,
                                           const struct stack *releasing)
{
    if (!waiting)
        return NULL;
    const uint64_t key = hash_u64((uintptr_t)rules + (uintptr_t)releasing) + (uintptr_t)waiting;
    if (!map_get(index->stack_answers, key))
        map_set(index->stack_answers, key, 1 + find_rule(waiting, releasing));
    const uint64_t found = map_get(index->stack_answers, key) - 1;
    return found && found <= ARRAY_SIZE(rules) ? rules[found - 1].lock : NULL;
}

const struct kernel_lock *kernel_lock_slept_for(const struct model_index *index,
                                                const struct thread *thread,
                                                const struct interval *sleep)
{
    if (sleep->state != THREAD_UNINTERRUPTIBLE || sleep->flags & INTERVAL_IO_WAIT)
        return NULL;
    const struct stack *waiting = place_sampled_at_wait(thread, sleep).kernel;
    /* No interrupt releases a sleeping lock, so only the lock's own frames outweigh one. */
    if (sleep->context != CONTEXT_TASK && sleep->context != CONTEXT_UNKNOWN &&
        !index_stack_is(index, waiting, kernel_takes_lock))
        return NULL;
    const bool has_waker = waiting && sleep->context == CONTEXT_TASK && sleep->waker != THREAD_NONE;
    return find_lock(
        index, waiting,
        has_waker ? place_of_waking(index_thread(index, sleep->waker), sleep->woken_ns).kernel
                  : NULL);
}

static bool is_spinning(const struct stack *tick)
{
    return stack_find(tick, SPIN_DEPTH,
                      FRAMES("_spin_on_owner", "_optimistic_spin", "osq_lock",
                             "rwsem_down_write_slowpath", "rt_mutex_slowlock")) &&
           find_primitive(tick);
}

const struct kernel_lock *kernel_lock_spun_for(const struct model_index *index,
                                               const struct stack *tick)
{
    return index_stack_is(index, tick, is_spinning) ? find_lock(index, tick, NULL) : NULL;
}

static bool takes(const struct stack *frame, const struct kernel_lock *lock)
{
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        if (rules[i].lock == lock && rules[i].takers && stack_find(frame, 1, rules[i].takers))
            return true;
    return lock == &mmap_lock && stack_find(frame, 1, mmap_lock_holders);
}

const struct stack *kernel_lock_holding_frame(const struct kernel_lock *lock,
                                              const struct stack *waiting,
                                              const struct stack *holding)
{
    const struct stack *taker = kernel_lock_taker(waiting), *outermost = NULL;
    for (const struct stack *frame = holding; taker && frame; frame = frame->caller)
        if (frame->function == taker->function || takes(frame, lock))
            outermost = frame;
    return outermost;
}

/* Each tick stands for the period around it. A single one may have hit a short spin by chance. */
void kernel_lock_find_spins(const struct model_index *index, const struct thread *thread,
                            struct storms *spins)
{
    const uint64_t period_ns =
        index->model->sample_period_ns ? index->model->sample_period_ns : NS_PER_MS;
    uint64_t last_ns = 0; /* of the last tick, if it spun */
    vec_foreach(sample, &thread->samples) {
        if (sample->kind != SAMPLE_TICK)
            continue;
        const uint64_t before_ns = last_ns;
        last_ns = index_stack_is(index, sample->kernel, is_spinning) ? sample->time_ns : 0;
        if (!last_ns || !before_ns || last_ns - before_ns > period_ns + period_ns / 2)
            continue;
        const uint64_t start_ns = sub_or_zero(before_ns, period_ns / 2);
        if (!spins->count || vec_last(spins)->end_ns < start_ns)
            *vec_add(spins) = (struct storm){.start_ns = start_ns};
        vec_last(spins)->end_ns = last_ns + period_ns / 2;
    }
}

// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Context switches, wake-ups and migrations of the whole machine. */
#include "bpf/kernel/priorities.h"
#include "bpf/kernel/waits.h"

#define MIN_STEAL_NS 100000

/*
 * The argument is the state that the scheduler acted on, where the task's own may already show a
 * remote wake-up. But some kernels pass a sleeping state although a pending signal cancelled the
 * sleep, and then only the task's own is right.
 */
static __always_inline __u32 outgoing_state(const __u64 *args, const struct task_struct *prev)
{
    const __u32 own = task_state(prev);
    if (!own)
        return own;
    const __u32 state = settings.switch_has_state ? *(const volatile __u64 *)&args[3] : own;
    return state_with_freezing(state, prev->flags, task_has_frozen_bit(prev));
}

/* Time that the hypervisor takes causes no switch. The kernel only learns its sum. */
static __always_inline void check_steal(struct cpu_state *cpu, const struct task_struct *prev)
{
    if (!bpf_core_field_exists(prev->se.cfs_rq) ||
        !bpf_core_field_exists(((struct rq *)0)->prev_steal_time_rq))
        return;
    const __u64 before_ns = cpu->stolen_ns;
    cpu->stolen_ns = prev->se.cfs_rq->rq->prev_steal_time_rq;
    const __s64 stolen_ns = (__s64)(cpu->stolen_ns - before_ns);
    if (before_ns && stolen_ns >= MIN_STEAL_NS)
        SEND_EVIDENCE(RECORD_STEAL, cpu->switched_ns, struct record_steal, .stolen_ns = stolen_ns);
}

/* Reports what happened to the outgoing task, with no event, since the CPU's last reported switch.
 */
static __always_inline void end_sched_slice(struct cpu_state *cpu, const struct task_struct *prev,
                                            identity_t outgoing)
{
    const __u32 tid = identity_id(outgoing);
    if (tid && cpu->switched_to != (__u64)prev && cpu->switched_ns)
        recover_switch_in(address_of(prev), outgoing);
    if (tid && priority_differs(&cpu->priority, tid, prev->prio, prev->policy) &&
        !(prev->flags & PF_EXITING && cpu->priority.tid != tid))
        report_priority(&cpu->priority, tid, prev->prio, prev->policy, bpf_ktime_get_ns());
    check_steal(cpu, prev);
}

static __always_inline void begin_sched_slice(struct cpu_state *cpu, const struct task_struct *next,
                                              identity_t incoming, __u64 now_ns)
{
    cpu->switched_ns = now_ns;
    cpu->switched_to = (__u64)next;
    cpu->first_call_ns = 0;
    cpu->priority = (struct priority_reading){now_ns, identity_id(incoming), (__s16)next->prio,
                                              next->policy, recording};
}

union switch_words {
    struct record_switch record;
    __u64 words[RECORD_WORDS(struct record_switch)];
};

/* Sends a struct record_switch, and returns its time. Inlined, its paths would multiply those of
 * on_switch. */
VERIFIED_ONCE __u64 send_switch(__u64 first_word, __u64 second_word)
{
    struct cpu_state *cpu = own_cpu_state();
    struct ring_slot slot = {0};
    union switch_words *packed = cpu ? record_reserve(cpu, &slot) : NULL;
    if (packed) {
        packed->words[1] = first_word;
        packed->words[2] = second_word;
        record_submit(&slot, packed, RECORD_SWITCH, RECORD_WORDS(*packed));
    }
    return slot.time_ns;
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const struct task_struct *prev = (const struct task_struct *)args[1];
    const struct task_struct *next = (const struct task_struct *)args[2];
    const identity_t outgoing = identify(prev);
    const identity_t incoming = identify(next);
    const __u32 state = outgoing_state(args, prev);
    __u16 flags = (__u8)args[0] ? RECORD_SWITCH_PREEMPT : 0;
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the macro covers every size */
    if (BPF_CORE_READ_BITFIELD(prev, in_iowait))
        flags |= RECORD_SWITCH_IO_WAIT | task_waits_for_refault(prev) * RECORD_SWITCH_REFAULT;
    /* Real-time kernels preempt softirqs. */
    cpu->soft.serving = (struct interrupt){0};
    end_sched_slice(cpu, prev, outgoing);
    if (settings.waits_only && outgoing & IDENTITY_TARGET && !(state & TASK_DEAD))
        send_saved_call(identity_id(outgoing));

    const union switch_words packed = {.record = {.tid = identity_id(outgoing),
                                                  .next_tid = identity_id(incoming),
                                                  .state = state,
                                                  .flags = flags,
                                                  .next_policy = next->policy,
                                                  .priority = (__s16)prev->prio,
                                                  .next_priority = (__s16)next->prio}};
    const __u64 now_ns = send_switch(packed.words[1], packed.words[2]);
    const bool is_runnable = !state || flags & RECORD_SWITCH_PREEMPT;
    if (state & TASK_ANY_STOP && !is_runnable)
        explain_stop(address_of(prev), outgoing, state, now_ns + 1);
    flush_faults(cpu);
    if (outgoing & IDENTITY_WATCHED)
        watch_switch_out(outgoing, state, is_runnable, now_ns);
    begin_sched_slice(cpu, next, incoming, now_ns);
    watch_switch_in(cpu, next, incoming, now_ns);
    return 0;
}

/*
 * Runs in a task that has its CPU back, and so can read its stack, which has not changed during the
 * wait. Without this program or on_syscall_exit, every switch-out of a target takes a copy.
 */
SEC("tp_btf/sched_exit_tp")
int on_resume(const __u64 *args)
{
    const identity_t identity = recall_current();
    struct cpu_state *cpu = takes_stack_on_resume(identity) ? this_cpu() : NULL;
    if (!cpu)
        return 0;
    __u64 since_ns = cpu->stack_due_since_ns;
    cpu->stack_due_since_ns = 0;
    if (cpu->switched_to != bpf_get_current_task()) { /* see unreported.h */
        const struct watch *watch = watch_of(identity);
        since_ns = watch && args[0] ? watch->off_since_ns : 0;
        if (bpf_ktime_get_ns() - since_ns < settings.long_wait_ns)
            return 0;
    }
    if (since_ns && may_take_stack(identity))
        send_user_stack(identity, since_ns);
    return 0;
}

/* Runs in the waker's context, which sched_wakeup often does not. */
SEC("tp_btf/sched_waking")
int on_waking(const __u64 *args)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const identity_t woken = identify((const struct task_struct *)args[0]);
    const identity_t waker = identify_current();

    struct ring_slot slot;
    struct record_waking *record = record_reserve(cpu, &slot);
    const enum delivery delivery = take_delivery(cpu, slot.time_ns);
    if (record) {
        record->tid = identity_id(woken);
        record->waker_tid = identity_id(waker);
        record->interrupt = cpu->hard.serving.context ? cpu->hard.serving : cpu->soft.serving;
        if (delivery == DELIVERY_LOCAL_ANSWER && !cpu->hard.serving.context)
            record->interrupt = (struct interrupt){RECORD_CONTEXT_TASK, 0};
        record_submit(&slot, record, RECORD_WAKING, RECORD_WORDS(*record));
    }
    watch_waking((void *)args, cpu, (const struct task_struct *)args[0], woken, waker, delivery,
                 slot.time_ns);
    return 0;
}

static __always_inline int send_placement(const struct task_struct *task, __u32 target_cpu,
                                          enum record_kind kind, bool is_new)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    const identity_t placed = recall(task);

    struct ring_slot slot;
    struct record_placement *record = record_reserve(cpu, &slot);
    if (record) {
        record->tid = identity_id(placed);
        record->cpu = target_cpu;
        record_submit(&slot, record, kind, RECORD_WORDS(*record));
    }

    /* A migration may find the task asleep, and a wake-up may find it still on its CPU. */
    struct watch *watch = watch_of(placed);
    if (!watch)
        return 0;
    if (kind == RECORD_MIGRATE && watch->is_queued)
        watch_join_queue(watch, target_cpu);
    if (kind == RECORD_WAKEUP && !watch->is_queued && (is_new || watch->off_since_ns))
        watch_become_runnable(watch, task, target_cpu, slot.time_ns);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(const __u64 *args)
{
    const struct task_struct *task = (const struct task_struct *)args[0];
    return send_placement(task, task_cpu(task), RECORD_WAKEUP, false);
}

SEC("tp_btf/sched_wakeup_new")
int on_wakeup_new(const __u64 *args)
{
    const struct task_struct *task = (const struct task_struct *)args[0];
    return send_placement(task, task_cpu(task), RECORD_WAKEUP, true);
}

SEC("tp_btf/sched_migrate_task")
int on_migrate(const __u64 *args)
{
    return send_placement((const struct task_struct *)args[0], args[1], RECORD_MIGRATE, false);
}

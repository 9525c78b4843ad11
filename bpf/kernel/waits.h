/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Follows the waits of watched threads, to know which are long and where they queue. Watched are
 * the targets and, since a target may be waiting for them in turn, the threads that wake them.
 * A waker that stops doing so is dropped again, or in time every thread would be watched.
 */
#pragma once

#include "bpf/kernel/bursts.h"
#include "bpf/kernel/evidence.h"
#include "bpf/kernel/io_limits.h"
#include "bpf/kernel/saved_calls.h"
#include "bpf/kernel/sockets.h"
#include "bpf/kernel/stacks.h"
#include "bpf/kernel/stops.h"
#include "bpf/kernel/unreported.h"
#include "bpf/kernel/workqueues.h"

/* How many wake-ups away from a target a thread is still watched. */
#define MAX_WATCH_DISTANCE 3

VERIFIED_ONCE int start_watch(__u32 id, __u32 distance)
{
    const struct watch fresh = {.distance = distance};
    bpf_map_update_elem(&watches, &id, &fresh, BPF_NOEXIST);
    if (!bpf_map_lookup_elem(&watches, &id))
        watches_ran_out = 1;
    return 0;
}

static __always_inline struct watch *watch_of(identity_t identity)
{
    const __u32 id = identity_id(identity);
    if (!(identity & IDENTITY_WATCHED))
        return NULL;
    struct watch *watch = bpf_map_lookup_elem(&watches, &id);
    if (watch || !(identity & (IDENTITY_TARGET | IDENTITY_CALLEE)))
        return watch;
    start_watch(id, !(identity & IDENTITY_TARGET));
    return bpf_map_lookup_elem(&watches, &id);
}

static __always_inline bool is_uninterruptible(__u32 state)
{
    return state & (TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT) && !(state & TASK_NOLOAD);
}

/* Whether a thread in this state is kept from its work, rather than waiting for some. */
static __always_inline bool is_stalled_in(const struct task_struct *task, __u32 state)
{
    return is_uninterruptible(state) ||
           (state & TASK_ANY_STOP && !(state & TASK_TRACED && is_traced_by_us(address_of(task))));
}

static __always_inline void watch_leave_queue(struct watch *watch)
{
    struct cpu_state *cpu = watch->is_queued ? cpu_state_of(watch->queued_cpu) : NULL;
    if (cpu)
        __sync_fetch_and_add(&cpu->waiting, -1);
    watch->is_queued = false;
}

static __always_inline void watch_join_queue(struct watch *watch, __u32 cpu_number)
{
    watch_leave_queue(watch);
    struct cpu_state *cpu = cpu_state_of(cpu_number);
    if (!cpu)
        return;
    __sync_fetch_and_add(&cpu->waiting, 1);
    watch->queued_cpu = cpu_number;
    watch->is_queued = true;
}

static __always_inline void watch_become_runnable(struct watch *watch,
                                                  const struct task_struct *task, __u32 cpu_number,
                                                  __u64 now_ns)
{
    watch_join_queue(watch, cpu_number);
    watch->freeze_phase = FREEZE_NOT_APPLICABLE;
    watch->queued_since_ns = now_ns;
    if (!watch->stalled_since_ns)
        watch->stalled_since_ns = now_ns;
    quota_read(task, &watch->quota);
}

VERIFIED_ONCE int send_queue_evidence(__u64 task_address, identity_t identity, __u64 now_ns)
{
    struct cpu_state *cpu = own_cpu_state();
    const __u32 id = identity_id(identity);
    const struct watch *watch = bpf_map_lookup_elem(&watches, &id);
    if (!cpu || !watch)
        return 0;
    send_throttle(identity, watch, now_ns);
    send_affinity(cpu, (const struct task_struct *)task_address, identity, now_ns);
    return 0;
}

/* At the end of a runnable wait, or of the recording. */
static __always_inline void explain_queue_wait(const struct task_struct *task, identity_t identity,
                                               const struct watch *watch, __u64 now_ns)
{
    if (watch->is_queued && now_ns - watch->queued_since_ns >= settings.long_wait_ns)
        send_queue_evidence(address_of(task), identity, now_ns);
}

static __always_inline void watch_waker(const struct task_struct *waker, identity_t identity,
                                        const struct watch *woken, __u64 now_ns)
{
    if (identity & IDENTITY_TARGET || woken->distance >= MAX_WATCH_DISTANCE ||
        BPF_CORE_READ(waker, flags) & PF_KTHREAD)
        return;
    const __u32 id = identity_id(identity);
    const struct watch fresh = {.distance = woken->distance + 1, .needed_ns = now_ns};
    struct watch *known = bpf_map_lookup_elem(&watches, &id);
    if (!known) {
        if (!bpf_map_update_elem(&watches, &id, &fresh, BPF_NOEXIST))
            identities[identity % IDENTITY_CACHE_SIZE] = identity | IDENTITY_WATCHED;
    } else if (fresh.distance <= known->distance) { /* else two wakers would keep each other */
        known->distance = fresh.distance;
        known->needed_ns = now_ns;
    }
}

static __always_inline bool has_expired(const struct watch *watch, identity_t identity,
                                        __u64 now_ns)
{
    return !(identity & (IDENTITY_TARGET | IDENTITY_CALLEE)) &&
           (__s64)(now_ns - watch->needed_ns) > (__s64)settings.waker_life_ns;
}

/* A target whose syscalls are seen has it taken at the syscall's exit. */
static __always_inline bool takes_stack_on_resume(identity_t identity)
{
    return settings.sees_resume &&
           identity & (IDENTITY_CALLEE | (settings.waits_only ? IDENTITY_TARGET : 0));
}

/* Whether the user stack must be copied now, in case the wait that begins turns out long. */
static __always_inline bool needs_parking(const struct cpu_state *cpu, identity_t identity,
                                          __u32 state, bool is_runnable)
{
    if (identity & IDENTITY_CALLEE)
        return !settings.sees_resume;
    /* Another thread's sleep would hold a slot too long, and a machine's sleepers all of them. */
    if (!(identity & IDENTITY_TARGET))
        return is_runnable;
    if (settings.scope == KERNEL_SCOPE_MACHINE && !is_runnable && !is_uninterruptible(state) &&
        !(state & TASK_ANY_STOP))
        return false;
    return settings.waits_only ? !settings.sees_resume : !cpu->call.is_open;
}

/* Runs in the outgoing task. */
VERIFIED_ONCE int watch_switch_out(identity_t identity, __u32 state, __u32 is_runnable,
                                   __u64 now_ns)
{
    const struct task_struct *task = current_task();
    const struct cpu_state *cpu = own_cpu_state();
    struct watch *watch = watch_of(identity);
    if (!cpu || !watch)
        return 0;
    if (state & TASK_DEAD || has_expired(watch, identity, now_ns)) {
        const __u32 id = identity_id(identity);
        if (!(identity & IDENTITY_TARGET))
            identities[identity % IDENTITY_CACHE_SIZE] = identity & ~IDENTITY_WATCHED;
        watch_leave_queue(watch);
        bpf_map_delete_elem(&watches, &id);
        return 0;
    }
    watch->off_since_ns = now_ns;
    watch->call = cpu->call;
    watch->holds_request = cpu->holds_request;
    watch->stalled_since_ns = is_stalled_in(task, state) ? now_ns : 0;
    watch->is_being_woken = false;
    watch->freeze_phase = freeze_phase_of(state);
    note_queue_statistics(watch, task);
    if (is_runnable)
        watch_become_runnable(watch, task, bpf_get_smp_processor_id(), now_ns);
    else if (is_uninterruptible(state))
        watch->call.was_uninterruptible = true;

    if (needs_parking(cpu, identity, state, is_runnable) && may_take_stack(identity) &&
        !watch->has_parked_stack) {
        watch->has_parked_stack = park_user_stack(identity);
        if (!watch->has_parked_stack)
            send_user_stack(identity, now_ns);
    }
    return 0;
}

/* Many short waits within one syscall add up to a long one. */
static __always_inline bool ends_long_wait(struct open_call *call, __u64 since_ns, __u64 now_ns)
{
    const __u64 wait_ns = now_ns - since_ns;
    if (!call->is_open)
        return wait_ns >= settings.long_wait_ns;
    call->waited_ns += wait_ns;
    if (call->waited_ns < settings.long_wait_ns)
        return false;
    call->waited_ns = 0;
    call->long_wait_since_ns = since_ns;
    return true;
}

static __always_inline void watch_drop_parked_stack(struct watch *watch, identity_t identity)
{
    if (watch->has_parked_stack)
        free_parking_slot(identity);
    watch->has_parked_stack = false;
}

/* For a watched thread that got this CPU at `arrival_ns` with no wake-up reported. */
VERIFIED_ONCE int recover_wakeup(__u64 task_address, identity_t identity, __u64 arrival_ns)
{
    const __u32 id = identity_id(identity);
    struct watch *watch = bpf_map_lookup_elem(&watches, &id);
    if (!watch || watch->is_being_woken)
        return 0;
    const __u64 queued_ns = unreported_queued_ns(watch, (const struct task_struct *)task_address);
    if (!queued_ns || queued_ns >= arrival_ns - watch->off_since_ns)
        return 0;
    send_moment(RECORD_RECOVERED_WAKEUP, id, arrival_ns - queued_ns);
    if (!watch->stalled_since_ns)
        watch->stalled_since_ns = arrival_ns - queued_ns;
    return 0;
}

static __always_inline void watch_end_wait(struct watch *watch, const struct task_struct *task,
                                           identity_t identity, __u64 end_ns)
{
    explain_io_wait(task, identity, watch, end_ns);
    if (watch->off_since_ns && !watch->is_queued)
        recover_wakeup(address_of(task), identity, end_ns);
    explain_queue_wait(task, identity, watch, end_ns);
    if (identity & IDENTITY_TARGET)
        fire_if_long(&settings.stall_trigger, identity_id(identity), watch->stalled_since_ns,
                     end_ns);
    watch->off_since_ns = watch->stalled_since_ns = 0;
    watch_leave_queue(watch);
}

/* Does, as a task leaves the CPU, what its unreported switch-in would have done. */
VERIFIED_ONCE int recover_switch_in(__u64 task_address, identity_t identity)
{
    const __u32 id = identity_id(identity);
    const __u64 arrival_ns = unreported_arrival_ns(task_address, bpf_ktime_get_ns());
    if (arrival_ns)
        send_moment(RECORD_RECOVERED_SWITCH_IN, id, arrival_ns);
    struct watch *watch = bpf_map_lookup_elem(&watches, &id);
    if (!watch)
        return 0;
    struct cpu_state *cpu = settings.waits_only ? own_cpu_state() : NULL;
    if (cpu) /* no syscall event has told it since */
        cpu->call = watch->call;
    const __u64 since_ns = watch->off_since_ns;
    if (since_ns && arrival_ns > since_ns) {
        watch_end_wait(watch, (const struct task_struct *)task_address, identity, arrival_ns);
        if (watch->has_parked_stack && arrival_ns - since_ns >= settings.long_wait_ns)
            send_parked_stack(identity, since_ns);
    }
    watch_leave_queue(watch);
    watch_drop_parked_stack(watch, identity);
    return 0;
}

/* Returns the start of the wait that ends, if that needs a kernel stack; else 0. */
VERIFIED_ONCE __u64 watch_arrive(identity_t identity, __u64 now_ns)
{
    struct cpu_state *cpu = own_cpu_state();
    struct watch *watch = watch_of(identity);
    if (!cpu || !watch)
        return 0;
    const struct task_struct *task = (const struct task_struct *)cpu->switched_to;
    const __u64 since_ns = watch->off_since_ns;
    watch_end_wait(watch, task, identity, now_ns);
    cpu->runs_watched = true;
    cpu->call = watch->call;
    cpu->holds_request = watch->holds_request;

    const bool is_long = since_ns && ends_long_wait(&cpu->call, since_ns, now_ns);
    if (settings.waits_only && is_long)
        explain_saved_call(&cpu->call, task, identity, now_ns);
    const bool needs_stack = is_long && may_take_stack(identity);
    if (needs_stack && watch->has_parked_stack)
        send_parked_stack(identity, since_ns);
    if (needs_stack && takes_stack_on_resume(identity))
        cpu->stack_due_since_ns = since_ns;
    watch_drop_parked_stack(watch, identity);
    return needs_stack ? since_ns : 0;
}

/* `task` is a tracepoint's own pointer, and already in the CPU's `switched_to`. */
static __always_inline void watch_switch_in(struct cpu_state *cpu, const struct task_struct *task,
                                            identity_t identity, __u64 now_ns)
{
    cpu->call = (struct open_call){0};
    cpu->runs_watched = cpu->holds_request = false;
    cpu->stack_due_since_ns = 0;
    const __u64 since_ns = identity & IDENTITY_WATCHED ? watch_arrive(identity, now_ns) : 0;
    struct stack_scratch *scratch =
        since_ns ? stack_begin(cpu, identity, STACK_AT_WAIT, since_ns) : NULL;
    if (scratch) {
        read_kernel_stack(task, &scratch->message);
        stack_send(cpu, scratch);
    }
}

static __always_inline void watch_waking(void *context, struct cpu_state *cpu,
                                         const struct task_struct *task, identity_t woken,
                                         identity_t waker, enum delivery delivery, __u64 now_ns)
{
    struct watch *watch = watch_of(woken);
    if (!watch || !watch->off_since_ns)
        return;
    if (freezer_changed_ns && watch->freeze_phase)
        settle_freeze(address_of(task), woken);
    watch->freeze_phase = FREEZE_NOT_APPLICABLE;
    watch->is_being_woken = true;
    if (!watch->stalled_since_ns)
        watch->stalled_since_ns = now_ns;
    if (now_ns - watch->off_since_ns < settings.long_wait_ns || !waker ||
        cpu->hard.serving.context ||
        (cpu->soft.serving.context && delivery != DELIVERY_LOCAL_ANSWER))
        return;
    if (settings.follows_sockets && watch->holds_request && delivery != DELIVERY_REQUEST &&
        !(TASK_READ(current_task(), flags) & (PF_KTHREAD | PF_EXITING)) &&
        !is_uninterruptible(task_state(task)))
        mark_callee(waker, now_ns);
    send_work(waker, now_ns);
    watch_waker(current_task(), waker, watch, now_ns);
    if (may_take_stack(waker))
        send_current_stack(context, cpu, waker, STACK_AT_WAKE);
}

/* Starts to watch a target found at attach. Returns the syscall that it sleeps in plus one, or 0.
 */
static __always_inline __u32 watch_found(const struct task_struct *task, identity_t identity,
                                         __u32 state, bool is_on_cpu)
{
    __u64 number = -1;
    if (!is_on_cpu && state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT) &&
        !(task->flags & (PF_KTHREAD | PF_IO_WORKER)))
        bpf_probe_read_kernel(&number, sizeof(number), &user_registers_of(task)->orig_ax);
    const bool is_in_call = (__s32)number >= 0;
    number |= task->thread_info.status & TS_COMPAT ? RECORD_SYSCALL_I386 : 0;

    struct cpu_state *its_cpu = cpu_state_of(task_cpu(task));
    if (its_cpu && is_on_cpu)
        its_cpu->runs_watched = true;
    struct watch *watch = is_on_cpu ? NULL : watch_of(identity);
    if (watch && !watch->off_since_ns) {
        watch->off_since_ns = bpf_ktime_get_ns();
        watch->stalled_since_ns = is_stalled_in(task, state) ? watch->off_since_ns : 0;
        watch->freeze_phase = freeze_phase_of(state);
        watch->call = (struct open_call){
            .start_ns = watch->off_since_ns, .number = number, .is_open = is_in_call};
        if (!state)
            watch_become_runnable(watch, task, task_cpu(task), watch->off_since_ns);
    }
    return is_in_call ? number + 1 : 0;
}

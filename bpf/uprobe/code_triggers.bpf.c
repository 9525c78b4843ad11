// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Triggers on uprobes, loaded on their own like probes.bpf.c. They send nothing until one fires,
 * and then nothing more until they are armed again.
 */
#include "bpf/lib/message_ring.h"

#include "bpf/abi/code_triggers.h"
#include "bpf/uprobe/probe_values.h"
#include "bpf/uprobe/probed_targets.h"
#include "bpf/uprobe/task_stack.h"

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct timed_site);
} timed_sites SEC(".maps");

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct call_owner);
    __type(value, struct timed_calls);
} timed_threads SEC(".maps");

static struct timed_calls no_timed_calls;
__u64 untimed_call_count = 0; /* for want of room in timed_threads */

/* Functions here are global so that each is verified once, and not on every path to it. */
__noinline int send_code_hit(const struct code_hit_head *head)
{
    struct code_hit *hit = head ? bpf_ringbuf_reserve(&messages, sizeof(*hit), 0) : NULL;
    if (!hit)
        return 0;
    triggers_armed = 0;
    bpf_probe_read_kernel(&hit->head, sizeof(hit->head), head);
    /* A page that was never touched cannot be read, and becomes zeros. */
    const __u64 start = head->registers.sp & ~(__u64)(HIT_PAGE_BYTES - 1);
    hit->stack_bytes = 0;
    for (__u64 offset = 0; offset < sizeof(hit->stack); offset += HIT_PAGE_BYTES)
        if (!bpf_probe_read_user(hit->stack + offset, HIT_PAGE_BYTES, (void *)(start + offset)))
            hit->stack_bytes = offset + HIT_PAGE_BYTES;
    bpf_ringbuf_submit(hit, BPF_RB_FORCE_WAKEUP);
    return 0;
}

__noinline int identify_code_hit(struct code_hit_head *head)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    if (!head)
        return 0;
    head->pid = visible_pid(task);
    head->tid = visible_id(task);
    head->cpu = bpf_get_smp_processor_id();
    return 0;
}

static __always_inline void send_hit(const struct user_registers *registers,
                                     struct code_hit_head *head)
{
    bpf_probe_read_kernel(&head->registers, sizeof(head->registers), registers);
    identify_code_hit(head);
    send_code_hit(head);
}

SEC("?uprobe")
int on_trigger_site(struct user_registers *registers)
{
    keep_to_task_stack(registers);
    const union probe_cookie cookie = {.word = bpf_get_attach_cookie(registers)};
    if (trapped_target() && triggers_armed)
        send_hit(registers,
                 &(struct code_hit_head){.time_ns = bpf_ktime_get_ns(), .site = cookie.site});
    return 0;
}

/* Without the barrier clang drops the mask, and older verifiers lose the bound. */
static __always_inline struct timed_call *call_at(struct timed_calls *open, __u64 index)
{
    if (index >= TIMED_DEPTH)
        return NULL;
    barrier_var(index);
    return &open->calls[index % TIMED_DEPTH];
}

/* The rules take 0 for no function. */
static __always_inline __u64 function_id(__u32 index)
{
    return (__u64)index + 1;
}

/* Only an end that was seen can fire: a call that vanished, as in a Rust panic, may be long gone.
 */
__noinline int end_innermost_call(struct timed_calls *open, const struct call_step *step,
                                  __u64 now_ns, struct timed_call *slow)
{
    const struct timed_call *call = open ? call_at(open, (__u64)open->depth - 1) : NULL;
    if (!call || !step || !slow)
        return false;
    const enum call_fate fate = call_fate_at(step, call->sp, function_id(call->function));
    if (fate == CALL_GOES_ON)
        return false;
    if (fate != CALL_VANISHED && call->due_ns <= now_ns && !slow->sp)
        *slow = *call;
    open->depth--;
    return true;
}

/* Applies a step to the open calls. Gives the innermost slow one that it ends in `slow`. */
__noinline int take_step(struct timed_calls *open, const struct call_step *step, __u64 now_ns,
                         struct timed_call *slow)
{
    for (__u32 i = 0; i < TIMED_DEPTH && end_innermost_call(open, step, now_ns, slow); i++) {
    }
    return 0;
}

/* A call deeper than TIMED_DEPTH is not timed, but those around it are. */
static __always_inline void begin_call(struct timed_calls *open, const struct timed_site *site,
                                       const struct user_registers *registers, __u64 sp, __u32 tid,
                                       __u64 now_ns)
{
    struct timed_call *call = call_at(open, open->depth);
    if (!call)
        return;
    *call = (struct timed_call){sp,
                                registers->ip,
                                now_ns,
                                now_ns + site->threshold_ns,
                                site->function,
                                user_word(registers->sp),
                                tid};
    barrier(); /* the recorder reads these too */
    open->depth++;
}

static __always_inline struct timed_calls *add_owner(const struct task_struct *task,
                                                     const struct call_owner *owner)
{
    bpf_map_update_elem(&timed_threads, owner, &no_timed_calls, BPF_NOEXIST);
    struct timed_calls *open = bpf_map_lookup_elem(&timed_threads, owner);
    if (open)
        open->pid = visible_pid(task);
    else
        __sync_fetch_and_add(&untimed_call_count, 1);
    return open;
}

SEC("?uprobe")
int on_timed_site(struct user_registers *registers)
{
    keep_to_task_stack(registers);
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const union probe_cookie cookie = {.word = bpf_get_attach_cookie(registers)};
    const __u32 index = cookie.site, tid = visible_id(task);
    struct timed_site *site = bpf_map_lookup_elem(&timed_sites, &index);
    if (!site || !trapped_target())
        return 0;
    if (!site->was_hit)
        site->was_hit = 1;
    const bool is_entry = site_enters(&site->rules);
    __u64 stack_shift;
    const __u64 goroutine = goroutine_of(registers, cookie, &stack_shift);
    const struct call_owner owner = {goroutine, goroutine ? visible_pid(task) : tid};
    struct timed_calls *open = bpf_map_lookup_elem(&timed_threads, &owner);
    if (!open && !(is_entry && (open = add_owner(task, &owner))))
        return 0;

    const __u64 now_ns = bpf_ktime_get_ns(), sp = registers->sp - stack_shift;
    const __u64 value = value_of(registers, task, cookie);
    struct code_hit_head head = {
        .time_ns = now_ns, .was_unwound = site->rules.role != ROLE_SPAN, .goroutine = goroutine};
    struct call_step step = {sp, function_id(site->function), is_entry ? STEP_ENTER : STEP_NONE};
    if (call_step_counts(&open->restarting, &step)) {
        take_step(open, &step, now_ns, &head.call);
        begin_call(open, site, registers, sp, tid, now_ns);
    }
    step = site_exit_step(&site->rules, registers->ip, sp, value);
    step.function = function_id(site->function);
    if (call_step_counts(&open->restarting, &step))
        take_step(open, &step, now_ns, &head.call);
    if (!open->depth)
        bpf_map_delete_elem(&timed_threads, &owner);
    if (head.call.sp && triggers_armed)
        send_hit(registers, &head);
    return 0;
}

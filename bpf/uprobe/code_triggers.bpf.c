// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Triggers on uprobes, loaded on their own like probes.bpf.c. They send nothing until one fires,
 * and then nothing more until they are armed again.
 */
#include "bpf/lib/message_ring.h"
#include "bpf/lib/visible_ids.h"

#include "bpf/abi/code_triggers.h"
#include "bpf/uprobe/probe_values.h"

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct timed_site);
} timed_sites SEC(".maps");

/* By thread. Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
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
int on_place(struct user_registers *registers)
{
    if (triggers_armed)
        send_hit(registers, &(struct code_hit_head){.time_ns = bpf_ktime_get_ns(),
                                                    .place = bpf_get_attach_cookie(registers)});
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

__noinline int end_innermost_call(struct timed_calls *open, __u64 sp, __u64 seen_sp, __u64 now_ns,
                                  struct timed_call *slow)
{
    const struct timed_call *call = open ? call_at(open, (__u64)open->depth - 1) : NULL;
    if (!call || !slow || call->sp > sp)
        return false;
    if (call->sp >= seen_sp && call->due_ns <= now_ns && !slow->sp)
        *slow = *call;
    open->depth--;
    return true;
}

/* Ends the calls at `sp` and deeper. Gives the innermost slow one that lay at `seen_sp` or above.
 */
__noinline int end_timed_calls(struct timed_calls *open, __u64 sp, __u64 seen_sp, __u64 now_ns,
                               struct timed_call *slow)
{
    for (__u32 i = 0; i < TIMED_DEPTH && end_innermost_call(open, sp, seen_sp, now_ns, slow); i++) {
    }
    return 0;
}

/* A call deeper than TIMED_DEPTH is not timed, but those around it are. */
static __always_inline void begin_call(struct timed_calls *open, const struct timed_site *site,
                                       const struct user_registers *registers, __u64 now_ns)
{
    struct timed_call *call = call_at(open, open->depth);
    if (!call)
        return;
    *call = (struct timed_call){registers->sp,  registers->ip,
                                now_ns,         now_ns + site->threshold_ns,
                                site->function, user_word(registers->sp)};
    barrier(); /* the recorder reads these too */
    open->depth++;
}

/* Go restarts a function after moving the whole stack, so it alone can still be found. */
static __always_inline void restart_call(struct timed_calls *open, const struct timed_site *site,
                                         __u64 sp)
{
    struct timed_call *call = call_at(open, (__u64)open->depth - 1);
    if (!call || call->function != site->function)
        return;
    call->sp = sp;
    open->is_restarting = true;
}

/* As function_sites_outcome. */
SUBPROGRAM __u32 exit_of(const struct timed_site *site, __u64 cookie_word, __u64 ip, __u64 value)
{
    const union probe_cookie cookie = {.word = cookie_word};
    if (site->exit != SITE_COMPUTED)
        return site->exits_if >> flags_index(value) & 1 ? site->exit : SITE_STAYS;
    if (!value)
        return cookie.index == PROBE_NO_REGISTER ? SITE_LEAVES : SITE_STAYS;
    for (__u32 i = 0; i < TIMED_PARTS; i++)
        if (value - ip - site->body[i].start < site->body[i].size_bytes)
            return SITE_STAYS;
    return SITE_LEAVES;
}

static __always_inline struct timed_calls *add_thread(const struct task_struct *task, __u32 tid)
{
    bpf_map_update_elem(&timed_threads, &tid, &no_timed_calls, BPF_NOEXIST);
    struct timed_calls *open = bpf_map_lookup_elem(&timed_threads, &tid);
    if (open)
        open->pid = visible_pid(task);
    else
        __sync_fetch_and_add(&untimed_call_count, 1);
    return open;
}

/*
 * Pairs entries and exits by sp, as model/probes.c does. Only an end that was seen can fire: a call
 * that turns out to have gone, as after a Rust panic, may have done so long ago.
 */
SEC("?uprobe")
int on_timed_site(struct user_registers *registers)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const union probe_cookie cookie = {.word = bpf_get_attach_cookie(registers)};
    const __u32 index = cookie.site, tid = visible_id(task);
    const struct timed_site *site = bpf_map_lookup_elem(&timed_sites, &index);
    if (!site)
        return 0;
    const bool is_entry = site->is_entry && site->role == ROLE_SPAN;
    struct timed_calls *open = bpf_map_lookup_elem(&timed_threads, &tid);
    if (!open && !(is_entry && (open = add_thread(task, tid))))
        return 0;

    const __u64 now_ns = bpf_ktime_get_ns(), sp = registers->sp;
    const __u64 value = value_of(registers, task, cookie);
    struct code_hit_head head = {.time_ns = now_ns, .was_unwound = site->role != ROLE_SPAN};
    if (is_entry && !open->is_restarting) {
        end_timed_calls(open, sp, ~0ULL, now_ns, &head.call);
        begin_call(open, site, registers, now_ns);
    }
    open->is_restarting = false;

    __u64 left_sp = 0;
    if (site->role == ROLE_CATCH) {
        left_sp = sp;
    } else if (site->role == ROLE_LONGJMP) {
        left_sp = value - sp < LONGEST_JUMP_BYTES ? value - sizeof(sp) : 0;
    } else {
        const __u32 exit = exit_of(site, cookie.word, registers->ip, value);
        left_sp = exit == SITE_LEAVES ? sp : 0;
        if (exit == SITE_RESTARTS)
            restart_call(open, site, sp);
    }
    end_timed_calls(open, left_sp, site->role == ROLE_SPAN ? sp : 0, now_ns, &head.call);
    if (!open->depth)
        bpf_map_delete_elem(&timed_threads, &tid);
    if (head.call.sp && triggers_armed)
        send_hit(registers, &head);
    return 0;
}

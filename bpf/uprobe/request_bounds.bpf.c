// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Times the requests that a function or two USDT marks bound. Start and end are paired here, so
 * that the trigger can fire at once, and a full ring can lose a request but never mispair one.
 */
#include "bpf/uprobe/probe_hits.h"
#include "bpf/uprobe/task_stack.h"

#include "bpf/abi/request_bounds.h"

/* Tells libbpf that pt_regs has the kernel's own names. */
#define __VMLINUX_H__ /* NOLINT(bugprone-reserved-identifier) */
#include <bpf/usdt.bpf.h>

#define MOST_REQUEST_SITES 8192
#define MOST_OPEN_REQUESTS 32768

struct open_request {
    __u64 start_ns;
    __u64 incarnation;
    /* The rest are a function's. */
    __u64 sp;
    __u64 return_address;
    __u64 restarting; /* see call_step_counts */
    __u32 function;
    __u32 site;
    __u64 first_tid;
};

/* By the cookie's `site`. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MOST_REQUEST_SITES);
    __type(key, __u32);
    __type(value, struct request_site);
} request_sites SEC(".maps");

/* Those whose threads have died are the first to make room. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MOST_OPEN_REQUESTS);
    __type(key, struct call_owner);
    __type(value, struct open_request);
} open_requests SEC(".maps");

/* Of struct trigger_message. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} slow_requests SEC(".maps");

const volatile __u64 slow_request_ns = 0; /* the trigger's threshold; or 0 */
__u64 unsent_slow_request_count = 0;
/* By spec. A request is abandoned if it turns out to be over, and its end was never seen. */
__u64 ended_request_counts[MOST_REQUEST_SPECS];
__u64 abandoned_request_counts[MOST_REQUEST_SPECS];

static __always_inline struct call_owner request_key(const struct probe_hit *hit, __u32 spec)
{
    return (struct call_owner){hit->goroutine, hit->goroutine ? hit->pid : hit->tid, spec};
}

/* Changes when the key's id goes to another task, and at an exec. */
static __always_inline __u64 incarnation(struct call_owner key)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    if (key.goroutine)
        task = BPF_CORE_READ(task, group_leader);
    return BPF_CORE_READ(task, start_time) + BPF_CORE_READ(task, self_exec_id);
}

static __always_inline struct open_request *find_request(struct call_owner key)
{
    struct open_request *open = bpf_map_lookup_elem(&open_requests, &key);
    return open && open->incarnation == incarnation(key) ? open : NULL;
}

static __always_inline void count_request(__u64 *counts, __u64 spec)
{
    barrier_var(spec);
    __sync_fetch_and_add(&counts[spec % MOST_REQUEST_SPECS], 1);
}

/* `ended` says who, when and which; this adds how long. */
static __always_inline void end_request(struct probe_hit *ended, __u32 spec, __u64 start_ns)
{
    ended->value = ended->time_ns - start_ns;
    send_probe_hit(ended);
    count_request(ended_request_counts, spec);
    if (!slow_request_ns || ended->value < slow_request_ns || !triggers_armed)
        return;
    struct trigger_message message = {
        .time_ns = ended->time_ns, .duration_ns = ended->value, .tid = ended->tid};
    if (bpf_ringbuf_output(&slow_requests, &message, sizeof(message), 0))
        __sync_fetch_and_add(&unsent_slow_request_count, 1);
}

/* A call that vanished, as in a Rust panic, must not pass for the caller of all that follow. */
static __always_inline enum call_fate request_fate(const struct open_request *open,
                                                   const struct call_step *step, __u64 stack_shift)
{
    const enum call_fate fate = call_fate_at(step, open->sp, open->function);
    return fate == CALL_GOES_ON && step->kind == STEP_ENTER &&
                   user_word(open->sp + stack_shift) != open->return_address
               ? CALL_VANISHED
               : fate;
}

/* Only a thread's or a goroutine's outermost call of a spec's functions is followed. */
__noinline int take_request_step(const struct probe_hit *hit, const struct call_step *step,
                                 __u32 spec)
{
    if (!hit || !step)
        return 0;
    const struct call_owner key = request_key(hit, spec);
    struct open_request *open = find_request(key);
    if (open && !open->function) /* it is between marks, which a throw need not leave */
        return 0;
    if (open) {
        const enum call_fate fate = call_step_counts(&open->restarting, step)
                                        ? request_fate(open, step, hit->stack_shift)
                                        : CALL_GOES_ON;
        if (fate == CALL_GOES_ON)
            return 0;
        struct probe_hit ended = {.time_ns = hit->time_ns,
                                  .first_tid = open->first_tid,
                                  .pid = hit->pid,
                                  .tid = hit->tid,
                                  .site = open->site,
                                  .cpu = hit->cpu,
                                  .kind = HIT_FUNCTION_REQUEST};
        if (fate == CALL_VANISHED)
            count_request(abandoned_request_counts, spec);
        else
            end_request(&ended, spec, open->start_ns);
        bpf_map_delete_elem(&open_requests, &key);
    }
    if (step->kind != STEP_ENTER)
        return 0;
    const struct open_request begun = {.start_ns = hit->time_ns,
                                       .incarnation = incarnation(key),
                                       .sp = step->sp,
                                       .return_address = user_word(hit->sp),
                                       .function = step->function,
                                       .site = hit->site,
                                       .first_tid = hit->tid};
    bpf_map_update_elem(&open_requests, &key, &begun, BPF_ANY);
    return 0;
}

/* Takes the place of on_probe. The unwinder needs the hits even where no slice is drawn. */
SEC("?uprobe")
int on_request_probe(struct user_registers *registers)
{
    keep_to_task_stack(registers);
    struct probe_hit hit = {0};
    const struct request_site *site =
        report_breakpoint(registers, &hit) ? bpf_map_lookup_elem(&request_sites, &hit.site) : NULL;
    if (!site)
        return 0;
    const __u64 sp = hit.sp - hit.stack_shift;
    struct call_step step = {sp, site->function, STEP_ENTER};
    if (site_enters(&site->rules))
        take_request_step(&hit, &step, site->spec);
    step = site_exit_step(&site->rules, hit.ip, sp, hit.value);
    step.function = site->function;
    if (step.kind == STEP_UNWOUND)
        for (__u32 spec = 0; spec < MOST_REQUEST_SPECS; spec++)
            take_request_step(&hit, &step, spec);
    else if (step.kind != STEP_NONE)
        take_request_step(&hit, &step, site->spec);
    return 0;
}

/* An end belongs to its thread's latest start: a request that fails may never reach its own. */
SEC("?usdt")
int on_request_mark(struct pt_regs *registers)
{
    keep_to_task_stack(registers);
    const union mark_cookie cookie = {.word = bpf_usdt_cookie(registers)};
    struct probe_hit hit = {.site = cookie.spec, .kind = HIT_USDT_REQUEST};
    if (!identify_probe_hit(&hit))
        return 0;
    const struct call_owner key = request_key(&hit, cookie.spec);
    const struct open_request *open = find_request(key);
    if (!cookie.is_end) {
        if (open)
            count_request(abandoned_request_counts, cookie.spec);
        const struct open_request begun = {.start_ns = hit.time_ns,
                                           .incarnation = incarnation(key)};
        bpf_map_update_elem(&open_requests, &key, &begun, BPF_ANY);
    } else if (open) {
        end_request(&hit, cookie.spec, open->start_ns);
        bpf_map_delete_elem(&open_requests, &key);
    }
    return 0;
}

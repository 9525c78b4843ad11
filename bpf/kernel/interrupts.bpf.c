// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Tracks which interrupt each CPU is serving, so that a wake-up is not blamed on the task that
 * happened to be there. The preempt count would tell, but it moves between kernel versions, is
 * hidden where kallsyms has no data symbols, and does not say which interrupt it is.
 *
 * While a watched thread has or wants the CPU, the interrupts are timed as well.
 */
#include "bpf/kernel/bursts.h"

/* A burst is sent once it has taken this long, and forgotten after a pause of this length. */
#define BURST_BUSY_NS 100000
#define MAX_GAP_NS 300000

static __always_inline struct interrupt_level *level_of(struct cpu_state *cpu,
                                                        enum record_context context)
{
    return context == RECORD_CONTEXT_SOFTIRQ ? &cpu->soft : &cpu->hard;
}

static __always_inline int enter(enum record_context context, __u16 number)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    struct interrupt_level *level = level_of(cpu, context);
    level->serving = (struct interrupt){context, number};
    level->nested_ns = 0;
    level->since_ns = cpu->runs_watched || cpu->waiting > 0 ? bpf_ktime_get_ns() : 0;
    return 0;
}

static __always_inline __u32 source_index(struct interrupt interrupt)
{
    if (interrupt.context == RECORD_CONTEXT_SOFTIRQ)
        return interrupt.number;
    if (interrupt.context == RECORD_CONTEXT_IRQ)
        return SOFTIRQ_SOURCES + 2 + interrupt.number % DEVICE_SOURCES;
    return SOFTIRQ_SOURCES + (interrupt.context == RECORD_CONTEXT_IPI);
}

static __always_inline void account(struct cpu_state *cpu, struct interrupt_level *level,
                                    const struct irqaction *action)
{
    const __u64 now_ns = bpf_ktime_get_ns();
    __u64 index = source_index(level->serving);
    barrier_var(index);
    if (index >= INTERRUPT_SOURCES)
        return;
    struct burst_sum *burst = &cpu->interrupts[index];
    if (level->since_ns - burst->end_ns > MAX_GAP_NS ||
        burst->source.number != level->serving.number)
        *burst = (struct burst_sum){.source.number = level->serving.number};
    burst->source.context = level->serving.context;
    burst_add(burst, level->since_ns, now_ns);
    burst->count++;
    burst->busy_ns -= level->nested_ns;
    cpu->soft.nested_ns += now_ns - level->since_ns;
    if (burst->busy_ns >= BURST_BUSY_NS)
        burst_send(cpu, burst, RECORD_INTERRUPTS, action ? BPF_CORE_READ(action, name) : NULL);
}

static __always_inline int leave(enum record_context context, const struct irqaction *action)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    struct interrupt_level *level = level_of(cpu, context);
    if (level->serving.context && level->since_ns)
        account(cpu, level, action);
    level->serving = (struct interrupt){0};
    return 0;
}

#define TRACK(tracepoint, context, number, action)        \
    SEC("tp_btf/" #tracepoint "_entry")                   \
    int on_##tracepoint##_entry(UNUSED const __u64 *args) \
    {                                                     \
        return enter(context, number);                    \
    }                                                     \
    SEC("tp_btf/" #tracepoint "_exit")                    \
    int on_##tracepoint##_exit(UNUSED const __u64 *args)  \
    {                                                     \
        return leave(context, action);                    \
    }

TRACK(irq_handler, RECORD_CONTEXT_IRQ, args[0], (const struct irqaction *)args[1])
TRACK(softirq, RECORD_CONTEXT_SOFTIRQ, args[0], NULL)
TRACK(local_timer, RECORD_CONTEXT_TIMER, 0, NULL)
TRACK(irq_work, RECORD_CONTEXT_IPI, 0, NULL)
TRACK(call_function, RECORD_CONTEXT_IPI, 0, NULL)
TRACK(call_function_single, RECORD_CONTEXT_IPI, 0, NULL)

/*
 * Loaded in place of local_timer's where another device is the CPU's timer: Hyper-V's interrupt has
 * no tracepoint. A timer that expires in a softirq, or in a device's handler, belongs to that.
 */
SEC("?tp_btf/hrtimer_expire_entry")
int on_hrtimer_entry(const __u64 *args)
{
    const struct cpu_state *cpu = this_cpu();
    const struct hrtimer *timer = (const struct hrtimer *)args[0];
    if (!cpu || cpu->hard.serving.context || BPF_CORE_READ_BITFIELD_PROBED(timer, is_soft))
        return 0;
    return enter(RECORD_CONTEXT_TIMER, 0);
}

SEC("?tp_btf/hrtimer_expire_exit")
int on_hrtimer_exit(UNUSED const __u64 *args)
{
    const struct cpu_state *cpu = this_cpu();
    return cpu && cpu->hard.serving.context == RECORD_CONTEXT_TIMER
               ? leave(RECORD_CONTEXT_TIMER, NULL)
               : 0;
}

#include "calls/away.h"

#include "trace/interrupt.h"

#include <stdio.h>

/* Bursts of different sources overlap, so the last to start need not be the one that lasts. */
#define INTERRUPT_SOURCES 16

static bool has_fault(const struct thread *thread, uint64_t start_ns, uint64_t end_ns)
{
    const size_t begun = vec_count_up_to(&thread->faults, burst.start_ns, end_ns);
    return begun && thread->faults.items[begun - 1].burst.end_ns > start_ns;
}

/* A burst that starts or ends in the time given is proof; one around it is only a likely cause. */
static const struct interrupt_burst *find_interrupt(const struct cpu *cpu, uint64_t start_ns,
                                                    uint64_t end_ns, bool needs_proof)
{
    const struct interrupt_burst *found = NULL;
    const size_t begun = vec_count_up_to(&cpu->interrupts, burst.start_ns, end_ns);
    for (size_t i = sub_or_zero(begun, INTERRUPT_SOURCES); i < begun; i++) {
        const struct interrupt_burst *interrupt = &cpu->interrupts.items[i];
        if (interrupt->burst.end_ns <= start_ns)
            continue;
        if (interrupt->burst.start_ns >= start_ns || interrupt->burst.end_ns <= end_ns)
            return interrupt;
        if (!needs_proof && !found)
            found = interrupt;
    }
    return found;
}

static const char *interrupt_label(const struct away_labels *labels,
                                   const struct interrupt_burst *interrupt)
{
    char name[128];
    snprintf(name, sizeof(name), "%s%s%.48s",
             interrupt_name(interrupt->context, interrupt->context_number).text,
             *interrupt->name ? " " : "", interrupt->name);
    return function_table_add(labels->functions, &(struct function){.name = name})->name;
}

const char *away_label(const struct away_labels *labels, uint64_t start_ns, uint64_t end_ns)
{
    const struct thread *thread = labels->thread;
    const struct interval *first = thread_interval_at(thread, start_ns);
    bool was_blocked = false;
    bool was_runnable = false;
    for (const struct interval *interval = first;
         interval && interval <= vec_last(&thread->intervals) && interval->start_ns < end_ns;
         interval++) {
        was_blocked |= state_is_blocked(interval->state);
        was_runnable |= interval->state == THREAD_RUNNABLE;
    }
    const bool faulted = has_fault(thread, start_ns, end_ns);
    if (was_blocked)
        return faulted ? "page fault" : "blocked";
    if (was_runnable)
        return "preempted";
    const struct interrupt_burst *interrupt =
        first && first->cpu < labels->model->cpus.count
            ? find_interrupt(&labels->model->cpus.items[first->cpu], start_ns, end_ns, faulted)
            : NULL;
    if (interrupt)
        return interrupt_label(labels, interrupt);
    return faulted ? "page fault" : "in the kernel";
}

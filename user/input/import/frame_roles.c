#include "input/import/frame_roles.h"

#include <fnmatch.h>

static const struct {
    const char *pattern;
    enum frame_role role;
} PATTERNS[] = {
    {"main", FRAME_THREAD_ENTRY},
    {"_start", FRAME_THREAD_ENTRY},
    {"__libc_start_*", FRAME_THREAD_ENTRY},
    {"start_thread", FRAME_THREAD_ENTRY},
    {"clone", FRAME_THREAD_ENTRY},
    {"clone3", FRAME_THREAD_ENTRY},
    {"__clone*", FRAME_THREAD_ENTRY},
    {"runtime.goexit*", FRAME_THREAD_ENTRY},
    {"runtime.mstart*", FRAME_THREAD_ENTRY},
    {"__traceiter_*", FRAME_TRACING},
    {"__bpf_trace_*", FRAME_TRACING},
    {"bpf_trace_run*", FRAME_TRACING},
    {"perf_trace_*", FRAME_TRACING},
    {"handle_softirqs*", FRAME_SOFTIRQ},
    {"__do_softirq", FRAME_SOFTIRQ},
    {"__softirqentry_text_start", FRAME_SOFTIRQ},
    {"hrtimer_interrupt", FRAME_TIMER_INTERRUPT},
    {"*apic_timer_interrupt", FRAME_TIMER_INTERRUPT},
    {"*sysvec_call_function*", FRAME_IPI},
    {"*sysvec_irq_work", FRAME_IPI},
    {"*sysvec_reschedule_ipi", FRAME_IPI},
    {"call_function*_interrupt", FRAME_IPI},
    {"irq_work_interrupt", FRAME_IPI},
    {"reschedule_interrupt", FRAME_IPI},
    {"ipi_handler", FRAME_IPI},
    {"*handle_irq_event*", FRAME_INTERRUPT},
    {"*common_interrupt", FRAME_INTERRUPT},
    {"asm_sysvec_*", FRAME_INTERRUPT},
    {"do_IRQ", FRAME_INTERRUPT},
    {"gic_handle_irq", FRAME_INTERRUPT},
};

enum frame_role frame_roles_classify(struct frame_roles *roles, const struct function *function)
{
    enum frame_role role = FRAME_ORDINARY;
    for (size_t i = 0; role == FRAME_ORDINARY && !(function->flags & FUNCTION_UNNAMED) &&
                       i < ARRAY_SIZE(PATTERNS);
         i++)
        if (fnmatch(PATTERNS[i].pattern, function->name, 0) == 0)
            role = PATTERNS[i].role;
    while (roles->by_index.count <= function->index)
        *vec_add(&roles->by_index) = FRAME_UNCLASSIFIED;
    roles->by_index.items[function->index] = (uint8_t)role;
    return role;
}

void frame_roles_fini(struct frame_roles *roles)
{
    vec_fini(&roles->by_index);
}

#include "input/import/frame_roles.h"

#include <string.h>

enum name_match {
    MATCH_WHOLE,
    MATCH_AT_START,
    MATCH_ANYWHERE
};

static const struct name_pattern {
    const char *text;
    enum name_match match;
    enum frame_role role;
} PATTERNS[] = {
    {"main", MATCH_WHOLE, FRAME_THREAD_ENTRY},
    {"_start", MATCH_WHOLE, FRAME_THREAD_ENTRY},
    {"__libc_start_", MATCH_AT_START, FRAME_THREAD_ENTRY},
    {"start_thread", MATCH_WHOLE, FRAME_THREAD_ENTRY},
    {"clone", MATCH_WHOLE, FRAME_THREAD_ENTRY},
    {"clone3", MATCH_WHOLE, FRAME_THREAD_ENTRY},
    {"__clone", MATCH_AT_START, FRAME_THREAD_ENTRY},
    {"runtime.goexit", MATCH_AT_START, FRAME_THREAD_ENTRY},
    {"runtime.mstart", MATCH_AT_START, FRAME_THREAD_ENTRY},
    {"__traceiter_", MATCH_AT_START, FRAME_TRACING},
    {"__bpf_trace_", MATCH_AT_START, FRAME_TRACING},
    {"bpf_trace_run", MATCH_AT_START, FRAME_TRACING},
    {"perf_trace_", MATCH_AT_START, FRAME_TRACING},
    {"handle_softirqs", MATCH_AT_START, FRAME_SOFTIRQ},
    {"__do_softirq", MATCH_WHOLE, FRAME_SOFTIRQ},
    {"__softirqentry_text_start", MATCH_WHOLE, FRAME_SOFTIRQ},
    {"hrtimer_interrupt", MATCH_WHOLE, FRAME_TIMER_INTERRUPT},
    {"apic_timer_interrupt", MATCH_ANYWHERE, FRAME_TIMER_INTERRUPT},
    {"sysvec_call_function", MATCH_ANYWHERE, FRAME_IPI},
    {"sysvec_irq_work", MATCH_ANYWHERE, FRAME_IPI},
    {"sysvec_reschedule_ipi", MATCH_ANYWHERE, FRAME_IPI},
    {"call_function_", MATCH_AT_START, FRAME_IPI},
    {"irq_work_interrupt", MATCH_WHOLE, FRAME_IPI},
    {"reschedule_interrupt", MATCH_WHOLE, FRAME_IPI},
    {"ipi_handler", MATCH_WHOLE, FRAME_IPI},
    {"handle_irq_event", MATCH_ANYWHERE, FRAME_INTERRUPT},
    {"common_interrupt", MATCH_ANYWHERE, FRAME_INTERRUPT},
    {"asm_sysvec_", MATCH_AT_START, FRAME_INTERRUPT},
    {"do_IRQ", MATCH_WHOLE, FRAME_INTERRUPT},
    {"gic_handle_irq", MATCH_WHOLE, FRAME_INTERRUPT},
};

static bool matches(const struct name_pattern *pattern, const char *name)
{
    if (pattern->match == MATCH_ANYWHERE)
        return strstr(name, pattern->text);
    return *name == *pattern->text &&
           strncmp(name, pattern->text, strlen(pattern->text) + (pattern->match == MATCH_WHOLE)) ==
               0;
}

enum frame_role frame_roles_classify(struct frame_roles *roles, const struct function *function)
{
    enum frame_role role = FRAME_ORDINARY;
    for (size_t i = 0; role == FRAME_ORDINARY && !(function->flags & FUNCTION_UNNAMED) &&
                       i < ARRAY_SIZE(PATTERNS);
         i++)
        if (matches(&PATTERNS[i], function->name))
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

/* What needs no attribution: each target's times, wake-up latencies, and its longest waits and
 * calls. */
#include "analysis/context.h"
#include "arch/x86_64/syscall.h"
#include "runtimes/frames.h"

static void add_latency(struct report *report, const struct model *model,
                        const struct thread *thread, const struct interval *sleep)
{
    const struct interval *run = sleep + 1;
    while (run < intervals_end(thread) && run->state == THREAD_RUNNABLE)
        run++;
    if (run == intervals_end(thread) || run->state != THREAD_RUNNING ||
        (run == sleep + 1 && !sleep->woken_ns) || !model_owns(model, run->start_ns) ||
        thread_was_absent(thread, (struct window){run->start_ns, run->start_ns}))
        return;
    const uint64_t latency_ns = run->start_ns - sleep_window(thread, sleep).end_ns;
    size_t decade = 0;
    for (uint64_t next_ns = latency_decade_ns(1);
         decade + 1 < LATENCY_DECADES && latency_ns >= next_ns; next_ns *= 10)
        decade++;
    report->counts.latency_decades[decade]++;
    histogram_add(&report->wakeup_latency, latency_ns);
}

static void add_waits(struct report *report, const struct model *model, const struct thread *thread,
                      struct report_task task)
{
    for (const struct interval *interval = thread->intervals.items;
         interval && interval < intervals_end(thread); interval++) {
        if (state_is_blocked(interval->state))
            add_latency(report, model, thread, interval);
        if (interval->state != THREAD_RUNNABLE)
            continue;
        const struct queue_wait wait = queue_wait_around(thread, interval);
        interval = wait.next - 1;
        if (wait.end_ns - wait.start_ns >= report->options.min_stall_ns &&
            model_owns(model, wait.end_ns) &&
            !thread_was_absent(thread, (struct window){wait.start_ns, wait.end_ns}))
            top_offer(&report->queue_waits, report_compare_queue_waits, report->options.top,
                      ((struct report_queue_wait){
                          task, {wait.start_ns, wait.end_ns}, wait.cpu, wait.preempted}));
    }
}

static void add_syscalls(struct report *report, const struct model *model,
                         const struct thread *thread, struct report_task task)
{
    vec_foreach(call, &thread->syscalls) {
        const struct window window = syscall_window(call);
        if (call->flags & (SYSCALL_OPEN_START | SYSCALL_UNFINISHED) ||
            window_ns(window) < report->options.min_stall_ns || !model_owns(model, call->end_ns))
            continue;
        char scratch[SYSCALL_NAME_BYTES];
        const struct report_syscall slow = {
            .task = task,
            .window = window,
            .name = store_text(&report->store, syscall_name(call->abi, call->number, scratch)),
            .error_name = store_text(&report->store, syscall_error_name(call->result)),
            .result = call->result,
            .times = state_times_within(thread, window)};
        top_offer(&report->slow_syscalls, report_compare_syscalls, report->options.top, slow);
    }
}

/* A tick counts for the innermost frame that is not its runtime's. */
static void add_ticks(struct report *report, const struct model *model, const struct thread *thread,
                      struct map *own_functions)
{
    vec_foreach(sample, &thread->samples) {
        if (sample->kind != SAMPLE_TICK || !sample->user || !model_owns(model, sample->time_ns))
            continue;
        report->counts.target_ticks++;
        const struct function *own = map_get_pointer(own_functions, (uintptr_t)sample->user);
        if (!own) {
            const struct stack *frame = sample->user;
            while (frame->caller && function_is_runtime(frame->function))
                frame = frame->caller;
            own = frame->function;
            map_set_pointer(own_functions, (uintptr_t)sample->user, own);
        }
        if (own->flags & FUNCTION_UNNAMED && *own->module && !function_is_runtime(own))
            report_count_unnamed(report, own->module, 1);
    }
}

static void add_life(struct report *report, const struct thread *thread)
{
    const struct state_times times = state_times_of_life(thread);
    report->counts.tracer_cpu_ns += thread->is_tracer ? times.running_ns : 0;
    if (thread->is_target)
        *vec_add(&report->threads) = (struct report_thread){
            task_copy(&report->store, thread_task(thread)), thread->start_ns, thread->died, times,
            thread_has_whole_syscalls(thread) ? thread->forgotten.syscalls + thread->syscalls.count
                                              : 0};
}

void thread_totals_add(struct analysis *analysis)
{
    struct report *report = analysis->report;
    const struct model *model = analysis->index.model;
    struct map own_functions = {0}; /* by stack */
    vec_foreach(thread, &analysis->index.covered) {
        report->has_tracer |= thread->is_tracer;
        if ((thread->is_target || thread->is_tracer) && model_is_last(model))
            add_life(report, thread);
        if (!thread->is_target)
            continue;
        const struct report_task task = task_copy(&report->store, thread_task(thread));
        report->has_syscalls |= thread->syscalls.count > 0;
        report->has_waits_only = model->has_waits_only;
        add_waits(report, model, thread, task);
        add_syscalls(report, model, thread, task);
        add_ticks(report, model, thread, &own_functions);
    }
    map_fini(&own_functions);
}

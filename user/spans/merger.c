#include "spans/merger.h"

#include "spans/losses.h"
#include "spans/sample_frames.h"

#define NEVER UINT64_MAX

struct span_merger {
    const struct thread *thread;
    struct function_table *functions;
    struct losses losses;
    size_t next_loss;
    size_t next_syscall; /* is open if `in_syscall` */
    bool in_syscall;
    struct sample_plan plan;
    struct sample_frames frames;
    size_t next_change;
    size_t next_mark; /* among the thread's samples */
    size_t next_probe;
    VEC(uint64_t) probe_ends_ns; /* of the open probes, outermost first */
    bool has_calls;              /* PT has data now, which replaces samples */
    const char *gap_text;        /* NULL outside a gap in PT */
    uint64_t gap_end_ns;
    uint64_t quiet_until_ns; /* the model has nothing to add before then */
    struct span_stack stack;
};

struct span_merger *span_merger_new(const struct span_inputs *inputs, thread_id thread,
                                    const struct span_sink *sink)
{
    const struct model *model = inputs->model;
    struct span_merger *merger = xcalloc(1, sizeof(*merger));
    merger->thread = &model->threads.items[thread];
    merger->losses = losses_of_thread(model, merger->thread);
    merger->plan = sample_plan_of_thread(model, merger->thread);
    merger->functions = inputs->functions;
    merger->frames.functions = inputs->functions;
    merger->frames.stack = &merger->stack;
    merger->stack.sink = sink;
    merger->stack.thread = thread;
    return merger;
}

static uint64_t next_loss_ns(const struct span_merger *merger)
{
    return merger->next_loss < merger->losses.count
               ? merger->losses.items[merger->next_loss].start_ns
               : NEVER;
}

/*
 * A loss begins and ends with no regard for the spans that survived it. So that those stay whole,
 * it is drawn as the innermost span, in one piece between each two of their edges.
 */
static void draw_losses(struct span_merger *merger, uint64_t until_ns)
{
    struct span_stack *stack = &merger->stack;
    while (next_loss_ns(merger) < until_ns) {
        const struct thread_loss *loss = &merger->losses.items[merger->next_loss];
        stack->now_ns = max_u64(stack->now_ns, loss->start_ns);
        span_stack_emit(stack, (struct span_edge){.kind = EDGE_BEGIN,
                                                  .category = SPAN_GAP,
                                                  .text = loss_text(loss->what)});
        stack->now_ns = max_u64(stack->now_ns, min_u64(loss->end_ns, until_ns));
        span_stack_emit(stack, (struct span_edge){.kind = EDGE_END, .category = SPAN_GAP});
        if (loss->end_ns > until_ns)
            return;
        merger->next_loss++;
    }
}

static inline void pass_time(struct span_merger *merger, uint64_t until_ns)
{
    if (until_ns <= merger->stack.now_ns)
        return;
    if (UNLIKELY(next_loss_ns(merger) < until_ns))
        draw_losses(merger, until_ns);
    merger->stack.now_ns = until_ns;
}

static void show_current_samples(struct span_merger *merger, bool only_ends)
{
    if (merger->has_calls || !merger->next_change)
        return;
    struct stack_change change = merger->plan.items[merger->next_change - 1];
    change.only_ends |= only_ends;
    sample_frames_show(&merger->frames, &change);
}

/* Only a stack that was taken in a syscall shows its callers. One taken nearby would be a guess. */
static void show_syscall_callers(struct span_merger *merger, const struct syscall *syscall)
{
    if (merger->next_change && merger->plan.items[merger->next_change - 1].syscall == syscall)
        show_current_samples(merger, false);
    else
        sample_frames_end(&merger->frames);
}

/* Gives the time of the first edge that is still to be merged. */
static uint64_t merge_syscalls(struct span_merger *merger, uint64_t until_ns)
{
    for (; merger->next_syscall < merger->thread->syscalls.count; merger->next_syscall++) {
        const struct syscall *syscall = &merger->thread->syscalls.items[merger->next_syscall];
        if (!merger->in_syscall) {
            if (syscall->start_ns >= until_ns)
                return syscall->start_ns;
            pass_time(merger, syscall->start_ns);
            show_syscall_callers(merger, syscall);
            const uint8_t flags = syscall->flags & SYSCALL_OPEN_START ? EDGE_INFERRED : 0;
            span_stack_push(&merger->stack, (struct span_edge){.kind = EDGE_BEGIN,
                                                               .category = SPAN_SYSCALL,
                                                               .flags = flags,
                                                               .syscall = syscall});
        }
        merger->in_syscall = syscall->end_ns > until_ns;
        if (merger->in_syscall)
            return syscall->end_ns;
        pass_time(merger, syscall->end_ns);
        span_stack_end(&merger->stack, SPAN_SYSCALL);
    }
    return NEVER;
}

static void begin_gap(struct span_merger *merger)
{
    sample_frames_end(&merger->frames);
    span_stack_push(
        &merger->stack,
        (struct span_edge){.kind = EDGE_BEGIN, .category = SPAN_GAP, .text = merger->gap_text});
    show_current_samples(merger, false);
}

static void end_gap(struct span_merger *merger)
{
    sample_frames_end(&merger->frames);
    span_stack_end(&merger->stack, SPAN_GAP);
}

static const struct stack_change *first_stack_before(const struct span_merger *merger,
                                                     uint64_t end_ns)
{
    for (size_t i = merger->next_change;
         i < merger->plan.count && merger->plan.items[i].time_ns < end_ns; i++)
        if (!merger->plan.items[i].only_ends)
            return &merger->plan.items[i];
    return NULL;
}

static void begin_probe(struct span_merger *merger)
{
    const struct probe_span *probe = &merger->thread->probes.items[merger->next_probe++];
    const bool outlasts_gap = merger->gap_text && probe->end_ns > merger->gap_end_ns;
    if (outlasts_gap)
        end_gap(merger);
    if (!merger->has_calls)
        sample_frames_show_callers(&merger->frames, probe->function,
                                   first_stack_before(merger, probe->end_ns));
    span_stack_push(&merger->stack,
                    (struct span_edge){.kind = EDGE_BEGIN,
                                       .category = SPAN_PROBE,
                                       .flags = probe->flags & PROBE_OPEN_START ? EDGE_INFERRED : 0,
                                       .function = probe->function});
    *vec_add(&merger->probe_ends_ns) = probe->end_ns;
    if (outlasts_gap)
        begin_gap(merger);
}

static void end_probe(struct span_merger *merger)
{
    merger->probe_ends_ns.count--;
    sample_frames_end(&merger->frames);
    span_stack_end(&merger->stack, SPAN_PROBE);
    show_current_samples(merger, true);
}

static void show_next_samples(struct span_merger *merger)
{
    merger->next_change++;
    show_current_samples(merger, false);
}

/* The text has to outlive the writer, as the names in the table of functions do. */
static const char *mark_text(const struct span_merger *merger, const struct sample *sample)
{
    const struct stack *stack = sample->kernel ? sample->kernel : sample->user;
    if (!stack)
        return sample->event_name;
    char *text = xasprintf("%s: %s", sample->event_name, stack->function->name);
    const struct function *kept =
        function_table_add(merger->functions, &(struct function){.name = text});
    free(text);
    return kept->name;
}

static void draw_mark(struct span_merger *merger)
{
    const struct sample *sample = &merger->thread->samples.items[merger->next_mark++];
    span_stack_emit(&merger->stack, (struct span_edge){.kind = EDGE_MARK,
                                                       .category = SPAN_SAMPLE,
                                                       .text = mark_text(merger, sample)});
}

/* The next probe edge, change of sampled stack or mark, and the function that merges it. */
struct due {
    uint64_t time_ns;
    void (*merge)(struct span_merger *merger);
};

static void take_if_earlier(struct due *due, uint64_t time_ns, void (*merge)(struct span_merger *))
{
    if (time_ns < due->time_ns)
        *due = (struct due){time_ns, merge};
}

static struct due next_due(struct span_merger *merger)
{
    const struct thread *thread = merger->thread;
    struct due due = {NEVER, NULL};
    while (merger->next_mark < thread->samples.count &&
           thread->samples.items[merger->next_mark].kind != SAMPLE_MARK)
        merger->next_mark++;
    if (merger->probe_ends_ns.count)
        take_if_earlier(&due, *vec_last(&merger->probe_ends_ns), end_probe);
    if (merger->next_change < merger->plan.count) {
        /* A probe that begins with a sample takes its callers from it, and so goes first. */
        const struct stack_change *change = &merger->plan.items[merger->next_change];
        if (change->only_ends || merger->next_probe == thread->probes.count ||
            change->time_ns < thread->probes.items[merger->next_probe].start_ns)
            take_if_earlier(&due, change->time_ns, show_next_samples);
    }
    if (merger->next_probe < thread->probes.count)
        take_if_earlier(&due, thread->probes.items[merger->next_probe].start_ns, begin_probe);
    if (merger->next_mark < thread->samples.count)
        take_if_earlier(&due, thread->samples.items[merger->next_mark].time_ns, draw_mark);
    return due;
}

/* Gives the time of the first edge that is still to be merged. */
static uint64_t merge_model(struct span_merger *merger, uint64_t until_ns)
{
    struct due due = next_due(merger);
    for (; due.time_ns < until_ns; due = next_due(merger)) {
        merge_syscalls(merger, due.time_ns);
        pass_time(merger, due.time_ns);
        due.merge(merger);
    }
    return min_u64(due.time_ns, merge_syscalls(merger, until_ns));
}

static void merge_until(struct span_merger *merger, uint64_t until_ns)
{
    const uint64_t next_ns = merge_model(merger, until_ns);
    pass_time(merger, until_ns);
    merger->quiet_until_ns = min_u64(next_ns, next_loss_ns(merger));
}

static void add_calls(void *context, const struct span_edge *edges, size_t count)
{
    struct span_merger *merger = context;
    struct span_stack *stack = &merger->stack;
    if (count && !merger->has_calls) {
        merge_until(merger, edges[0].time_ns);
        sample_frames_end(&merger->frames);
        merger->has_calls = true;
    }
    for (const struct span_edge *edge = edges; edge < edges + count; edge++) {
        edge += span_stack_add_calls(stack, edge, (size_t)(edges + count - edge),
                                     merger->quiet_until_ns);
        if (edge == edges + count)
            break;
        if (LIKELY(edge->time_ns < merger->quiet_until_ns))
            stack->now_ns = max_u64(stack->now_ns, edge->time_ns);
        else
            merge_until(merger, edge->time_ns);
        if (edge->kind == EDGE_BEGIN)
            span_stack_push(stack, *edge);
        else if (edge->kind == EDGE_END)
            span_stack_end(stack, edge->category);
        else
            span_stack_emit(stack, *edge);
    }
}

static void end_calls(void *context)
{
    struct span_merger *merger = context;
    merger->has_calls = false;
}

static void add_gap(void *context, uint64_t start_ns, uint64_t end_ns, const char *text)
{
    struct span_merger *merger = context;
    merge_until(merger, start_ns);
    merger->gap_text = text;
    merger->gap_end_ns = end_ns;
    begin_gap(merger);
    merge_until(merger, end_ns);
    end_gap(merger);
    merger->gap_text = NULL;
}

static void set_frequency(void *context, uint64_t time_ns, uint64_t mhz)
{
    const struct span_stack *stack = &((const struct span_merger *)context)->stack;
    if (stack->sink->set_frequency)
        stack->sink->set_frequency(stack->sink->context, stack->thread, time_ns, mhz);
}

struct call_sink span_merger_call_sink(struct span_merger *merger)
{
    return (struct call_sink){add_calls, end_calls, add_gap, set_frequency, merger};
}

void span_merger_finish(struct span_merger *merger)
{
    merge_model(merger, NEVER);
    draw_losses(merger, NEVER);
    span_stack_fini(&merger->stack);
    vec_fini(&merger->losses);
    vec_fini(&merger->plan);
    vec_fini(&merger->frames.levels);
    vec_fini(&merger->probe_ends_ns);
    free(merger);
}

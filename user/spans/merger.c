#include "spans/merger.h"

#include "spans/losses.h"
#include "spans/sample_frames.h"

#define NEVER UINT64_MAX

struct weaver {
    const struct thread *thread;
    struct function_table *functions;
    struct losses losses;
    size_t next_loss;
    size_t next_syscall; /* the open one, if `in_syscall` */
    bool in_syscall;
    struct sample_plan plan;
    struct sample_frames frames;
    size_t next_showing;
    size_t next_mark; /* among the thread's samples */
    size_t next_probe;
    VEC(uint64_t) probe_ends_ns; /* of the open probes, outermost first */
    bool has_calls;              /* PT has data now, which replaces samples */
    const char *gap_text;        /* NULL outside a gap in PT */
    uint64_t gap_end_ns;
    uint64_t quiet_until_ns; /* the model has nothing to add before then */
    struct span_stack stack;
};

struct weaver *weaver_new(const struct span_inputs *inputs, thread_id thread,
                          const struct span_sink *sink)
{
    const struct model *model = inputs->model;
    struct weaver *weaver = xcalloc(1, sizeof(*weaver));
    weaver->thread = &model->threads.items[thread];
    weaver->losses = losses_of_thread(model, weaver->thread);
    weaver->plan = sample_plan_of_thread(model, weaver->thread);
    weaver->functions = inputs->functions;
    weaver->frames.stack = &weaver->stack;
    weaver->stack.sink = sink;
    weaver->stack.thread = thread;
    return weaver;
}

static uint64_t next_loss_ns(const struct weaver *weaver)
{
    return weaver->next_loss < weaver->losses.count
               ? weaver->losses.items[weaver->next_loss].start_ns
               : NEVER;
}

/*
 * A loss begins and ends with no regard for the spans that survived it. So that those stay whole,
 * it is drawn as the innermost span, in one piece between each two of their edges.
 */
static void draw_losses(struct weaver *weaver, uint64_t until_ns)
{
    struct span_stack *stack = &weaver->stack;
    while (next_loss_ns(weaver) < until_ns) {
        const struct loss *loss = &weaver->losses.items[weaver->next_loss];
        stack->now_ns = max_u64(stack->now_ns, loss->start_ns);
        span_stack_emit(stack, (struct span_edge){.kind = EDGE_BEGIN,
                                                  .category = SPAN_GAP,
                                                  .text = loss_text(loss->what)});
        stack->now_ns = max_u64(stack->now_ns, min_u64(loss->end_ns, until_ns));
        span_stack_emit(stack, (struct span_edge){.kind = EDGE_END, .category = SPAN_GAP});
        if (loss->end_ns > until_ns)
            return;
        weaver->next_loss++;
    }
}

static inline void pass_time(struct weaver *weaver, uint64_t until_ns)
{
    if (until_ns <= weaver->stack.now_ns)
        return;
    if (UNLIKELY(next_loss_ns(weaver) < until_ns))
        draw_losses(weaver, until_ns);
    weaver->stack.now_ns = until_ns;
}

/* Gives the time from which the next call must come here again. */
static uint64_t weave_syscalls(struct weaver *weaver, uint64_t until_ns)
{
    for (; weaver->next_syscall < weaver->thread->syscalls.count; weaver->next_syscall++) {
        const struct syscall *syscall = &weaver->thread->syscalls.items[weaver->next_syscall];
        if (!weaver->in_syscall) {
            if (syscall->start_ns >= until_ns)
                return syscall->start_ns;
            pass_time(weaver, syscall->start_ns);
            const uint8_t flags = syscall->flags & SYSCALL_OPEN_START ? EDGE_INFERRED : 0;
            span_stack_push(&weaver->stack, (struct span_edge){.kind = EDGE_BEGIN,
                                                               .category = SPAN_SYSCALL,
                                                               .flags = flags,
                                                               .syscall = syscall});
        }
        weaver->in_syscall = syscall->end_ns > until_ns;
        if (weaver->in_syscall)
            return syscall->end_ns;
        pass_time(weaver, syscall->end_ns);
        span_stack_end(&weaver->stack, SPAN_SYSCALL);
    }
    return NEVER;
}

static void show_current_samples(struct weaver *weaver, bool only_ends)
{
    if (weaver->has_calls || !weaver->next_showing)
        return;
    struct showing showing = weaver->plan.items[weaver->next_showing - 1];
    showing.only_ends |= only_ends;
    sample_frames_show(&weaver->frames, &showing);
}

static void begin_gap(struct weaver *weaver)
{
    sample_frames_end(&weaver->frames);
    span_stack_push(
        &weaver->stack,
        (struct span_edge){.kind = EDGE_BEGIN, .category = SPAN_GAP, .text = weaver->gap_text});
    show_current_samples(weaver, false);
}

static void end_gap(struct weaver *weaver)
{
    sample_frames_end(&weaver->frames);
    span_stack_end(&weaver->stack, SPAN_GAP);
}

static const struct stack *first_stack_before(const struct weaver *weaver, uint64_t end_ns)
{
    for (size_t i = weaver->next_showing;
         i < weaver->plan.count && weaver->plan.items[i].time_ns < end_ns; i++)
        if (!weaver->plan.items[i].only_ends)
            return weaver->plan.items[i].user;
    return NULL;
}

static void begin_probe(struct weaver *weaver)
{
    const struct probe_span *probe = &weaver->thread->probes.items[weaver->next_probe++];
    const bool outlasts_gap = weaver->gap_text && probe->end_ns > weaver->gap_end_ns;
    if (outlasts_gap)
        end_gap(weaver);
    if (!weaver->has_calls)
        sample_frames_show_callers(&weaver->frames, probe->function,
                                   first_stack_before(weaver, probe->end_ns));
    span_stack_push(&weaver->stack,
                    (struct span_edge){.kind = EDGE_BEGIN,
                                       .category = SPAN_PROBE,
                                       .flags = probe->flags & PROBE_OPEN_START ? EDGE_INFERRED : 0,
                                       .function = probe->function});
    *vec_add(&weaver->probe_ends_ns) = probe->end_ns;
    if (outlasts_gap)
        begin_gap(weaver);
}

static void end_probe(struct weaver *weaver)
{
    weaver->probe_ends_ns.count--;
    sample_frames_end(&weaver->frames);
    span_stack_end(&weaver->stack, SPAN_PROBE);
    show_current_samples(weaver, true);
}

static void show_next_samples(struct weaver *weaver)
{
    weaver->next_showing++;
    show_current_samples(weaver, false);
}

/* The text has to outlive the writer, as the names in the table of functions do. */
static const char *mark_text(const struct weaver *weaver, const struct sample *sample)
{
    const struct stack *place = sample->kernel ? sample->kernel : sample->user;
    if (!place)
        return sample->event_name;
    char *text = xasprintf("%s: %s", sample->event_name, place->function->name);
    const struct function *kept =
        function_table_add(weaver->functions, &(struct function){.name = text});
    free(text);
    return kept->name;
}

static void draw_mark(struct weaver *weaver)
{
    const struct sample *sample = &weaver->thread->samples.items[weaver->next_mark++];
    span_stack_emit(&weaver->stack, (struct span_edge){.kind = EDGE_MARK,
                                                       .category = SPAN_SAMPLE,
                                                       .text = mark_text(weaver, sample)});
}

/* The next thing to weave that is no syscall. */
struct due {
    uint64_t time_ns;
    void (*weave)(struct weaver *weaver);
};

static void take_if_earlier(struct due *due, uint64_t time_ns, void (*weave)(struct weaver *))
{
    if (time_ns < due->time_ns)
        *due = (struct due){time_ns, weave};
}

static struct due next_due(struct weaver *weaver)
{
    const struct thread *thread = weaver->thread;
    struct due due = {NEVER, NULL};
    while (weaver->next_mark < thread->samples.count &&
           thread->samples.items[weaver->next_mark].kind != SAMPLE_MARK)
        weaver->next_mark++;
    if (weaver->probe_ends_ns.count)
        take_if_earlier(&due, *vec_last(&weaver->probe_ends_ns), end_probe);
    if (weaver->next_showing < weaver->plan.count) {
        /* A probe that begins with a sample takes its callers from it, and so goes first. */
        const struct showing *showing = &weaver->plan.items[weaver->next_showing];
        if (showing->only_ends || weaver->next_probe == thread->probes.count ||
            showing->time_ns < thread->probes.items[weaver->next_probe].start_ns)
            take_if_earlier(&due, showing->time_ns, show_next_samples);
    }
    if (weaver->next_probe < thread->probes.count)
        take_if_earlier(&due, thread->probes.items[weaver->next_probe].start_ns, begin_probe);
    if (weaver->next_mark < thread->samples.count)
        take_if_earlier(&due, thread->samples.items[weaver->next_mark].time_ns, draw_mark);
    return due;
}

/* Gives the time from which the next call must come here again. */
static uint64_t weave_model(struct weaver *weaver, uint64_t until_ns)
{
    struct due due = next_due(weaver);
    for (; due.time_ns < until_ns; due = next_due(weaver)) {
        weave_syscalls(weaver, due.time_ns);
        pass_time(weaver, due.time_ns);
        due.weave(weaver);
    }
    return min_u64(due.time_ns, weave_syscalls(weaver, until_ns));
}

static void weave_until(struct weaver *weaver, uint64_t until_ns)
{
    const uint64_t next_ns = weave_model(weaver, until_ns);
    pass_time(weaver, until_ns);
    weaver->quiet_until_ns = min_u64(next_ns, next_loss_ns(weaver));
}

void weaver_add_calls(struct weaver *weaver, const struct span_edge *edges, size_t count)
{
    struct span_stack *stack = &weaver->stack;
    if (count && !weaver->has_calls) {
        weave_until(weaver, edges[0].time_ns);
        sample_frames_end(&weaver->frames);
        weaver->has_calls = true;
    }
    for (const struct span_edge *edge = edges; edge < edges + count; edge++) {
        edge += span_stack_add_calls(stack, edge, (size_t)(edges + count - edge),
                                     weaver->quiet_until_ns);
        if (edge == edges + count)
            break;
        if (LIKELY(edge->time_ns < weaver->quiet_until_ns))
            stack->now_ns = max_u64(stack->now_ns, edge->time_ns);
        else
            weave_until(weaver, edge->time_ns);
        if (edge->kind == EDGE_BEGIN)
            span_stack_push(stack, *edge);
        else if (edge->kind == EDGE_END)
            span_stack_end(stack, edge->category);
        else
            span_stack_emit(stack, *edge);
    }
}

void weaver_end_calls(struct weaver *weaver)
{
    weaver->has_calls = false;
}

void weaver_add_gap(struct weaver *weaver, uint64_t start_ns, uint64_t end_ns, const char *text)
{
    weave_until(weaver, start_ns);
    weaver->gap_text = text;
    weaver->gap_end_ns = end_ns;
    begin_gap(weaver);
    weave_until(weaver, end_ns);
    end_gap(weaver);
    weaver->gap_text = NULL;
}

void weaver_finish(struct weaver *weaver)
{
    weave_model(weaver, NEVER);
    draw_losses(weaver, NEVER);
    span_stack_fini(&weaver->stack);
    vec_fini(&weaver->losses);
    vec_fini(&weaver->plan);
    vec_fini(&weaver->frames.levels);
    vec_fini(&weaver->probe_ends_ns);
    free(weaver);
}

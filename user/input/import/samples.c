#include "input/import/samples.h"

#define EVENT_MODIFIERS "ukhIGHpPSDWebR"
/* Between samples that have neither a time nor a period in nanoseconds. */
#define DEFAULT_SPACING_NS NS_PER_MS
#define MEASURED_DISTANCES MIB
/* A thread's entry function is among so many of its outermost frames. */
#define ENTRY_FRAMES 4

const char *event_plain_name(char *name)
{
    char *colon = strrchr(name, ':');
    if (colon && !colon[1 + strspn(colon + 1, EVENT_MODIFIERS)])
        *colon = '\0';
    char *slash = strchr(name, '/');
    if (!slash)
        return name;
    *slash = '\0';
    char *term = slash + 1;
    term[strcspn(term, ",/:")] = '\0';
    return *term && !strchr(term, '=') ? term : name;
}

enum tick_source tick_source_of(const char *plain_name)
{
    static const struct {
        const char *name;
        enum tick_source source;
    } known[] = {
        {"cpu-clock", TICK_SOURCE_CPU_CLOCK},   {"task-clock", TICK_SOURCE_TASK_CLOCK},
        {"cycles", TICK_SOURCE_CYCLES},         {"cpu-cycles", TICK_SOURCE_CYCLES},
        {"ref-cycles", TICK_SOURCE_REF_CYCLES}, {"instructions", TICK_SOURCE_INSTRUCTIONS}};
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (strcmp(plain_name, known[i].name) == 0)
            return known[i].source;
    return TICK_SOURCE_NONE;
}

static const struct stack *kernel_stack(struct sample_feed *feed, const struct call_chain *chain,
                                        bool at_tracepoint)
{
    const struct stack *stack = NULL;
    for (size_t i = chain->kernel_count; i--;) {
        if (at_tracepoint && frame_role_of(&feed->roles, chain->frames[i]) == FRAME_TRACING)
            break;
        stack = stack_table_push(feed->stacks, stack, chain->frames[i]);
    }
    return stack;
}

/*
 * Code without frame pointers leads the kernel's walk into data. The chain ends before the first
 * caller that is in no code, or that has a kernel address.
 */
static void set_user_stack(struct sample_feed *feed, struct event *sample,
                           const struct call_chain *chain)
{
    const struct function *const *frames = chain->frames;
    size_t end = chain->kernel_count;
    while (end < chain->count && frames[end] && !(frames[end]->flags & FUNCTION_KERNEL))
        end++;
    bool is_whole = chain->end == CHAIN_END_WHOLE ||
                    (chain->end == CHAIN_END_UNKNOWN && end == chain->kernel_count);
    for (size_t i = end; i-- > chain->kernel_count;) {
        if (!is_whole && chain->end == CHAIN_END_UNKNOWN && end - i <= ENTRY_FRAMES)
            is_whole = frame_role_of(&feed->roles, frames[i]) == FRAME_THREAD_ENTRY;
        sample->sample.user = stack_table_push(feed->stacks, sample->sample.user, frames[i]);
    }
    sample->sample.flags = is_whole ? 0 : SAMPLE_PARTIAL;
}

/*
 * Each thread has a clock of its own, which starts at 1 ns and which its ticks advance. Events must
 * come in time order, so the sample is sent at the foremost clock's time, and dated back.
 */
static void space_evenly(struct sample_feed *feed, struct event *sample, struct known_task *task)
{
    if (!feed->period_ns)
        feed->period_ns = DEFAULT_SPACING_NS;
    if (!task->last_tick_ns)
        task->last_tick_ns = 1;
    else if (sample->sample.kind == SAMPLE_TICK || !feed->tick_source)
        task->last_tick_ns += feed->period_ns;
    sample->time_ns = feed->last_tick_ns = max_u64(feed->last_tick_ns, task->last_tick_ns);
    sample->sample.age_ns = sample->time_ns - task->last_tick_ns;
}

static void measure_distance(struct sample_feed *feed, const struct event *tick)
{
    struct known_task *task = task_table_use(feed->tasks, 0, tick->tid, NULL);
    if (task->last_tick_ns && feed->tick_distances_ns.count < MEASURED_DISTANCES)
        *vec_add(&feed->tick_distances_ns) = sub_or_zero(tick->time_ns, task->last_tick_ns);
    task->last_tick_ns = tick->time_ns;
}

void sample_feed_add(struct sample_feed *feed, struct event *sample, const struct call_chain *chain)
{
    if (!tid_is_thread(sample->tid))
        return;
    const bool is_tick = sample->sample.kind == SAMPLE_TICK;
    if (UNLIKELY(feed->lacks_times)) {
        space_evenly(feed, sample, task_table_use(feed->tasks, 0, sample->tid, NULL));
    } else if (is_tick) {
        feed->last_tick_ns = max_u64(feed->last_tick_ns, sample->time_ns);
        if (!feed->period_ns)
            measure_distance(feed, sample);
    }
    sample->sample.kernel = kernel_stack(feed, chain, !is_tick);
    set_user_stack(feed, sample, chain);
    task_table_emit(feed->tasks, sample);
}

/* Contexts nest, as when an interrupt's exit runs softirqs, so the innermost one counts. */
enum context_kind sample_feed_context(struct sample_feed *feed, const struct call_chain *chain)
{
    static const uint8_t contexts[] = {[FRAME_SOFTIRQ] = CONTEXT_SOFTIRQ,
                                       [FRAME_TIMER_INTERRUPT] = CONTEXT_TIMER,
                                       [FRAME_IPI] = CONTEXT_IPI,
                                       [FRAME_INTERRUPT] = CONTEXT_IRQ};
    bool has_names = false;
    for (size_t i = 0; i < chain->kernel_count; i++) {
        const enum frame_role role = frame_role_of(&feed->roles, chain->frames[i]);
        if (role >= FRAME_SOFTIRQ)
            return contexts[role];
        /* The innermost frame is the tracepoint's own, whatever the context. */
        has_names |= i && !(chain->frames[i]->flags & FUNCTION_UNNAMED);
    }
    return has_names ? CONTEXT_TASK : CONTEXT_UNKNOWN;
}

uint64_t sample_feed_period_ns(struct sample_feed *feed)
{
    const size_t count = feed->tick_distances_ns.count;
    if (feed->period_ns || !count)
        return feed->period_ns;
    vec_sort(&feed->tick_distances_ns, compare_u64_items);
    return min_u64(feed->tick_distances_ns.items[count / 2], NS_PER_S);
}

void sample_feed_fini(struct sample_feed *feed)
{
    vec_fini(&feed->tick_distances_ns);
    frame_roles_fini(&feed->roles);
}

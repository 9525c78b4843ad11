/*
 * Writes timelines whose content is known, for selftests/offline/test_timeline.py and for Perfetto.
 *
 *     timeline_scenes story|crowd|FLOOD_CALLS [gzip] [native] [from=NS] [to=NS] [min=NS] > FILE
 */
#include "cli/pipeline.h"
#include "model/builder.h"
#include "output/fxt/draw_spans.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CROWD_THREADS 600     /* more than FXT's table holds, */
#define CROWD_FUNCTIONS 70000 /* and here too */
#define LONG_NAME_BYTES 100000
#define FLOOD_FUNCTIONS 2048

/* clang-format off */
#define TASK(id, process, name, how) \
    {0, id, CPU_UNKNOWN, EVENT_TASK, name, .task = {.pid = (process), .flags = (how)}}
#define SWITCH(time, cpu, from, state, flags, to) \
    {time, from, cpu, EVENT_SWITCH, .sched_switch = {to, state, flags, 120, 120}}
#define WAKE(time, cpu, id, waker, context, number, target) \
    {time, id, cpu, EVENT_WAKING, .waking = {waker, context, number}}, \
    {(time) + 10, id, cpu, EVENT_WAKEUP, .wakeup = {target}}
#define ENTER(time, cpu, id, abi, number, ...) \
    {time, id, cpu, EVENT_SYSCALL_ENTER, .enter = {number, abi, .args = {__VA_ARGS__}}}
#define LEAVE(time, cpu, id, abi, number, result) \
    {time, id, cpu, EVENT_SYSCALL_EXIT, .exit = {number, abi, result}}

/* From 1000 to 9000. */
static const struct event story[] = {
    TASK(10, 10, "server", TASK_TARGET),
    TASK(11, 10, "work\033er\xff", TASK_TARGET),
    TASK(20, 20, "hog", 0),
    SWITCH(1000, 0, 0, THREAD_RUNNABLE, 0, 10),
    SWITCH(1000, 1, 0, THREAD_RUNNABLE, 0, 11),
    LEAVE(1100, 0, 10, ABI_X86_64, 7, 1),
    ENTER(1200, 0, 10, ABI_X86_64, 0, 3, 0xffff800000001000, UINT64_C(1) << 33),
    SWITCH(1300, 0, 10, THREAD_SLEEPING, 0, 20),
    WAKE(2000, 1, 10, 11, CONTEXT_TASK, 0, 0),
    SWITCH(3000, 0, 20, THREAD_RUNNABLE, 0, 10),
    LEAVE(3100, 0, 10, ABI_X86_64, 0, -11),
    ENTER(3200, 1, 11, ABI_I386, 118, 0xffffff9c),
    SWITCH(3300, 1, 11, THREAD_UNINTERRUPTIBLE, SWITCH_IO_WAIT, 0),
    WAKE(4000, 0, 11, 10, CONTEXT_IRQ, 24, 1),
    SWITCH(4500, 1, 0, THREAD_RUNNABLE, 0, 11),
    LEAVE(4600, 1, 11, ABI_I386, 118, 0),
    ENTER(4700, 1, 11, ABI_X86_64, 999, 1, 2, 3, 4),
    LEAVE(4700, 1, 11, ABI_X86_64, 999, -38),
    SWITCH(5000, 1, 11, THREAD_DEAD, 0, 0),
    SWITCH(5500, 0, 10, THREAD_RUNNABLE, 0, 20),
    SWITCH(6000, 0, 20, THREAD_SLEEPING, 0, 10),
    {6500, 0, 1, EVENT_LOST, .lost = {500, 42, LOST_KERNEL_EVENTS}},
    SWITCH(7500, 1, 20, THREAD_SLEEPING, 0, 0),
    ENTER(8000, 0, 10, ABI_X86_64, 34, 0),
};
/* clang-format on */

static int write_story(const struct timeline_options *options)
{
    struct model_builder *builder = model_builder_new(1000);
    for (size_t i = 0; i < ARRAY_SIZE(story); i++)
        model_builder_add(builder, &story[i]);
    struct model *model = model_builder_finish(builder, 9000);
    const struct span_inputs inputs = {.model = model, .functions = function_table_new()};
    struct error error;
    struct timeline *timeline = timeline_start(STDOUT_FILENO, &inputs, options);
    struct report *report =
        pipeline_run(&inputs, &(struct report_options){NS_PER_MS, .top = 1}, timeline);
    const int result = timeline_finish(timeline, "standard output", &error);
    if (result < 0)
        fprintf(stderr, "%s\n", error.message);
    function_table_free(inputs.functions);
    report_free(report);
    model_free(model);
    return result;
}

static struct span_edge begin(uint64_t time_ns, const struct function *function)
{
    return (struct span_edge){time_ns, .function = function, EDGE_BEGIN, SPAN_CALL};
}

static struct span_edge end(uint64_t time_ns)
{
    return (struct span_edge){time_ns, .kind = EDGE_END};
}

/*
 * Step n, at 100 n, is thread n % CROWD_THREADS + 1 in f(n % CROWD_FUNCTIONS) for 50 ns. That calls
 * f0 for 10 ns, which in every 1000th step holds a mark. The odd names and a PTWRITE follow.
 */
static void draw_crowd(const struct span_sink *sink, const struct function *functions)
{
    const uint64_t steps = 2 * CROWD_FUNCTIONS;
    for (uint64_t step = 0; step < steps; step++) {
        const thread_id thread = (thread_id)(step % CROWD_THREADS + 1);
        const uint64_t at_ns = 100 * step;
        const struct span_edge edges[] = {
            begin(at_ns, &functions[step % CROWD_FUNCTIONS]),
            begin(at_ns, &functions[0]),
            {at_ns + 5, .text = "mark", EDGE_MARK, SPAN_CALL},
            end(at_ns + 10),
            end(at_ns + 50),
        };
        sink->add(sink->context, thread, edges, step % 1000 ? 2 : 3);
        sink->add(sink->context, thread, edges + 3, 2);
    }
    for (size_t i = CROWD_FUNCTIONS; functions[i].name; i++) {
        struct span_edge edges[] = {begin(100 * steps, &functions[i]), end(100 * steps)};
        edges[0].flags = EDGE_INFERRED;
        sink->add(sink->context, 1, edges, 2);
    }
    const struct span_edge written = {100 * steps, .value = UINT64_MAX - 1, EDGE_MARK, SPAN_CALL,
                                      EDGE_PTWRITE};
    sink->add(sink->context, 1, &written, 1);
}

/* For timing. */
static void draw_flood(const struct span_sink *sink, const struct function *functions,
                       uint64_t calls)
{
    struct span_edge edges[2 * FLOOD_FUNCTIONS];
    for (uint64_t done = 0; done < calls; done += FLOOD_FUNCTIONS) {
        for (uint64_t i = 0; i < FLOOD_FUNCTIONS; i++) {
            edges[2 * i] = begin(8 * (done + i), &functions[hash_u64(i) % FLOOD_FUNCTIONS]);
            edges[2 * i + 1] = end(8 * (done + i) + 5);
        }
        sink->add(sink->context, 1, edges, ARRAY_SIZE(edges));
    }
}

static const struct function *make_functions(struct arena *arena)
{
    char *long_name = memset(arena_alloc(arena, LONG_NAME_BYTES + 1), 'x', LONG_NAME_BYTES);
    const char *const odd_names[] = {"tab\t, é and \xff", long_name, NULL};
    const uint32_t count = CROWD_FUNCTIONS + ARRAY_SIZE(odd_names);
    struct function *functions = arena_alloc(arena, count * sizeof(*functions));
    for (uint32_t i = 0; i < count; i++) {
        functions[i].index = i;
        functions[i].name =
            i < CROWD_FUNCTIONS ? arena_printf(arena, "f%u", i) : odd_names[i - CROWD_FUNCTIONS];
    }
    return functions;
}

static int write_calls(const struct timeline_options *options, uint64_t flood_calls)
{
    struct arena arena = {0};
    struct model model = {.end_ns = INT64_MAX};
    for (uint32_t tid = 0; tid <= CROWD_THREADS; tid++)
        *vec_add(&model.threads) =
            (struct thread){.pid = 1, .tid = tid, .name = arena_printf(&arena, "t%u", tid)};
    struct canvas canvas = {.fxt = fxt_new(STDOUT_FILENO, options->gzip, 0),
                            .model = &model,
                            .start_ns = options->from_ns,
                            .end_ns = options->to_ns ? options->to_ns : model.end_ns};
    canvas_name_tasks(&canvas);
    struct span_drawer *drawer = span_drawer_new(&canvas, options->min_call_ns);
    const struct span_sink sink = span_drawer_sink(drawer);
    if (flood_calls)
        draw_flood(&sink, make_functions(&arena), flood_calls);
    else
        draw_crowd(&sink, make_functions(&arena));
    span_drawer_free(drawer);
    vec_fini(&model.threads);
    arena_fini(&arena);
    return fxt_finish(canvas.fxt);
}

static bool parse_time(const char *word, const char *prefix, uint64_t *time_ns)
{
    if (strncmp(word, prefix, strlen(prefix)) != 0)
        return false;
    *time_ns = strtoull(word + strlen(prefix), NULL, 10);
    return true;
}

static bool parse_option(const char *word, struct timeline_options *options)
{
    if (strcmp(word, "gzip") == 0)
        options->gzip = true;
    else if (strcmp(word, "native") == 0)
        options->sched_records = SCHED_RECORDS_NATIVE;
    else
        return parse_time(word, "from=", &options->from_ns) ||
               parse_time(word, "to=", &options->to_ns) ||
               parse_time(word, "min=", &options->min_call_ns);
    return true;
}

int main(int argc, char **argv)
{
    struct timeline_options options = {0};
    bool is_valid = argc > 1;
    for (int i = 2; i < argc; i++)
        is_valid &= parse_option(argv[i], &options);
    if (!is_valid) {
        fputs("usage: timeline_scenes story|crowd|FLOOD_CALLS [gzip] [native] [from=NS] [to=NS] "
              "[min=NS]\n",
              stderr);
        return 2;
    }
    if (strcmp(argv[1], "story") == 0)
        return write_story(&options) < 0;
    return write_calls(&options, strtoull(argv[1], NULL, 10)) < 0;
}

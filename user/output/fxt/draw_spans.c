/*
 * Spans become begin and end events, the one form that nests properly when times are equal. All
 * arguments go on the begin.
 */
#include "output/fxt/draw_spans.h"

#include "arch/x86_64/syscall.h"

static const char *const category_names[] = {
    [SPAN_CALL] = "call",       [SPAN_SAMPLE] = "sample", [SPAN_PROBE] = "probe",
    [SPAN_SYSCALL] = "syscall", [SPAN_GAP] = "gap",       [SPAN_KERNEL] = "kernel",
};

/* In a cut timeline, a begin is held back until its span proves to be wanted. */
struct open_spans {
    VEC(struct span_edge) begins;
    size_t drawn;              /* how many of them, outermost first */
    VEC(struct syscall) calls; /* copies, as a span may outlast its model; `value` is the index */
};

struct span_drawer {
    struct canvas *canvas;
    struct fxt *fxt;
    uint64_t min_call_ns;
    size_t thread_count;
    fxt_string categories[ARRAY_SIZE(category_names)];
    VEC(fxt_string) function_names;   /* by function index */
    const struct function *last_call; /* a function whose name was written lately, or NULL */
    struct open_spans *threads;       /* NULL if nothing is cut */
};

struct span_drawer *span_drawer_new(struct canvas *canvas, uint64_t min_call_ns)
{
    const struct model *model = canvas->model;
    struct span_drawer *drawer = xmalloc(sizeof(*drawer));
    *drawer = (struct span_drawer){.canvas = canvas,
                                   .fxt = canvas->fxt,
                                   .min_call_ns = min_call_ns,
                                   .thread_count = model->threads.count};
    for (size_t i = 0; i < ARRAY_SIZE(category_names); i++)
        drawer->categories[i] = fxt_constant(canvas->fxt, category_names[i]);
    if (min_call_ns || canvas->start_ns > model->start_ns || canvas->end_ns < model->end_ns)
        drawer->threads = xcalloc(model->threads.count, sizeof(*drawer->threads));
    return drawer;
}

void span_drawer_free(struct span_drawer *drawer)
{
    for (size_t i = 0; drawer->threads && i < drawer->thread_count; i++) {
        vec_fini(&drawer->threads[i].begins);
        vec_fini(&drawer->threads[i].calls);
    }
    free(drawer->threads);
    vec_fini(&drawer->function_names);
    free(drawer);
}

static inline fxt_string function_name(struct span_drawer *drawer, const struct function *function)
{
    while (UNLIKELY(function->index >= drawer->function_names.count))
        *vec_add(&drawer->function_names) = 0;
    return fxt_cached_string(drawer->fxt, &drawer->function_names.items[function->index],
                             function->name);
}

static void add_syscall_args(struct fxt *fxt, const struct syscall *call,
                             const struct syscall_info *info)
{
    static const struct syscall_info unknown = {
        .arg_count = SYSCALL_ARGS,
        .args = {{"arg0", ARG_HEX}, {"arg1", ARG_HEX}, {"arg2", ARG_HEX}, {"arg3", ARG_HEX}},
    };
    info = info ? info : &unknown;
    for (uint32_t i = 0; i < info->arg_count; i++) {
        const struct syscall_arg *arg = &info->args[i];
        if (arg->type == ARG_HEX)
            fxt_arg_hex(fxt, arg->name, call->args[i]);
        else if (arg->type == ARG_INT)
            fxt_arg_int(fxt, arg->name, (int32_t)call->args[i]);
        else
            fxt_arg_int(fxt, arg->name, (int64_t)call->args[i]);
    }
}

/* Adds the syscall's arguments to the next event, and gives its name. */
static fxt_string describe_syscall(struct fxt *fxt, const struct syscall *call)
{
    const struct syscall_info *info = syscall_info(call->abi, call->number);
    if (!(call->flags & SYSCALL_OPEN_START))
        add_syscall_args(fxt, call, info);
    if (call->flags & SYSCALL_WAITS_ONLY) {
        fxt_arg_true(fxt, "waits_only");
    } else if (call->flags & SYSCALL_UNFINISHED) {
        fxt_arg_true(fxt, "unfinished");
    } else {
        fxt_arg_int(fxt, "result", call->result);
        const char *error = syscall_error_name(call->result);
        if (error)
            fxt_arg_constant(fxt, "errno", error);
    }
    if (call->abi == ABI_I386)
        fxt_arg_constant(fxt, "abi", "i386");
    char scratch[SYSCALL_NAME_BYTES];
    return info ? fxt_constant(fxt, info->name)
                : fxt_string_once(fxt, syscall_name(call->abi, call->number, scratch));
}

/* A begin or a mark. */
static void draw_opening(struct span_drawer *drawer, fxt_thread track, const struct span_edge *edge,
                         uint64_t time_ns)
{
    struct fxt *fxt = drawer->fxt;
    bool is_inferred = edge->flags & EDGE_INFERRED;
    fxt_string name;
    if (edge->flags & EDGE_PTWRITE) {
        name = fxt_constant(fxt, "PTWRITE");
        fxt_arg_hex(fxt, "value", edge->value);
    } else if (edge->kind == EDGE_MARK || edge->category >= SPAN_GAP) {
        name = fxt_string_once(fxt, edge->text);
    } else if (edge->category == SPAN_SYSCALL) {
        name = describe_syscall(fxt, edge->syscall);
        is_inferred |= (edge->syscall->flags & SYSCALL_OPEN_START) != 0;
    } else {
        name = function_name(drawer, edge->function);
        /* Calls are too many to carry arguments. */
        if (edge->category != SPAN_CALL && edge->function->file) {
            fxt_arg_text(fxt, "file", edge->function->file);
            fxt_arg_int(fxt, "line", edge->function->line);
        }
    }
    if (is_inferred)
        fxt_arg_true(fxt, "inferred_start");
    if (edge->flags & EDGE_STACK_INFERRED)
        fxt_arg_true(fxt, "stack_is_inferred");
    if (edge->flags & EDGE_STACK_PARTIAL)
        fxt_arg_true(fxt, "stack_is_partial");
    const enum fxt_event_kind kind = edge->kind == EDGE_MARK ? FXT_INSTANT : FXT_BEGIN;
    fxt_event(fxt, fxt_event_header(kind, track, drawer->categories[edge->category], name),
              time_ns);
}

/*
 * Draws ends, and begins of calls whose names are in the string table, and says how many it drew.
 * A branch on the kind would be mispredicted, so an end looks up a name too, that of `last_call`.
 */
static size_t draw_plain(struct span_drawer *drawer, fxt_thread track,
                         const struct span_edge *edges, size_t count)
{
    struct fxt *fxt = drawer->fxt;
    const uint64_t headers[] = {
        [EDGE_BEGIN] = fxt_event_header(FXT_BEGIN, track, drawer->categories[SPAN_CALL], 0),
        [EDGE_END] = fxt_event_header(FXT_END, track, 0, 0)};
    const uint64_t name_unit = fxt_event_header(0, 0, 0, 1) - fxt_event_header(0, 0, 0, 0);
    const fxt_string *names = drawer->function_names.items;
    const size_t name_count = drawer->function_names.count;
    uint64_t *words = (uint64_t *)fxt->stream.next;
    const struct function *const stand_in = drawer->last_call;
    count = min_u64(count, (size_t)(fxt->stream.end - fxt->stream.next) / (2 * sizeof(*words)));
    size_t i = 0;
    for (; stand_in && i < count; i++) {
        const struct span_edge *edge = &edges[i];
        const size_t kind = edge->kind | (size_t)edge->category << 8 | (size_t)edge->flags << 16;
        if (UNLIKELY(kind > EDGE_END))
            break;
        const struct function *const subjects[] = {edge->function, stand_in};
        const struct function *function = subjects[kind];
        if (UNLIKELY(function->index >= name_count))
            break;
        const fxt_string name = names[function->index];
        if (UNLIKELY(fxt->strings[name] != function->name))
            break;
        words[2 * i] = headers[kind] | (name * name_unit & (kind - EDGE_END));
        words[2 * i + 1] = edge->time_ns;
    }
    fxt->stream.next = (uint8_t *)(words + 2 * i);
    return i;
}

static void draw_all(struct span_drawer *drawer, fxt_thread track, const struct span_edge *edges,
                     size_t count)
{
    const struct span_edge *const end = edges + count;
    for (const struct span_edge *edge = edges; edge < end; edge++) {
        edge += draw_plain(drawer, track, edge, (size_t)(end - edge));
        if (edge == end)
            break;
        if (edge->kind == EDGE_END) {
            fxt_bare_event(drawer->fxt, fxt_event_header(FXT_END, track, 0, 0), edge->time_ns);
            continue;
        }
        draw_opening(drawer, track, edge, edge->time_ns);
        if (edge->kind == EDGE_BEGIN && edge->category == SPAN_CALL)
            drawer->last_call = edge->function;
    }
}

static void hold_begin(struct open_spans *open, struct span_edge begin)
{
    if (begin.category == SPAN_SYSCALL) {
        *vec_add(&open->calls) = *begin.syscall;
        begin.value = open->calls.count - 1;
    }
    *vec_add(&open->begins) = begin;
}

static void draw_held_begins(struct span_drawer *drawer, fxt_thread track, struct open_spans *open)
{
    for (; open->drawn < open->begins.count; open->drawn++) {
        struct span_edge begin = open->begins.items[open->drawn];
        if (begin.category == SPAN_SYSCALL)
            begin.syscall = &open->calls.items[begin.value];
        draw_opening(drawer, track, &begin, canvas_clamp(drawer->canvas, begin.time_ns));
    }
}

static void close_span(struct span_drawer *drawer, fxt_thread track, struct open_spans *open,
                       uint64_t end_ns)
{
    const struct span_edge *begin = vec_last(&open->begins);
    if (canvas_shows(drawer->canvas, begin->time_ns, end_ns) &&
        span_is_drawn(begin, end_ns, drawer->min_call_ns))
        draw_held_begins(drawer, track, open);
    if (open->drawn == open->begins.count) {
        fxt_bare_event(drawer->fxt, fxt_event_header(FXT_END, track, 0, 0),
                       canvas_clamp(drawer->canvas, end_ns));
        open->drawn--;
    }
    open->calls.count -= begin->category == SPAN_SYSCALL;
    open->begins.count--;
}

static void draw_cut(struct span_drawer *drawer, fxt_thread track, struct open_spans *open,
                     const struct span_edge *edges, size_t count)
{
    for (const struct span_edge *edge = edges; edge < edges + count; edge++) {
        if (edge->kind == EDGE_BEGIN) {
            hold_begin(open, *edge);
        } else if (edge->kind == EDGE_END) {
            close_span(drawer, track, open, edge->time_ns);
        } else if (canvas_shows(drawer->canvas, edge->time_ns, edge->time_ns)) {
            draw_held_begins(drawer, track, open);
            draw_opening(drawer, track, edge, edge->time_ns);
        }
    }
}

static void add_edges(void *context, thread_id id, const struct span_edge *edges, size_t count)
{
    struct span_drawer *drawer = context;
    const struct thread *thread = &drawer->canvas->model->threads.items[id];
    const fxt_thread track = fxt_thread_ref(drawer->fxt, thread->pid, thread->tid);
    if (drawer->threads)
        draw_cut(drawer, track, &drawer->threads[id], edges, count);
    else
        draw_all(drawer, track, edges, count);
}

/* A viewer files counters under the process, so each thread's has the tid as its id. */
static void draw_frequency(void *context, thread_id id, uint64_t time_ns, uint64_t mhz)
{
    struct span_drawer *drawer = context;
    struct fxt *fxt = drawer->fxt;
    const struct thread *thread = &drawer->canvas->model->threads.items[id];
    if (time_ns > drawer->canvas->end_ns)
        return;
    const fxt_thread track = fxt_thread_ref(fxt, thread->pid, thread->tid);
    const fxt_string name = fxt_constant(fxt, "CPU frequency");
    fxt_arg_int(fxt, "MHz", (int64_t)mhz);
    fxt_counter(fxt, fxt_event_header(FXT_COUNTER, track, drawer->categories[SPAN_CALL], name),
                canvas_clamp(drawer->canvas, time_ns), thread->tid);
}

struct span_sink span_drawer_sink(struct span_drawer *drawer)
{
    return (struct span_sink){add_edges, drawer, draw_frequency};
}

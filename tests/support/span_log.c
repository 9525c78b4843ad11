#include "tests/support/span_log.h"

#include "arch/x86_64/syscall.h"
#include "tests/support/unit.h"

#include <inttypes.h>
#include <stdio.h>

struct thread_log {
    size_t open[SPAN_DEPTH_LIMIT];
    uint32_t depth;
    uint64_t now_ns;
};

static struct thread_log *thread_log(struct span_log *log, thread_id thread)
{
    if (!map_get(&log->threads, thread))
        map_set_pointer(&log->threads, thread, arena_alloc(&log->arena, sizeof(struct thread_log)));
    return map_get_pointer(&log->threads, thread);
}

static void add_edges(void *context, thread_id thread, const struct span_edge *edges, size_t count)
{
    struct span_log *log = context;
    struct thread_log *state = thread_log(log, thread);
    for (const struct span_edge *edge = edges; edge < edges + count; edge++) {
        assert_true(edge->time_ns >= state->now_ns);
        state->now_ns = edge->time_ns;
        if (edge->kind == EDGE_END) {
            assert_true(state->depth > 0);
            log->spans.items[state->open[--state->depth]].end_ns = edge->time_ns;
            continue;
        }
        assert_true(state->depth < SPAN_DEPTH_LIMIT);
        *vec_add(&log->spans) = (struct logged_span){*edge, edge->time_ns, state->depth, thread};
        if (edge->kind == EDGE_BEGIN)
            state->open[state->depth++] = log->spans.count - 1;
    }
}

struct span_log *span_log_new(void)
{
    struct span_log *log = xcalloc(1, sizeof(*log));
    log->sink = (struct span_sink){.add = add_edges, .context = log};
    return log;
}

void span_log_free(struct span_log *log)
{
    vec_fini(&log->spans);
    map_fini(&log->threads);
    arena_fini(&log->arena);
    free(log);
}

static void print_name(FILE *out, const struct span_edge *edge)
{
    char scratch[SYSCALL_NAME_BYTES];
    if (edge->flags & EDGE_INFERRED)
        fputc('~', out);
    if (edge->flags & EDGE_PTWRITE)
        fprintf(out, "!%#" PRIx64, edge->value);
    else if (edge->category == SPAN_KERNEL)
        fprintf(out, "[%s]", edge->text);
    else if (edge->kind == EDGE_MARK)
        fprintf(out, "!%s", edge->text);
    else if (edge->category == SPAN_GAP)
        fprintf(out, "<%s>", edge->text);
    else if (edge->category == SPAN_SYSCALL)
        fputs(syscall_name(edge->syscall->abi, edge->syscall->number, scratch), out);
    else
        fputs(edge->function->name, out);
    if (edge->kind == EDGE_BEGIN && (edge->category == SPAN_SAMPLE || edge->category == SPAN_PROBE))
        fputc(edge->category == SPAN_SAMPLE ? '?' : '*', out);
}

static const char *text_of(struct span_log *log, thread_id thread, bool timed)
{
    assert_int_equal(thread_log(log, thread)->depth, 0);
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    uint32_t depth = 0;
    bool first = true;
    vec_foreach(span, &log->spans) {
        if (span->thread != thread)
            continue;
        for (; depth > span->depth; depth--)
            fputc('}', out);
        if (!first)
            fputc(span->depth > depth ? '{' : ' ', out);
        first = false;
        depth = span->depth;
        print_name(out, &span->begin);
        if (timed)
            fprintf(out, "@%" PRIu64 "-%" PRIu64, span->begin.time_ns, span->end_ns);
    }
    for (; depth; depth--)
        fputc('}', out);
    fclose(out);
    const char *kept = arena_text(&log->arena, text, length);
    free(text);
    return kept;
}

const char *span_log_text(struct span_log *log, thread_id thread)
{
    return text_of(log, thread, false);
}

const char *span_log_timed_text(struct span_log *log, thread_id thread)
{
    return text_of(log, thread, true);
}

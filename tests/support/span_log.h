/*
 * A span sink that checks what trace/span.h promises, and writes a thread's spans as a line:
 *
 *     ~main{parse{read} <PT overflow> !mark}      with times:  parse@100-200{...}
 *
 * `~` is an inferred start. Samples are written as name? and probes as name*. Time away
 * from user mode is [why].
 */
#pragma once

#include "spans/spans.h"

struct logged_span {
    struct span_edge begin;
    uint64_t end_ns;
    uint32_t depth;
    thread_id thread;
};

struct span_log {
    struct span_sink sink;
    VEC(struct logged_span) spans; /* and marks, in the order in which they began */
    struct map threads;
    struct arena arena;
};

struct span_log *span_log_new(void);
void span_log_free(struct span_log *log);

/* These fail the test if a span is still open. The text lives as long as the log. */
const char *span_log_text(struct span_log *log, thread_id thread);
const char *span_log_timed_text(struct span_log *log, thread_id thread);

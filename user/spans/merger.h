/*
 * Lays one thread's spans into one stack. Calls from PT are given to it in time order; all else it
 * reads from the model as their time passes.
 */
#pragma once

#include "spans/spans.h"

struct weaver;

/* All pointers are borrowed. Uses the model, and `functions` to keep the names of marks. */
struct weaver *weaver_new(const struct span_inputs *inputs, thread_id thread,
                          const struct span_sink *sink);
/* Weaves the rest of the thread's life, and frees the weaver. */
void weaver_finish(struct weaver *weaver);

/*
 * Calls, and the marks and spans within them. An edge at the very start of a syscall comes before
 * it, and one at its very end after it.
 */
void weaver_add_calls(struct weaver *weaver, const struct span_edge *edges, size_t count);
/* PT has no more calls for now, and none is open: samples are shown again. */
void weaver_end_calls(struct weaver *weaver);
/* A stretch that PT says nothing about. No call may be open. `text` must outlive the sink. */
void weaver_add_gap(struct weaver *weaver, uint64_t start_ns, uint64_t end_ns, const char *text);

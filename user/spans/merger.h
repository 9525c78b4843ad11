/*
 * Merges one thread's calls, samples, probes, syscalls and losses into one stack of spans. Calls
 * from PT are given to it in time order, and it reads the rest from the model up to each call.
 */
#pragma once

#include "calls/call_sink.h"
#include "spans/spans.h"

struct span_merger;

/* All pointers are borrowed. Uses the model, and `functions` to keep the names of marks. */
struct span_merger *span_merger_new(const struct span_inputs *inputs, thread_id thread,
                                    const struct span_sink *sink);
/* Merges the rest of the thread's life, and frees the merger. */
void span_merger_finish(struct span_merger *merger);

/*
 * Takes the thread's calls from PT, which replace its samples while they last. An edge at the very
 * start of a syscall comes before it, and one at its very end after it.
 */
struct call_sink span_merger_call_sink(struct span_merger *merger);

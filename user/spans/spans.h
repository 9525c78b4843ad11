/* The second pass: each target thread's calls, merged with its syscalls into one stack of spans. */
#pragma once

#include "pt/decode.h"
#include "trace/span.h"

struct span_inputs {
    const struct model *model;
    struct module_set *modules; /* may be NULL without PT */
    struct function_table *functions;
    const struct pt_data *pt;             /* may be NULL or empty */
    const struct branch_source *branches; /* likewise; stands in for `pt` */
    const struct notifier *notifier;      /* may be NULL */
    const struct progress *progress;      /* may be NULL */
    struct decode_options pt_options;
};

static inline bool span_inputs_have_calls(const struct span_inputs *inputs)
{
    return (inputs->pt && inputs->pt->pieces.count) ||
           (inputs->branches && inputs->branches->replay);
}

/*
 * Batches of different threads may alternate. Each thread's edges are in order, and balanced. With
 * PT, any of the decoder's threads makes these calls, but only one at a time.
 */
struct span_sink {
    void (*add)(void *context, thread_id thread, const struct span_edge *edges, size_t count);
    void *context;
    /* Of the CPU that the thread is on. In no order with its edges. May be NULL. */
    void (*set_frequency)(void *context, thread_id thread, uint64_t time_ns, uint64_t mhz);
};

/* As the report's JSON defines them. */
struct call_counts {
    uint64_t calls;
    uint64_t pt_bytes;
    uint64_t decode_errors;
    uint64_t pt_gaps;
    uint64_t pt_skipped_bytes;
};

/* Trouble in the data becomes gaps and counts, never a failure. A NULL sink only counts. */
void spans_generate(const struct span_inputs *inputs, const struct span_sink *sink,
                    struct call_counts *counts);

/* Where one thread's calls go, in time order. */
#pragma once

#include "trace/span.h"

struct call_sink {
    /* Calls, and the marks and spans within them. */
    void (*add_calls)(void *context, const struct span_edge *edges, size_t count);
    /* PT has no more calls for now, and none is open. */
    void (*end_calls)(void *context);
    /* A time that PT says nothing about. No call is open. `text` outlives the sink. */
    void (*add_gap)(void *context, uint64_t start_ns, uint64_t end_ns, const char *text);
    /* Of the CPU that the thread is on. In no order with the rest. */
    void (*set_frequency)(void *context, uint64_t time_ns, uint64_t mhz);
    void *context;
};

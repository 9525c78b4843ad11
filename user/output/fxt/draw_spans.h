/* Span edges as slices on their threads. */
#pragma once

#include "output/fxt/canvas.h"
#include "spans/spans.h"

struct span_drawer;

static inline bool span_is_drawn(const struct span_edge *begin, uint64_t end_ns,
                                 uint64_t min_call_ns)
{
    const bool is_optional = begin->category <= SPAN_PROBE || begin->category == SPAN_KERNEL;
    return !is_optional || end_ns - begin->time_ns >= min_call_ns;
}

/* Function spans shorter than `min_call_ns` are left out, unless something in them is drawn. */
struct span_drawer *span_drawer_new(struct canvas *canvas, uint64_t min_call_ns);
void span_drawer_free(struct span_drawer *drawer);
/* For one calling thread at a time. */
struct span_sink span_drawer_sink(struct span_drawer *drawer);

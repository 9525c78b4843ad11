/* Span edges as slices on their threads. */
#pragma once

#include "output/fxt/canvas.h"
#include "spans/spans.h"

struct span_drawer;

/*
 * Function spans shorter than `min_call_ns` are left out, unless something in them is drawn.
 * `notifier`, which may be NULL, is told before the slices become too many for the viewer.
 */
struct span_drawer *span_drawer_new(struct canvas *canvas, uint64_t min_call_ns,
                                    const struct notifier *notifier);
void span_drawer_free(struct span_drawer *drawer);
/* For one calling thread at a time. */
struct span_sink span_drawer_sink(struct span_drawer *drawer);

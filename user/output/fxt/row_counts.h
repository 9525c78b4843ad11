/*
 * How many rows a viewer would make of each part of a timeline, and which periods to keep of one
 * that has too many. A row is a slice, an instant, a flow, a sched slice or a thread state.
 */
#pragma once

#include "report/report.h"
#include "spans/stitcher.h"

/* A thread's open spans, of which the `counted` outermost are known to be drawn. */
struct uncounted {
    VEC(struct span_edge);
    size_t counted;
};

struct row_counts {
    struct window shown;
    uint64_t bucket_ns;
    VEC(uint64_t) buckets;
    uint64_t *last; /* the bucket that was last added to, or NULL */
    uint64_t last_start_ns;
    uint64_t path_rows; /* in no bucket: a path is drawn whole, whatever periods are kept */
    uint64_t cpu_count;
    uint64_t min_call_ns;
    VEC(struct uncounted) threads; /* only with min_call_ns */
};

/* No fewer than the rows of the whole timeline without its paths, and quick to tell. */
uint64_t rows_at_most(const struct span_inputs *inputs, uint64_t min_stall_ns);

void row_counts_init(struct row_counts *rows, struct window shown, uint64_t min_call_ns);
void row_counts_fini(struct row_counts *rows);
/* Adds the scheduling and the losses that the model owns. */
void row_counts_add_model(struct row_counts *rows, const struct model *model);
void row_counts_add_stall(struct row_counts *rows, struct window stall);
void row_counts_add_paths(struct row_counts *rows, const struct report *report,
                          uint64_t limit_rows);
struct span_sink row_counts_span_sink(struct row_counts *rows);

uint64_t row_counts_total(const struct row_counts *rows);
/* What fits `limit_rows`, around the report's findings. The caller frees it. */
struct periods row_counts_choose(const struct row_counts *rows, const struct report *report,
                                 uint64_t limit_rows);
/* The longest period from `start_ns` on that fits, and never an empty one. */
struct window row_counts_period_from(const struct row_counts *rows, uint64_t start_ns,
                                     uint64_t limit_rows);

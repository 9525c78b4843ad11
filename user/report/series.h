/*
 * Latency over time, in bounded memory at any length. Buckets are a power of two wide and aligned
 * to the clock, so a series is the same in whatever order or parts it was put together.
 */
#pragma once

#include "report/finding.h"

#define SERIES_BUCKET_LIMIT 512

/* The requests or stalls that began in it. Never empty. */
struct series_bucket {
    uint64_t start_ns;
    uint64_t count;
    uint64_t sum_ns;
    uint64_t log_sum;    /* for series_typical_ns */
    struct rank longest; /* its duration, start and tid */
};

/* Zero-initialised is empty. */
struct series {
    VEC(struct series_bucket) buckets; /* in time order, once finished */
    uint64_t bucket_ns;                /* 0 if there are none */
    uint64_t first_ns;                 /* the earliest and the latest start */
    uint64_t last_ns;
    struct map by_start;
};

void series_add(struct series *series, struct rank event);
void series_merge(struct series *into, const struct series *from);
/* Nothing is added afterwards. */
void series_finish(struct series *series);
void series_fini(struct series *series);

/* The geometric mean, to within 1%: unlike the mean, it hardly moves with a few outliers. */
uint64_t series_typical_ns(const struct series_bucket *bucket);
uint64_t series_sum_ns(const struct series *series);

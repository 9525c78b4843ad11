/* Durations in bounded memory, to within 0.4%. Histograms add up, so reports can be merged. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct histogram_bucket {
    uint64_t max_ns; /* the largest that fell into it, which stands for them all */
    uint64_t count;
};

/* Zero-initialised is empty. */
struct histogram {
    VEC(struct histogram_bucket) buckets; /* in no order */
    struct map by_range;
    uint64_t count;
    uint64_t max_ns;
};

void histogram_add(struct histogram *histogram, uint64_t duration_ns);
void histogram_merge(struct histogram *into, const struct histogram *from);
void histogram_fini(struct histogram *histogram);

/* A duration that occurred, and that `percent` of all do not exceed; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, uint32_t percent);
uint64_t histogram_count_from(const struct histogram *histogram, uint64_t least_ns);

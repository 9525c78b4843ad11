#include "report/histogram.h"

#define SIGNIFICANT_BITS 9

static uint64_t range_of(uint64_t duration_ns)
{
    const uint64_t bits = (uint64_t)(64 - __builtin_clzll(duration_ns | 1));
    const uint64_t shift = sub_or_zero(bits, SIGNIFICANT_BITS);
    return duration_ns >> shift << shift;
}

static void add_bucket(struct histogram *histogram, struct histogram_bucket added)
{
    const uint64_t range = range_of(added.max_ns), index = map_get(&histogram->by_range, range);
    if (index) {
        struct histogram_bucket *bucket = &histogram->buckets.items[index - 1];
        bucket->count += added.count;
        bucket->max_ns = max_u64(bucket->max_ns, added.max_ns);
    } else {
        *vec_add(&histogram->buckets) = added;
        map_set(&histogram->by_range, range, histogram->buckets.count);
    }
    histogram->count += added.count;
    histogram->max_ns = max_u64(histogram->max_ns, added.max_ns);
}

void histogram_add(struct histogram *histogram, uint64_t duration_ns)
{
    add_bucket(histogram, (struct histogram_bucket){duration_ns, 1});
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    vec_foreach(bucket, &from->buckets)
        add_bucket(into, *bucket);
}

void histogram_fini(struct histogram *histogram)
{
    vec_fini(&histogram->buckets);
    map_fini(&histogram->by_range);
    *histogram = (struct histogram){0};
}

/* A binary search for the largest duration that enough of them reach, which needs no sorting. */
uint64_t histogram_percentile(const struct histogram *histogram, uint32_t percent)
{
    const uint64_t below = sub_or_zero((histogram->count * percent + 99) / 100, 1);
    uint64_t found_ns = 0;
    for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1)
        if ((found_ns | bit) <= histogram->max_ns &&
            histogram_count_from(histogram, found_ns | bit) >= histogram->count - below)
            found_ns |= bit;
    return found_ns;
}

uint64_t histogram_count_from(const struct histogram *histogram, uint64_t least_ns)
{
    uint64_t count = 0;
    vec_foreach(bucket, &histogram->buckets)
        count += bucket->max_ns >= least_ns ? bucket->count : 0;
    return count;
}

#include "report/series.h"

#define LEAST_BUCKET_NS (UINT64_C(1) << 20)
#define LOG_BITS 16
#define LOG_ONE (UINT64_C(1) << LOG_BITS)

/*
 * Logarithms are integers, so that their sum does not depend on its order. Between two powers of
 * two, log2(1 + x) is close to x + 0.34 x (1 - x).
 */
static uint64_t log_of(uint64_t duration_ns)
{
    const uint32_t zeros = (uint32_t)__builtin_clzll(duration_ns | 1);
    const uint64_t x = duration_ns << zeros << 1 >> (64 - LOG_BITS);
    return (63 - zeros) * LOG_ONE + x + x * (LOG_ONE - x) * 34 / (100 * LOG_ONE);
}

uint64_t series_typical_ns(const struct series_bucket *bucket)
{
    const uint64_t mean_log = bucket->log_sum / bucket->count;
    uint64_t typical_ns = 0;
    for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1)
        if ((typical_ns | bit) <= bucket->longest.duration_ns &&
            log_of(typical_ns | bit) <= mean_log)
            typical_ns |= bit;
    return typical_ns;
}

static void add_bucket(struct series *series, struct series_bucket added)
{
    added.start_ns &= ~(series->bucket_ns - 1);
    const uint64_t index = map_get(&series->by_start, added.start_ns);
    if (!index) {
        *vec_add(&series->buckets) = added;
        map_set(&series->by_start, added.start_ns, series->buckets.count);
        return;
    }
    struct series_bucket *bucket = &series->buckets.items[index - 1];
    bucket->count += added.count;
    bucket->sum_ns += added.sum_ns;
    bucket->log_sum += added.log_sum;
    if (rank_compare(added.longest, bucket->longest) < 0)
        bucket->longest = added.longest;
}

/* Widens the buckets until those times fit as well. */
static void reach(struct series *series, uint64_t first_ns, uint64_t last_ns)
{
    if (series->bucket_ns && first_ns >= series->first_ns && last_ns <= series->last_ns)
        return;
    series->first_ns = series->bucket_ns ? min_u64(series->first_ns, first_ns) : first_ns;
    series->last_ns = max_u64(series->last_ns, last_ns);
    uint64_t bucket_ns = max_u64(series->bucket_ns, LEAST_BUCKET_NS);
    while (series->last_ns / bucket_ns - series->first_ns / bucket_ns >= SERIES_BUCKET_LIMIT)
        bucket_ns *= 2;
    if (bucket_ns == series->bucket_ns)
        return;
    series->bucket_ns = bucket_ns;
    const size_t count = series->buckets.count;
    series->buckets.count = 0;
    map_clear(&series->by_start);
    for (size_t i = 0; i < count; i++)
        add_bucket(series, series->buckets.items[i]);
}

void series_add(struct series *series, struct rank event)
{
    reach(series, event.start_ns, event.start_ns);
    add_bucket(series, (struct series_bucket){event.start_ns, 1, event.duration_ns,
                                              log_of(event.duration_ns), event});
}

void series_merge(struct series *into, const struct series *from)
{
    if (from->bucket_ns)
        reach(into, from->first_ns, from->last_ns);
    vec_foreach(bucket, &from->buckets)
        add_bucket(into, *bucket);
}

static int compare_buckets(const void *left, const void *right)
{
    const struct series_bucket *a = left, *b = right;
    return compare_u64(a->start_ns, b->start_ns);
}

void series_finish(struct series *series)
{
    map_fini(&series->by_start);
    vec_sort(&series->buckets, compare_buckets);
}

void series_fini(struct series *series)
{
    map_fini(&series->by_start);
    vec_fini(&series->buckets);
    *series = (struct series){0};
}

uint64_t series_sum_ns(const struct series *series)
{
    uint64_t sum_ns = 0;
    vec_foreach(bucket, &series->buckets)
        sum_ns += bucket->sum_ns;
    return sum_ns;
}

#include "output/json/profile.h"

/* A series of CPU time has only sums: it has no typical or longest member. */
enum series_detail {
    SERIES_SUMS,
    SERIES_DURATIONS,
};

static void put_durations(struct json *json, const struct series_bucket *bucket)
{
    json_uint(json, "typical_ns", series_typical_ns(bucket));
    json_uint(json, "max_ns", bucket->longest.duration_ns);
    json_uint(json, "max_start_ns", bucket->longest.start_ns);
    json_uint(json, "max_tid", bucket->longest.tid);
}

static void put_series(struct json *json, const char *key, const struct series *series,
                       enum series_detail detail)
{
    json_open_object(json, key);
    json_uint(json, "bucket_ns", series->bucket_ns);
    json_open_array(json, "buckets");
    vec_foreach(bucket, &series->buckets) {
        json_open_object(json, NULL);
        json_uint(json, "start_ns", bucket->start_ns);
        json_uint(json, "count", bucket->count);
        json_uint(json, "sum_ns", bucket->sum_ns);
        if (detail == SERIES_DURATIONS)
            put_durations(json, bucket);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void put_functions(struct json *json, const struct profile *profile)
{
    json_open_array(json, "functions");
    vec_foreach(sum, &profile->functions) {
        json_open_object(json, NULL);
        json_string(json, "function", sum->function->name);
        json_string(json, "module", *sum->function->module ? sum->function->module : NULL);
        json_uint(json, "self_ns", sum->self_ns);
        json_uint(json, "kernel_ns", sum->kernel_ns);
        json_uint(json, "own_ns", sum->own_ns);
        json_uint(json, "total_ns", sum->total_ns);
        json_uint(json, "self_samples", sum->self_samples);
        json_uint(json, "total_samples", sum->total_samples);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_waits(struct json *json, const struct profile *profile)
{
    json_open_array(json, "waits");
    vec_foreach(place, &profile->places) {
        if (place->is_on_cpu)
            continue;
        json_open_object(json, NULL);
        json_string(json, "cause", place->cause);
        json_bool(json, "is_idle", place->is_idle);
        json_string(json, "function", place->function->name);
        json_uint(json, "time_ns", place->time_ns);
        json_uint(json, "count", place->count);
        json_close_object(json);
    }
    json_close_array(json);
}

void json_profile(struct json *json, const struct report *report)
{
    const struct profile_totals totals = profile_totals(&report->profile);
    json_open_object(json, "profile");
    json_uint(json, "cpu_ns", totals.cpu_ns);
    json_uint(json, "samples", totals.samples);
    json_uint(json, "waiting_ns", totals.waiting_ns);
    json_uint(json, "idle_ns", totals.idle_ns);
    put_functions(json, &report->profile);
    put_waits(json, &report->profile);
    put_series(json, "series", &report->cpu_series, SERIES_SUMS);
    json_close_object(json);
    put_series(json, "stall_series", &report->stall_series, SERIES_DURATIONS);
}

static int compare_buckets(const void *left, const void *right)
{
    const struct histogram_bucket *a = left, *b = right;
    return compare_u64(a->max_ns, b->max_ns);
}

static void put_histogram(struct json *json, const struct histogram *histogram)
{
    VEC(struct histogram_bucket) sorted = {0};
    vec_foreach(bucket, &histogram->buckets)
        *vec_add(&sorted) = *bucket;
    vec_sort(&sorted, compare_buckets);
    json_open_array(json, "histogram");
    vec_foreach(bucket, &sorted) {
        json_open_array(json, NULL);
        json_uint(json, NULL, bucket->max_ns);
        json_uint(json, NULL, bucket->count);
        json_close_array(json);
    }
    json_close_array(json);
    vec_fini(&sorted);
}

static void put_paths(struct json *json, const char *key, const struct profile *paths)
{
    json_open_object(json, key);
    json_uint(json, "requests", paths->request_count);
    json_open_array(json, "parts");
    vec_foreach(place, &paths->places) {
        json_open_object(json, NULL);
        json_string(json, "cause", place->cause);
        json_bool(json, "on_cpu", place->is_on_cpu);
        json_string(json, "function", place->function->name);
        json_uint(json, "time_ns", place->time_ns);
        json_uint(json, "samples", place->count);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

void json_endpoint_profile(struct json *json, const struct report_endpoint *endpoint)
{
    json_uint(json, "sum_ns", series_sum_ns(&endpoint->series));
    put_histogram(json, &endpoint->durations);
    put_series(json, "series", &endpoint->series, SERIES_DURATIONS);
    put_paths(json, "slow", &endpoint->slow_paths);
    put_paths(json, "typical", &endpoint->typical_paths);
}

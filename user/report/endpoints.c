#include "report/endpoints.h"

#include <string.h>

#define PATH_ENTRY_LIMIT 2048

struct report_endpoint *endpoints_find(struct report_endpoints *endpoints,
                                       struct report_store *store, const char *name,
                                       enum request_source source)
{
    name = store_text(store, name);
    if (!map_get(&endpoints->by_name, (uintptr_t)name)) {
        *vec_add(endpoints) = (struct report_endpoint){.name = name, .source = source};
        map_set(&endpoints->by_name, (uintptr_t)name, endpoints->count);
    }
    return &endpoints->items[map_get(&endpoints->by_name, (uintptr_t)name) - 1];
}

struct excess_part *endpoint_part(struct report_endpoint *endpoint, const char *key)
{
    if (!map_get(&endpoint->part_by_key, (uintptr_t)key)) {
        *vec_add(&endpoint->parts) = (struct excess_part){.key = key};
        map_set(&endpoint->part_by_key, (uintptr_t)key, endpoint->parts.count);
    }
    return &endpoint->parts.items[map_get(&endpoint->part_by_key, (uintptr_t)key) - 1];
}

static void merge_part(struct excess_part *part, struct report_store *store,
                       const struct excess_part *added)
{
    part->slow_ns += added->slow_ns;
    part->typical_ns += added->typical_ns;
    if (added->longest_ns <= part->longest_ns)
        return;
    part->longest_ns = added->longest_ns;
    part->cause = store_text(store, added->cause);
    part->root_cause = store_text(store, added->root_cause);
    part->task = task_copy(store, added->task);
    part->function = store_text(store, added->function);
    part->text = store_text(store, added->text);
}

void endpoints_merge(struct report_endpoints *into, struct report_store *store,
                     const struct report_endpoints *from)
{
    vec_foreach(added, from) {
        struct report_endpoint *endpoint = endpoints_find(into, store, added->name, added->source);
        histogram_merge(&endpoint->durations, &added->durations);
        series_merge(&endpoint->series, &added->series);
        profile_merge(&endpoint->slow_paths, store, &added->slow_paths);
        profile_merge(&endpoint->typical_paths, store, &added->typical_paths);
        endpoint->typical_ns = added->typical_ns;
        endpoint->slow_count += added->slow_count;
        endpoint->excess_ns += added->excess_ns;
        vec_foreach(part, &added->parts)
            merge_part(endpoint_part(endpoint, store_text(store, part->key)), store, part);
        vec_foreach(request, &added->slowest)
            *vec_add(&endpoint->slowest) = finding_copy(store, *request);
        groups_merge(&endpoint->groups, store, &added->groups);
        for (size_t i = 0; i < UNPAIRED_REASONS; i++)
            endpoint->unpaired_counts[i] += added->unpaired_counts[i];
    }
}

static int compare_parts(const void *left, const void *right)
{
    const struct excess_part *a = left, *b = right;
    return a->share_ns != b->share_ns ? compare_u64(b->share_ns, a->share_ns)
                                      : strcmp(a->key, b->key);
}

/* A part's excess is its time in the slow requests, less that in as many typical ones. */
static void share_out_excess(struct report_endpoint *endpoint)
{
    uint64_t typical_sum_ns = 0, slow_sum_ns = 0, excess_sum_ns = 0;
    vec_foreach(part, &endpoint->parts) {
        typical_sum_ns += part->typical_ns;
        slow_sum_ns += part->slow_ns;
    }
    const uint64_t base_ns = endpoint->slow_count * endpoint->typical_ns;
    vec_foreach(part, &endpoint->parts) {
        part->share_ns =
            sub_or_zero(scale_u64(endpoint->excess_ns + base_ns, part->slow_ns, slow_sum_ns),
                        scale_u64(base_ns, part->typical_ns, typical_sum_ns));
        excess_sum_ns += part->share_ns;
    }
    uint64_t rest_ns = endpoint->excess_ns;
    vec_foreach(part, &endpoint->parts) {
        part->share_ns = scale_u64(endpoint->excess_ns, part->share_ns, excess_sum_ns);
        rest_ns -= part->share_ns;
    }
    vec_sort(&endpoint->parts, compare_parts);
    if (excess_sum_ns)
        endpoint->parts.items[0].share_ns += rest_ns;
}

static int compare_endpoints(const void *left, const void *right)
{
    const struct report_endpoint *a = left, *b = right;
    const int by_slowest = compare_u64(b->slow_count ? b->durations.max_ns : 0,
                                       a->slow_count ? a->durations.max_ns : 0);
    const int by_count = compare_u64(b->durations.count, a->durations.count);
    return by_slowest ? by_slowest : by_count ? by_count : strcmp(a->name, b->name);
}

void endpoints_rank(struct report_endpoints *endpoints, struct report_store *store, uint32_t top)
{
    map_fini(&endpoints->by_name);
    vec_foreach(endpoint, endpoints) {
        map_fini(&endpoint->part_by_key);
        share_out_excess(endpoint);
        series_finish(&endpoint->series);
        profile_finish(&endpoint->slow_paths, store, PATH_ENTRY_LIMIT);
        profile_finish(&endpoint->typical_paths, store, PATH_ENTRY_LIMIT);
        vec_keep_top(&endpoint->slowest, finding_compare, top);
        groups_rank(&endpoint->groups);
    }
    vec_sort(endpoints, compare_endpoints);
}

void endpoints_fini(struct report_endpoints *endpoints)
{
    vec_foreach(endpoint, endpoints) {
        histogram_fini(&endpoint->durations);
        series_fini(&endpoint->series);
        profile_fini(&endpoint->slow_paths);
        profile_fini(&endpoint->typical_paths);
        vec_fini(&endpoint->parts);
        map_fini(&endpoint->part_by_key);
        vec_fini(&endpoint->slowest);
        groups_fini(&endpoint->groups);
    }
    map_fini(&endpoints->by_name);
    vec_fini(endpoints);
}

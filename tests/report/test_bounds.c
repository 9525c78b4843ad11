/* Profiles and series stay small at any length, and lose no time by that. */
#include "report/profile.h"
#include "report/series.h"
#include "tests/support/plot.h"

#include <stdio.h>
#include <string.h>

enum {
    ENTRY_LIMIT = 100,
    PARTS = 5,
    RARE_STACKS = 3000, /* in each part */
    EVENTS = 100000,
};

static void add_stack(struct plot *plot, struct profile *profile, struct report_store *store,
                      const char *frames, uint64_t time_ns)
{
    const struct report_task task = {7, 7, .name = "worker"};
    profile_add(profile, store,
                (struct profile_entry){profile_thread(profile, store, task, 0), "running", true,
                                       .stack = plot_stack(plot, frames), .time_ns = time_ns,
                                       .count = 1});
}

static void rare_stacks_fold_into_their_callers(void **state)
{
    struct report_store store;
    store_init(&store);
    struct profile all = {0};
    for (uint32_t i = 0; i < PARTS; i++) {
        struct profile part = {0};
        add_stack(*state, &part, &store, "hot<inner<serve<main", 1000000);
        for (uint32_t rare = 0; rare < RARE_STACKS; rare++) {
            char frames[64];
            snprintf(frames, sizeof(frames), "copy<rare%u<serve<main", i * RARE_STACKS + rare);
            add_stack(*state, &part, &store, frames, 10);
        }
        profile_finish(&part, &store, ENTRY_LIMIT);
        profile_merge(&all, &store, &part);
        profile_fini(&part);
    }
    profile_finish(&all, &store, ENTRY_LIMIT);

    const uint64_t rare_ns = UINT64_C(10) * PARTS * RARE_STACKS, hot_ns = PARTS * UINT64_C(1000000);
    uint64_t entries_ns = 0, self_ns = 0;
    vec_foreach(entry, &all.entries)
        entries_ns += entry->time_ns;
    vec_foreach(sum, &all.functions)
        self_ns += sum->self_ns;
    assert_in_range(all.entries.count, 2, ENTRY_LIMIT);
    assert_true(all.functions.count < (size_t)PARTS * RARE_STACKS);
    assert_int_equal(entries_ns, hot_ns + rare_ns);
    assert_int_equal(self_ns, hot_ns + rare_ns);
    assert_int_equal(all.entries.items[0].time_ns, hot_ns);
    assert_int_equal(all.entries.items[0].stack->depth, 4);
    assert_string_equal(all.entries.items[1].stack->function->name, PROFILE_OTHER);
    assert_string_equal(all.entries.items[1].stack->caller->function->name, "serve");
    /* A function that is hot only through many rare stacks keeps all its time. */
    assert_string_equal(all.functions.items[1].function->name, "copy");
    assert_int_equal(all.functions.items[1].self_ns, rare_ns);
    profile_fini(&all);
    store_fini(&store);
}

/* An hour of requests that take 1 ms and 4 ms in turn, but for one. */
static struct rank nth_request(uint64_t nth)
{
    const uint64_t duration_ns = nth == EVENTS / 2 ? NS_PER_S : nth % 2 ? NS_PER_MS : 4 * NS_PER_MS;
    return (struct rank){duration_ns, 977 * NS_PER_S + nth * 36 * NS_PER_MS, (uint32_t)nth};
}

static void a_series_is_the_same_however_it_is_put_together(void **state)
{
    (void)state;
    struct series whole = {0}, merged = {0};
    for (uint64_t i = EVENTS; i--;)
        series_add(&whole, nth_request(i));
    for (uint64_t first = 0; first < EVENTS; first = 3 * first + 1) {
        struct series part = {0};
        for (uint64_t i = first; i < min_u64(3 * first + 1, EVENTS); i++)
            series_add(&part, nth_request(i));
        series_finish(&part);
        series_merge(&merged, &part);
        series_fini(&part);
    }
    series_finish(&whole);
    series_finish(&merged);

    assert_in_range(whole.buckets.count, SERIES_BUCKET_LIMIT / 2, SERIES_BUCKET_LIMIT);
    assert_int_equal(merged.buckets.count, whole.buckets.count);
    uint64_t count = 0, outliers = 0;
    for (size_t i = 0; i < whole.buckets.count; i++) {
        const struct series_bucket *a = &whole.buckets.items[i], *b = &merged.buckets.items[i];
        assert_true(a->start_ns == b->start_ns && a->count == b->count && a->sum_ns == b->sum_ns);
        assert_true(a->log_sum == b->log_sum && !rank_compare(a->longest, b->longest));
        assert_in_range(series_typical_ns(a), US(1900), US(2100));
        count += a->count;
        outliers += !rank_compare(a->longest, nth_request(EVENTS / 2));
    }
    assert_int_equal(count, EVENTS);
    assert_int_equal(outliers, 1);
    series_fini(&whole);
    series_fini(&merged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(rare_stacks_fold_into_their_callers),
        cmocka_unit_test(a_series_is_the_same_however_it_is_put_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

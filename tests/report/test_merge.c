#include "analysis/analysis.h"
#include "report/merge.h"
#include "tests/support/plot.h"

enum {
    WORKER = 7,
    HOG = 8,
    OTHER = 9,
    ROUNDS = 40,
    ROUND_US = 100000
};

/* In each round the worker is woken behind a neighbour, computes, is preempted, and naps. */
static void tell_rounds(struct plot *plot)
{
    plot_target(plot, WORKER, "worker");
    plot_task(plot, HOG, "hog");
    plot_task(plot, OTHER, "other");
    plot_run(plot, 0, 0, WORKER);
    plot_sleep(plot, 10, 0);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        const uint64_t at_us = round * ROUND_US + 100,
                       length_us = 1000 + 317 * (round * 7 % ROUNDS);
        plot_run(plot, at_us, 0, round % 3 ? HOG : OTHER);
        plot_tick(plot, at_us + 200, 0, "crunch<main");
        plot_wake_from(plot, at_us + 100, WORKER, 0, CONTEXT_TIMER);
        plot_switch(plot, at_us + 100 + length_us, 0, THREAD_SLEEPING, WORKER);
        plot_tick(plot, at_us + 200 + length_us, 0, round % 2 ? "parse<serve" : "render<serve");
        plot_enter(plot, at_us + 3 * length_us, 0, "fsync");
        plot_switch(plot, at_us + 3 * length_us, 0, THREAD_UNINTERRUPTIBLE, 0);
        plot_wake_from(plot, at_us + 4 * length_us, WORKER, 0, CONTEXT_IRQ);
        plot_run(plot, at_us + 4 * length_us + 5, 0, WORKER);
        plot_return(plot, at_us + 4 * length_us + 10, 0);
        plot_sleep(plot, at_us + 4 * length_us + 20, 0);
    }
}

static struct report *report_of_rounds(const struct plot *plot, uint64_t first, uint64_t end)
{
    struct model *model = plot_model(plot, first * ROUND_US, end * ROUND_US);
    struct report *report = report_of(model, plot->options);
    model_free(model);
    return report;
}

static void the_reports_of_parts_merge_into_that_of_the_whole(void **state)
{
    struct plot *plot = *state;
    plot->options.top = 3;
    tell_rounds(plot);
    plot_report(plot, ROUNDS * ROUND_US);
    const struct profile_totals totals = plot_take_profile(plot);
    char *json = xstrdup(plot_json(plot)), *text = xstrdup(plot_text(plot));
    assert_contains(text, "80 stalls");

    for (uint64_t step = 1; step < ROUNDS; step *= 3) {
        report_free(plot->report);
        plot->report = report_of_rounds(plot, 0, step);
        for (uint64_t first = step; first < ROUNDS; first += step) {
            struct report *earlier = plot->report;
            struct report *later = report_of_rounds(plot, first, min_u64(first + step, ROUNDS));
            plot->report = report_merge(earlier, later);
            report_free(earlier);
            report_free(later);
        }
        const struct profile_totals merged = plot_take_profile(plot);
        assert_memory_equal(&merged, &totals, sizeof(totals));
        assert_string_equal(plot_json(plot), json);
        assert_string_equal(plot_text(plot), text);
    }
    free(json);
    free(text);
}

static void two_threads_report_the_same_as_one(void **state)
{
    struct plot *plot = *state;
    const uint32_t targets = 50;
    for (uint32_t tid = 1; tid <= targets; tid++)
        plot_target(plot, tid, tid % 3 ? "reader" : "writer");
    uint64_t at_us = 0;
    for (uint32_t step = 0; step < 2000; step++, at_us += 100 + step * 37 % 1500)
        plot_run(plot, at_us, 0, 1 + step * 7 % targets);
    assert_true(plot_report(plot, at_us)->counts.stalls > 1900);
    char *json = xstrdup(plot_json(plot));
    report_free(plot->report);
    plot->report = analysis_report_in_halves(plot->model, &plot->options, 2);
    assert_string_equal(plot_json(plot), json);
    free(json);
}

static void a_percentile_is_a_duration_that_occurred_within_the_stated_error(void **state)
{
    (void)state;
    struct histogram odd = {0}, all = {0};
    for (uint64_t duration_ns = 1; duration_ns <= 100000; duration_ns++)
        histogram_add(duration_ns % 2 ? &odd : &all, duration_ns);
    histogram_merge(&all, &odd);
    assert_in_range(histogram_percentile(&all, 50), 50000, 50200);
    assert_in_range(histogram_percentile(&all, 99), 99000, 99396);
    assert_int_equal(histogram_percentile(&all, 100), 100000);
    assert_true(all.buckets.count < 3000);
    histogram_fini(&odd);
    histogram_fini(&all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(the_reports_of_parts_merge_into_that_of_the_whole),
        plot_test(two_threads_report_the_same_as_one),
        plot_test(a_percentile_is_a_duration_that_occurred_within_the_stated_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

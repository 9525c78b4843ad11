/* The targets' time by cause and stack. */
#include "tests/support/plot.h"

#include <string.h>

enum {
    WORKER = 7,
    HOG = 8,
};

static struct plot *cast(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "worker");
    plot_task(plot, HOG, "hog");
    plot_run(plot, 0, 0, WORKER);
    return plot;
}

static void tick(struct plot *plot, uint64_t from_us, uint64_t count, const char *stack)
{
    for (uint64_t i = 0; i < count; i++)
        plot_tick(plot, from_us + 500 + 1000 * i, 0, stack);
}

static void wait_in(struct plot *plot, struct window window_us, const char *syscall,
                    enum thread_state state, const char *stack)
{
    plot_enter(plot, window_us.start_ns, 0, syscall);
    plot_switch(plot, window_us.start_ns, 0, state, 0);
    plot_wake_from(plot, window_us.end_ns, WORKER, 0, CONTEXT_IRQ);
    plot_run(plot, window_us.end_ns, 0, WORKER);
    if (stack)
        plot_sample(plot, SAMPLE_WAIT, window_us.start_ns, window_us.end_ns, 0, stack, NULL);
    plot_return(plot, window_us.end_ns, 0);
}

static const struct profile_function *sum_of(const struct plot *plot, const char *name)
{
    vec_foreach(sum, &plot->report->profile.functions)
        if (strcmp(sum->function->name, name) == 0)
            return sum;
    fail_msg("the profile lacks %s", name);
    abort();
}

static void a_function_has_the_share_of_its_ticks(void **state)
{
    struct plot *plot = cast(state);
    tick(plot, 0, 30, "hash<parse<parse<serve");
    tick(plot, 30000, 10, "render<serve");
    plot_report(plot, 40000);
    assert_int_equal(sum_of(plot, "hash")->self_ns, US(30000));
    assert_int_equal(sum_of(plot, "hash")->self_samples, 30);
    assert_int_equal(sum_of(plot, "parse")->self_ns, 0);
    assert_int_equal(sum_of(plot, "parse")->total_ns, US(30000)); /* though it recurses */
    assert_int_equal(sum_of(plot, "serve")->total_ns, US(40000));
    assert_contains(plot_text(plot), "   30.0 ms   75%    30.0 ms  hash\n"
                                     "   10.0 ms   25%    10.0 ms  render\n");
}

static void a_few_ticks_rank_no_functions(void **state)
{
    struct plot *plot = cast(state);
    tick(plot, 0, 5, "hash<serve");
    plot_report(plot, 5000);
    assert_lacks(plot_text(plot), "Hottest");
}

static void time_that_was_not_sampled_goes_to_no_function(void **state)
{
    struct plot *plot = cast(state);
    tick(plot, 0, 30, "hash<serve");
    plot->model = plot_model(plot, 0, 100000);
    plot->model->sample_period_ns = NS_PER_MS;
    plot->report = report_of(plot->model, plot->options);
    assert_int_equal(sum_of(plot, "hash")->self_ns, US(30000));
    assert_int_equal(sum_of(plot, PROFILE_NO_STACK)->self_ns, US(70000));
}

static void ticks_that_reach_the_kernel_too_stand_for_all_the_time(void **state)
{
    struct plot *plot = cast(state);
    tick(plot, 0, 59, "hash<serve");
    plot_sample(plot, SAMPLE_TICK, 70000, 70000, 0, "write<serve", "vfs_write");
    plot->model = plot_model(plot, 0, 90000);
    plot->model->sample_period_ns = NS_PER_MS;
    plot->report = report_of(plot->model, plot->options);
    assert_int_equal(sum_of(plot, "serve")->total_ns, US(90000));
    assert_int_equal(sum_of(plot, "write")->kernel_ns, US(1500));
}

static void waits_go_by_cause_and_idleness_is_apart(void **state)
{
    struct plot *plot = cast(state);
    tick(plot, 0, 1, "parse<serve");
    wait_in(plot, (struct window){1000, 21000}, "fsync", THREAD_UNINTERRUPTIBLE, "commit<serve");
    wait_in(plot, (struct window){22000, 72000}, "epoll_wait", THREAD_SLEEPING, NULL);
    tick(plot, 72000, 1, "render<serve");
    plot_switch(plot, 73000, 0, THREAD_RUNNABLE, HOG);
    plot_switch(plot, 78000, 0, THREAD_SLEEPING, WORKER);
    const struct profile_totals totals = profile_totals(&plot_report(plot, 79000)->profile);
    assert_int_equal(totals.cpu_ns, US(4000));
    assert_int_equal(totals.waiting_ns, US(75000));
    assert_int_equal(totals.idle_ns, US(50000));
    assert_string_equal(plot_folded(plot),
                        "idle;worker (7);[no stack];epoll_wait_[k] 50000000\n"
                        "waiting;worker (7);disk_io;serve;commit;fsync_[k] 20000000\n"
                        "waiting;worker (7);cpu_contention;[inferred];serve;render 5000000\n"
                        "cpu;worker (7);serve;parse 2000000\n"
                        "cpu;worker (7);serve;render 2000000\n");
}

static void folded_names_stay_one_frame_of_one_line(void **state)
{
    struct plot *plot = *state;
    plot_target(plot, WORKER, "a;b\n\xff");
    plot_run(plot, 0, 0, WORKER);
    tick(plot, 0, 1, "step 12<\033[2J;x y");
    plot_report(plot, 1000);
    assert_string_equal(plot_folded(plot),
                        "cpu;a\\x3bb\\x0a\\xff (7);\\x1b[2J\\x3bx y;step\\x2012 1000000\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plot_test(a_function_has_the_share_of_its_ticks),
        plot_test(a_few_ticks_rank_no_functions),
        plot_test(time_that_was_not_sampled_goes_to_no_function),
        plot_test(ticks_that_reach_the_kernel_too_stand_for_all_the_time),
        plot_test(waits_go_by_cause_and_idleness_is_apart),
        plot_test(folded_names_stay_one_frame_of_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Which times of a trace are decoded. The PT bytes are never read. */
#include "analysis/index/pt_plan.h"
#include "tests/support/events.h"
#include "tests/support/unit.h"

#define A 7

static struct model *sleep_from_2000_to_6000(void)
{
    return MODEL(1, 9000, ev_target(0, A, A, "a"), ev_switch(1, 0, 0, THREAD_RUNNABLE, A),
                 ev_switch(2000, 0, A, THREAD_SLEEPING, 0), ev_wakeup(5000, A, 0),
                 ev_switch(6000, 0, 0, THREAD_RUNNABLE, A));
}

static void assert_windows(const struct pt_window *found, size_t count,
                           const struct pt_window *expected, size_t expected_count)
{
    assert_int_equal(count, expected_count);
    assert_memory_equal(found, expected, count * sizeof(*found));
}

static void a_waiting_thread_s_stack_is_sought_at_both_ends_of_its_wait(void **state)
{
    (void)state;
    struct model *model = sleep_from_2000_to_6000();
    struct pt_plan plan = {0};
    pt_plan_add_stack(&plan, thread_of(model, A, 0), 1000);
    pt_plan_add_stack(&plan, thread_of(model, A, 0), 5500);
    const struct pt_window expected[] = {{1000, 1000}, {2000, 2000}, {6000, 6000}};
    assert_windows(plan.windows.items, plan.windows.count, expected, ARRAY_SIZE(expected));
    vec_fini(&plan.windows);
    model_free(model);
}

static void only_a_long_trace_is_narrowed_and_a_cut_keeps_the_stacks_at_its_start(void **state)
{
    (void)state;
    struct model *model = sleep_from_2000_to_6000();
    const struct pt_window expected[] = {{3000, 4000}, {2000, 2000}, {6000, 6000}};
    for (size_t size_bytes = 16 * MIB; size_bytes <= 16 * MIB + 1; size_bytes++) {
        struct pt_piece piece = {.size_bytes = size_bytes};
        const struct pt_data pt = {.pieces = {&piece, 1, 1}};
        struct span_inputs inputs = {
            .model = model, .pt = &pt, .pt_options = {.windows = expected, .window_count = 1}};
        struct pt_plan plan = {0};
        pt_plan_apply(&plan, &inputs);
        if (size_bytes == 16 * MIB)
            assert_null(inputs.pt_options.windows);
        else
            assert_windows(inputs.pt_options.windows, inputs.pt_options.window_count, expected,
                           ARRAY_SIZE(expected));
        vec_fini(&plan.windows);
    }
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_waiting_thread_s_stack_is_sought_at_both_ends_of_its_wait),
        cmocka_unit_test(only_a_long_trace_is_narrowed_and_a_cut_keeps_the_stacks_at_its_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

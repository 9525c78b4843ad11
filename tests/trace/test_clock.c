#include "trace/clock.h"

#include "arch/x86_64/tsc.h"
#include "tests/support/unit.h"

static void the_map_is_linear_between_and_beyond_its_pairs(void **state)
{
    (void)state;
    struct clock_map map = {0};
    clock_map_add(&map, (struct clock_pair){3000, 5000});
    assert_int_equal(clock_map_to_ns(&map, 3000), 0);
    clock_map_add(&map, (struct clock_pair){6000, 6000});
    clock_map_add(&map, (struct clock_pair){7000, 6000});
    clock_map_add(&map, (struct clock_pair){5000, 7000});
    clock_map_add(&map, (struct clock_pair){8000, 7000});
    const struct clock_pair expected[] = {{0, 4000},    {3000, 5000}, {4500, 5500},
                                          {6000, 6000}, {7000, 6500}, {10000, 8000}};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        assert_int_equal(clock_map_to_ns(&map, expected[i].tsc), expected[i].time_ns);
        assert_int_equal(clock_map_to_tsc(&map, expected[i].time_ns), expected[i].tsc);
    }
    assert_int_equal(clock_map_to_tsc(&map, 1), 0);
    assert_int_equal(clock_map_to_tsc(&map, UINT64_MAX), UINT64_MAX);
    clock_map_fini(&map);
}

static void a_stretch_of_a_year_keeps_every_nanosecond(void **state)
{
    (void)state;
    const uint64_t year_ns = NS_PER_S * 3600 * 24 * 365;
    struct clock_map map = {0};
    clock_map_add(&map, (struct clock_pair){0, 0});
    clock_map_add(&map, (struct clock_pair){3 * year_ns, year_ns});
    assert_int_equal(clock_map_to_ns(&map, 3 * year_ns - 3), year_ns - 1);
    clock_map_fini(&map);
}

static void a_line_follows_its_map_across_pairs_and_in_any_order(void **state)
{
    (void)state;
    struct clock_map map = {0};
    clock_map_add(&map, (struct clock_pair){1000, 500});
    clock_map_add(&map, (struct clock_pair){1000 + (1 << 27), 500 + 51234567});
    clock_map_add(&map, (struct clock_pair){300000007, 123456789});
    struct clock_line line = {0};
    for (uint64_t i = 0; i < 100000; i++) {
        const uint64_t tsc = i < 2000 ? i : i * 1000003 % 400000000;
        const uint64_t exact_ns = clock_map_to_ns(&map, tsc);
        const struct clock_line fresh = clock_line_at(&map, tsc);
        line = clock_line_holds(&line, tsc) ? line : fresh;
        const uint64_t time_ns = clock_line_to_ns(&line, tsc);
        assert_in_range(time_ns, exact_ns - (tsc >= map.pairs.items[1].tsc), exact_ns);
        assert_int_equal(time_ns, clock_line_to_ns(&fresh, tsc));
    }
    clock_map_fini(&map);
}

static void a_pair_is_taken_from_the_running_clocks(void **state)
{
    (void)state;
    const struct clock_pair first = clock_pair_now();
    const uint64_t between_ns = clock_now_ns();
    const struct clock_pair second = clock_pair_now();
    assert_in_range(between_ns, first.time_ns, second.time_ns);
    assert_true(first.tsc < second.tsc);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_map_is_linear_between_and_beyond_its_pairs),
        cmocka_unit_test(a_stretch_of_a_year_keeps_every_nanosecond),
        cmocka_unit_test(a_line_follows_its_map_across_pairs_and_in_any_order),
        cmocka_unit_test(a_pair_is_taken_from_the_running_clocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "record/source/tick_period.h"
#include "tests/support/unit.h"

#define ROUNDS 240
#define PARTS 4

static const uint32_t RATES_HZ[] = {100, 250, 500, 1000, 2000, 4000, 5000, 10000};
static const uint32_t TIMERS_MS[] = {4, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000};

static void assert_evenly_spread(uint64_t timer_ns, uint64_t period_ns)
{
    uint32_t rounds_in_part[PARTS] = {0};
    for (uint64_t round = 0; round < ROUNDS; round++)
        rounds_in_part[round * timer_ns % period_ns * PARTS / period_ns]++;
    for (size_t part = 0; part < PARTS; part++)
        assert_in_range(rounds_in_part[part], ROUNDS / PARTS * 3 / 4, ROUNDS / PARTS * 5 / 4);
}

static void a_timer_fires_at_any_point_between_two_ticks(void **state)
{
    (void)state;
    for (size_t rate = 0; rate < ARRAY_SIZE(RATES_HZ); rate++)
        for (size_t timer = 0; timer < ARRAY_SIZE(TIMERS_MS); timer++)
            assert_evenly_spread(TIMERS_MS[timer] * NS_PER_MS, tick_period_ns(RATES_HZ[rate]));
}

static void the_rate_is_at_most_two_percent_under_that_asked_for(void **state)
{
    (void)state;
    for (size_t rate = 0; rate < ARRAY_SIZE(RATES_HZ); rate++)
        assert_in_range(tick_period_ns(RATES_HZ[rate]) * RATES_HZ[rate], NS_PER_S,
                        NS_PER_S + NS_PER_S / 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_timer_fires_at_any_point_between_two_ticks),
        cmocka_unit_test(the_rate_is_at_most_two_percent_under_that_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

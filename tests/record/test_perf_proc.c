#include "tests/support/unit.h"

#include "record/perf/proc.h"

static void a_name_may_look_like_the_fields_after_it(void **state)
{
    (void)state;
    struct thread_status status;
    assert_true(proc_parse_stat("7 (a) R (b) D 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 "
                                "23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41",
                                &status));
    assert_string_equal(status.name, "a) R (b");
    assert_int_equal(status.state, THREAD_UNINTERRUPTIBLE);
    assert_int_equal(status.cpu, 39);
}

static void a_short_stat_has_no_cpu(void **state)
{
    (void)state;
    struct thread_status status;
    assert_true(proc_parse_stat("7 () Z 1", &status));
    assert_int_equal(status.state, THREAD_DEAD);
    assert_int_equal(status.cpu, CPU_UNKNOWN);
    assert_false(proc_parse_stat("7 (cut", &status));
}

static void a_cpu_list_may_have_holes(void **state)
{
    (void)state;
    struct id_list cpus = {0};
    proc_parse_cpu_list("0-2,5,4095-9999", &cpus);
    const uint32_t expected[] = {0, 1, 2, 5, 4095};
    assert_int_equal(cpus.count, ARRAY_SIZE(expected));
    assert_memory_equal(cpus.items, expected, sizeof(expected));
    vec_fini(&cpus);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_may_look_like_the_fields_after_it),
        cmocka_unit_test(a_short_stat_has_no_cpu),
        cmocka_unit_test(a_cpu_list_may_have_holes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

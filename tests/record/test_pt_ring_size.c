#include "tests/support/unit.h"

#include "record/pt/ring_size.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define GIB (1024 * MIB)

struct choice {
    int result;
    uint64_t size_bytes;
    struct error error;
    char remark[256];
};

static void keep_remark(void *context, const char *message)
{
    struct choice *choice = context;
    snprintf(choice->remark, sizeof(choice->remark), "%s", message);
}

static struct choice choose(uint64_t wanted_bytes, uint64_t cpu_count, uint64_t memory_bytes)
{
    struct choice choice = {0};
    const struct notifier notifier = {keep_remark, &choice};
    choice.result = pt_ring_size_choose(wanted_bytes, cpu_count, memory_bytes, &notifier,
                                        &choice.size_bytes, &choice.error);
    return choice;
}

static void the_default_is_silent_on_a_server_and_shrinks_to_fit_a_small_machine(void **state)
{
    (void)state;
    const struct choice server = choose(0, 224, 512 * GIB);
    assert_int_equal(server.size_bytes, 4 * MIB);
    assert_string_equal(server.remark, "");
    const struct choice small = choose(0, 64, GIB);
    assert_int_equal(small.size_bytes, 2 * MIB);
    assert_non_null(strstr(small.remark, "hold 2048K, not 4096K"));
}

static void a_size_over_an_eighth_of_the_memory_is_refused_with_one_that_fits(void **state)
{
    (void)state;
    const struct choice choice = choose(64 * MIB, 224, 64 * GIB);
    assert_int_equal(choice.result, -EINVAL);
    assert_non_null(strstr(choice.error.message, "at most 32768K"));
    assert_int_equal(choose(32 * MIB, 224, 64 * GIB).result, 0);
}

static void a_large_total_is_stated(void **state)
{
    (void)state;
    const struct choice choice = choose(64 * MIB, 224, 512 * GIB);
    assert_int_equal(choice.size_bytes, 64 * MIB);
    assert_non_null(strstr(choice.remark, "pin 14"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_is_silent_on_a_server_and_shrinks_to_fit_a_small_machine),
        cmocka_unit_test(a_size_over_an_eighth_of_the_memory_is_refused_with_one_that_fits),
        cmocka_unit_test(a_large_total_is_stated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

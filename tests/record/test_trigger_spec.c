#include "record/source/trigger_spec.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <string.h>

static void each_form_is_taken_apart(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        enum trigger_kind kind;
        const char *subject;
        uint64_t number;
        uint64_t threshold_ns;
    } cases[] = {
        {"stall:5ms", TRIGGER_STALL, NULL, 0, 5 * NS_PER_MS},
        {"syscall:fsync:1s", TRIGGER_SYSCALL, "fsync", 0, NS_PER_S},
        {"crash", TRIGGER_CRASH, NULL, 0, 0},
        {"slow:shop::pay:2us", TRIGGER_SLOW, "shop::pay", 0, 2 * NS_PER_US},
        {"slow:./plugin.so:render:2ms", TRIGGER_SLOW, "./plugin.so:render", 0, 2 * NS_PER_MS},
        {"slow::run", TRIGGER_FUNCTION, "slow::run", 0, 0},
        {"./plugin.so:render", TRIGGER_FUNCTION, "./plugin.so:render", 0, 0},
        {"symbol:crash", TRIGGER_FUNCTION, "crash", 0, 0},
        {"addr:0x40113A", TRIGGER_ADDRESS, NULL, 0x40113a, 0},
        {"addr:0000000000001300", TRIGGER_ADDRESS, NULL, 0x1300, 0},
        {"line:src/server.c:120", TRIGGER_LINE, "src/server.c", 120, 0},
        {".", TRIGGER_INDICATOR, NULL, 0, 0},
        {"?", TRIGGER_CHOSEN, NULL, 0, 0},
        {"symbol:?", TRIGGER_CHOSEN, NULL, 0, 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct trigger_specs specs = {0};
        struct error error;
        assert_int_equal(trigger_specs_add(&specs, cases[i].text, &error), 0);
        const struct trigger_spec *spec = vec_last(&specs.list);
        assert_int_equal(spec->kind, cases[i].kind);
        assert_string_equal(spec->subject ? spec->subject : "",
                            cases[i].subject ? cases[i].subject : "");
        assert_int_equal(spec->number, cases[i].number);
        assert_int_equal(spec->threshold_ns, cases[i].threshold_ns);
        assert_int_equal(trigger_specs_watch_code(&specs), i >= 3);
        assert_int_equal(trigger_needs_kernel(spec), i < 5);
        trigger_specs_fini(&specs);
    }
}

static void a_bad_one_is_answered_with_its_form(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "the name of a function"},
        {"symbol:", "the name of a function"},
        {"stall:", "stall:TIME"},
        {"stall:0ms", "stall:TIME"},
        {"syscall:fsync", "syscall:NAME:TIME"},
        {"syscall:fsinc:1ms", "near to it: fsync"},
        {"slow:2ms", "slow:FUNCTION:TIME"},
        {"slow:shop::pay", "slow:FUNCTION:TIME"},
        {"addr:", "addr:HEX"},
        {"addr:0x12g", "addr:HEX"},
        {"addr:0x10000000000000000", "addr:HEX"},
        {"line:server.c", "line:FILE:NUMBER"},
        {"line:server.c:0", "line:FILE:NUMBER"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct trigger_specs specs = {0};
        struct error error;
        assert_true(trigger_specs_add(&specs, cases[i][0], &error) < 0);
        assert_non_null(strstr(error.message, cases[i][1]));
        trigger_specs_fini(&specs);
    }
}

static void syscall_triggers_are_limited(void **state)
{
    (void)state;
    struct trigger_specs specs = {0};
    struct error error;
    for (size_t i = 0; i < MAX_SYSCALL_TRIGGERS; i++)
        assert_int_equal(trigger_specs_add(&specs, "syscall:read:1ms", &error), 0);
    assert_int_equal(trigger_specs_add(&specs, "syscall:read:1ms", &error), -E2BIG);
    trigger_specs_fini(&specs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_is_taken_apart),
        cmocka_unit_test(a_bad_one_is_answered_with_its_form),
        cmocka_unit_test(syscall_triggers_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The Python reader on made-up memory. selftests/runtimes/ checks the layouts on real versions. */
#include "runtimes/frames.h"
#include "tests/support/fake_python.h"
#include "tests/support/unit.h"
#include "trace/event.h"

#include <linux/futex.h>
#include <string.h>

#define MERGE(python, ...)                                             \
    fake_python_merge(python, (const enum fake_native[]){__VA_ARGS__}, \
                      sizeof((const enum fake_native[]){__VA_ARGS__}) / sizeof(enum fake_native))

static void frames_take_the_place_of_the_evaluations_that_run_them(void **state)
{
    (void)state;
    for (uint32_t minor = 11; minor <= PYTHON_NEWEST_MINOR; minor++) {
        struct fake_python *python = fake_python_new(minor);
        fake_python_call(python, "main", true);
        fake_python_call(python, "caf\xe9", false);
        fake_python_call(python, "callback", true);
        fake_python_take(python);
        assert_string_equal(MERGE(python, FAKE_LIBC, FAKE_SLEEP, FAKE_PLUMBING, FAKE_EVALUATE_COLD,
                                  FAKE_LIBC, FAKE_PLUMBING, FAKE_EVALUATE, FAKE_LIBC),
                            "native<sleep()<callback<native<café<main<native");
        assert_string_equal(
            MERGE(python, FAKE_EVALUATE, FAKE_ACQUIRE, FAKE_EVALUATE, FAKE_LIBC, FAKE_EVALUATE),
            "Lock.acquire<callback<native<café<main");
        assert_int_equal(python->end, UNWIND_REACHED_ENTRY);
        assert_string_equal(MERGE(python, FAKE_LIBC), "native<callback<café<main");
        assert_int_equal(python->end, UNWIND_TOO_DEEP);
        fake_python_free(python);
    }
}

static void a_code_object_that_was_replaced_is_unknown(void **state)
{
    (void)state;
    struct fake_python *python = fake_python_new(9);
    fake_python_call(python, "main", true);
    const uint64_t code = fake_python_call(python, "first", true);
    fake_python_take(python);
    const uint64_t other = fake_python_call(python, "second", true);
    memcpy(&python->memory[code - FAKE_PYTHON_BASE], &python->memory[other - FAKE_PYTHON_BASE],
           136);
    assert_string_equal(MERGE(python, FAKE_EVALUATE, FAKE_EVALUATE), "[unknown function]<main");
    fake_python_free(python);
}

static void a_cycle_of_frames_ends_as_a_partial_stack(void **state)
{
    (void)state;
    struct fake_python *python = fake_python_new(13);
    fake_python_call(python, "f", false);
    fake_python_put(python, python->innermost_frame + python->layout->frame_previous,
                    python->innermost_frame);
    fake_python_take(python);
    assert_int_equal(python->taken.count, PYTHON_MAX_FRAMES);
    MERGE(python, FAKE_EVALUATE);
    assert_int_equal(python->end, UNWIND_TOO_DEEP);
    fake_python_free(python);
}

static void only_the_thread_in_the_collector_is_collecting(void **state)
{
    (void)state;
    struct fake_python *python = fake_python_new(12);
    fake_python_call(python, "main", true);
    fake_python_set_collecting(python, false);
    fake_python_take(python);
    assert_string_equal(MERGE(python, FAKE_COLLECTOR, FAKE_EVALUATE), "main");
    assert_int_equal(python->sample_flags, 0);
    fake_python_set_collecting(python, true);
    fake_python_take(python);
    assert_string_equal(MERGE(python, FAKE_PLUMBING, FAKE_EVALUATE), "main");
    assert_string_equal(MERGE(python, FAKE_PLUMBING, FAKE_COLLECTOR, FAKE_EVALUATE),
                        "[garbage collection]<main");
    assert_int_equal(python->sample_flags, SAMPLE_HOLDS_GIL);
    fake_python_free(python);
}

static void a_wait_on_the_gils_condition_is_marked_but_no_wake_up(void **state)
{
    (void)state;
    struct fake_python *python = fake_python_new(10);
    fake_python_call(python, "main", true);
    fake_python_take(python);
    uint64_t *registers = python->copy.registers.values;
    registers[UNWIND_DI] = python->taken.gil_address + 72;
    registers[UNWIND_SI] = FUTEX_WAIT_BITSET_PRIVATE;
    assert_string_equal(MERGE(python, FAKE_LIBC, FAKE_ACQUIRE, FAKE_EVALUATE),
                        "native<[GIL]<Lock.acquire<main");
    registers[UNWIND_SI] = FUTEX_WAKE_PRIVATE;
    assert_string_equal(MERGE(python, FAKE_LIBC, FAKE_EVALUATE), "native<main");
    fake_python_free(python);
}

static bool acquires_lock_in(const char *name, const char *file)
{
    const struct function caller = {name, "[python]", file, .flags = FUNCTION_MANAGED};
    const struct function acquire = {"Lock.acquire", "[python]", .flags = FUNCTION_MANAGED};
    return frames_take_lock(&(struct stack){&acquire, &(struct stack){&caller, NULL, 1}, 2});
}

static void conditions_and_joins_take_no_lock(void **state)
{
    (void)state;
    const char *threading = "/usr/lib/python3.11/threading.py";
    assert_true(acquires_lock_in("Cache.wait", "/app/threading.py"));
    assert_true(acquires_lock_in("Handler.acquire", "/usr/lib/python3.11/logging/__init__.py"));
    assert_true(acquires_lock_in("Condition.__enter__", threading));
    assert_false(acquires_lock_in("Condition.wait", threading));
    assert_false(acquires_lock_in("_wait_for_tstate_lock", threading));
    assert_false(acquires_lock_in("[unknown function]", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_take_the_place_of_the_evaluations_that_run_them),
        cmocka_unit_test(a_code_object_that_was_replaced_is_unknown),
        cmocka_unit_test(a_cycle_of_frames_ends_as_a_partial_stack),
        cmocka_unit_test(only_the_thread_in_the_collector_is_collecting),
        cmocka_unit_test(a_wait_on_the_gils_condition_is_marked_but_no_wake_up),
        cmocka_unit_test(conditions_and_joins_take_no_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

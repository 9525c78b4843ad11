/* JavaScript frames from a heap that changes between a stack's moment and its reading. */
#include "tests/support/unit.h"
#include "tests/support/v8_image.h"
#include "trace/clock.h"

#include <stdio.h>

#define WHOLE "inner:1 outer:3 (anonymous café.js:5):5"

struct rig {
    struct v8_image image;
    struct v8_image stack;
    struct managed_names names;
    struct v8_stepper stepper;
};

static void for_each_version(void (*check)(struct rig *rig))
{
    for (uint8_t version = 0; version < V8_IMAGE_VERSIONS; version++) {
        struct rig rig = {v8_image_build(version), v8_image_build(version), .names.module = 1};
        v8_image_attach(&rig.stepper, &rig.image.bytes, &rig.names);
        check(&rig);
        v8_stepper_fini(&rig.stepper);
        managed_names_fini(&rig.names);
        vec_fini(&rig.image.bytes);
        vec_fini(&rig.stack.bytes);
    }
}

static void assert_stack(struct rig *rig, uint64_t time_ns, const char *expected)
{
    struct location frames[8];
    char text[256] = "";
    const size_t count =
        v8_image_unwind(&rig->stepper, &rig->stack.bytes, time_ns, frames, ARRAY_SIZE(frames));
    for (size_t i = 0; i < count; i++) {
        const struct symbol *symbol = managed_names_find(&rig->names, frames[i]);
        const size_t length = strlen(text);
        snprintf(text + length, sizeof(text) - length, "%s%s:%u", i ? " " : "",
                 symbol ? symbol->name : "?", symbol ? symbol->line : 0);
        if (symbol)
            assert_string_equal(symbol->file, "/店/café.js");
    }
    assert_string_equal(text, expected);
}

static void reuse_closures(struct rig *rig)
{
    for (size_t i = 0; i < ARRAY_SIZE(rig->image.closures); i++)
        v8_image_set(&rig->image, rig->image.closures[i], rig->image.spare_shared);
}

/* The stack's frames get closures that were never seen, and cannot be read. */
static void run_new_closures(struct rig *rig)
{
    rig->stack.bytes.items[48 + 3] = rig->stack.bytes.items[96 + 3] = 1;
}

static void check_whole(struct rig *rig)
{
    assert_stack(rig, clock_now_ns(), WHOLE);
}

static void frames_have_names_scripts_lines_and_inlined_calls(void **state)
{
    (void)state;
    for_each_version(check_whole);
}

static void check_reused_closures(struct rig *rig)
{
    reuse_closures(rig);
    assert_stack(rig, clock_now_ns() - NS_PER_MS, "?:0 ?:0");
}

static void another_closure_in_its_place_gives_no_name(void **state)
{
    (void)state;
    for_each_version(check_reused_closures);
}

static void check_lasting_code(struct rig *rig)
{
    check_whole(rig);
    run_new_closures(rig);
    check_whole(rig);
}

static void code_that_was_there_before_and_after_needs_no_closure(void **state)
{
    (void)state;
    for_each_version(check_lasting_code);
}

static void check_replaced_code(struct rig *rig)
{
    check_whole(rig);
    const uint64_t time_ns = clock_now_ns();
    v8_image_set(&rig->image, rig->image.optimization_id, UINT64_C(8) << 32);
    v8_image_set(&rig->image, rig->image.optimized_shared, rig->image.spare_shared);
    assert_stack(rig, time_ns, "?:0 (anonymous café.js:5):5");
}

static void newer_code_at_the_same_address_does_not_name_an_older_stack(void **state)
{
    (void)state;
    for_each_version(check_replaced_code);
}

static void check_quick_reuse(struct rig *rig)
{
    check_whole(rig);
    const uint64_t time_ns = clock_now_ns();
    const struct v8_sighting seen = rig->stepper.history.codes.items[0].seen;
    v8_image_set(&rig->image, rig->image.optimization_id, UINT64_C(8) << 32);
    v8_image_set(&rig->image, rig->image.optimized_shared, rig->image.spare_shared);
    v8_image_set(&rig->image, rig->image.closures[0], rig->image.spare_shared);
    struct location frames[8];
    v8_image_unwind(&rig->stepper, &rig->stack.bytes, time_ns, frames, ARRAY_SIZE(frames));
    if (clock_now_ns() - seen.last_ns < 250 * NS_PER_MS) /* else the reuse was not quick */
        assert_null(managed_names_find(&rig->names, frames[0]));
}

static void nor_does_it_with_a_closure_of_its_own_in_the_old_ones_place(void **state)
{
    (void)state;
    for_each_version(check_quick_reuse);
}

static void check_exit(struct rig *rig)
{
    check_whole(rig);
    rig->image.bytes.count = 0;
    check_whole(rig);
    assert_stack(rig, clock_now_ns() + 2 * NS_PER_S, "?:0 ?:0");
}

static void the_last_stacks_of_a_process_that_is_gone_keep_their_names(void **state)
{
    (void)state;
    for_each_version(check_exit);
}

static bool read_constant(void *context, const char *symbol, int32_t *value)
{
    const int32_t *build = context;
    *value = strstr(symbol, "major")        ? build[0]
             : strstr(symbol, "minor")      ? build[1]
             : strstr(symbol, "TaggedSize") ? build[2]
                                            : 24;
    return true;
}

static void unknown_versions_and_compressed_pointers_are_declined(void **state)
{
    (void)state;
    struct v8_layout layout;
    assert_true(v8_layout_read(&layout, read_constant, (int32_t[]){11, 3, 8}));
    assert_false(v8_layout_read(&layout, read_constant, (int32_t[]){11, 3, 4}));
    assert_false(v8_layout_read(&layout, read_constant, (int32_t[]){9, 4, 8}));
    assert_int_equal(layout.major, 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_have_names_scripts_lines_and_inlined_calls),
        cmocka_unit_test(another_closure_in_its_place_gives_no_name),
        cmocka_unit_test(code_that_was_there_before_and_after_needs_no_closure),
        cmocka_unit_test(newer_code_at_the_same_address_does_not_name_an_older_stack),
        cmocka_unit_test(nor_does_it_with_a_closure_of_its_own_in_the_old_ones_place),
        cmocka_unit_test(the_last_stacks_of_a_process_that_is_gone_keep_their_names),
        cmocka_unit_test(unknown_versions_and_compressed_pointers_are_declined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "report/phrase.h"
#include "tests/support/fake_jvm.h"
#include "tests/support/unit.h"

#define FROM_SERVE "Shop.serve Shop.main native "

static int set_up(void **state)
{
    *state = fake_jvm_new();
    return 0;
}

static int tear_down(void **state)
{
    fake_jvm_free(*state);
    return 0;
}

static struct fake_jvm *attached(void **state)
{
    struct fake_jvm *fake = *state;
    struct error why;
    assert_int_equal(jvm_attach(&fake->process, fake->tables, &why), ATTACH_DONE);
    return fake;
}

/* Ends with "?" if the stack is not whole. */
static struct phrase stack_at(struct fake_jvm *fake, uint64_t time_ns, enum fake_jvm_code offset,
                              size_t sp_word)
{
    struct location frames[8];
    const struct unwind_result result =
        fake_jvm_unwind(fake, time_ns, fake->code + offset, sp_word, frames, ARRAY_SIZE(frames));
    struct phrase text = {0};
    for (size_t i = 0; i < result.count; i++) {
        const struct symbol *symbol = managed_names_find(&fake->names, frames[i]);
        phrase_add(&text, "%s ", symbol ? symbol->name : "native");
    }
    phrase_add(&text, "%s", result.end == UNWIND_REACHED_ENTRY ? "" : "?");
    return text;
}

static void a_site_gives_its_inlined_methods_without_glue(void **state)
{
    struct fake_jvm *fake = attached(state);
    assert_string_equal(stack_at(fake, 0, FAKE_AFTER_CALL, 0).text, "Shop.price " FROM_SERVE);
    assert_string_equal(stack_at(fake, 0, FAKE_AFTER_CALL + 1, 0).text, FROM_SERVE);
    assert_string_equal(fake->names.table.symbols.items->file, "com/shop/Shop.java");
    assert_int_equal(fake->names.table.symbols.items->line, 300);
}

static void a_frame_is_found_at_each_stage_of_its_making_and_unmaking(void **state)
{
    struct fake_jvm *fake = attached(state);
    const size_t at_bp = FAKE_JVM_FRAME_WORDS - 2, at_return = FAKE_JVM_FRAME_WORDS - 1;
    assert_string_equal(stack_at(fake, 0, FAKE_AT_ENTRY, at_return).text, FROM_SERVE);
    assert_string_equal(stack_at(fake, 0, FAKE_AT_SUB, at_bp).text, FROM_SERVE);
    assert_string_equal(stack_at(fake, 0, FAKE_AT_POP, at_bp).text, FROM_SERVE);
    assert_string_equal(stack_at(fake, 0, FAKE_AT_POLL, at_return).text, FROM_SERVE);
    assert_string_equal(stack_at(fake, 0, FAKE_AT_JUMP, at_return).text, FROM_SERVE);
    assert_string_equal(stack_at(fake, 0, FAKE_AT_RET, at_return).text, FROM_SERVE);
}

static void a_wrong_return_address_ends_the_stack(void **state)
{
    struct fake_jvm *fake = attached(state);
    fake->stack[FAKE_JVM_FRAME_WORDS - 1] = 0x1234;
    assert_string_equal(stack_at(fake, 0, FAKE_AFTER_CALL, 0).text, "Shop.price Shop.serve ?");
}

static void code_that_is_compiled_in_the_place_of_other_code_gets_its_own_name(void **state)
{
    struct fake_jvm *fake = attached(state);
    stack_at(fake, 0, FAKE_AFTER_CALL + 1, 0);
    fake_jvm_put(fake, fake->blob + 304, 2, 4);
    fake_jvm_put(fake, fake->blob + 112, fake->main_method, 8);
    assert_string_equal(stack_at(fake, NS_PER_S, FAKE_AFTER_CALL + 1, 0).text,
                        "Shop.main Shop.main native ");
}

static void what_was_read_outlasts_the_process(void **state)
{
    struct fake_jvm *fake = attached(state);
    stack_at(fake, 0, FAKE_AFTER_CALL, 0);
    fake->is_gone = true;
    assert_string_equal(stack_at(fake, 2 * NS_PER_S, FAKE_AFTER_CALL, 0).text,
                        "Shop.price " FROM_SERVE);
}

static void an_unknown_version_is_declined_once_it_has_started(void **state)
{
    struct fake_jvm *fake = *state;
    struct error why;
    fake_jvm_put(fake, fake->version_address, 26, 4);
    assert_int_equal(jvm_attach(&fake->process, fake->tables, &why), ATTACH_DECLINED);
    assert_non_null(strstr(why.message, "Java 26 is not"));
    fake_jvm_put(fake, fake->version_address, 25, 4); /* whose fields it lacks */
    assert_int_equal(jvm_attach(&fake->process, fake->tables, &why), ATTACH_DECLINED);
    fake_jvm_put(fake, fake->interpreter_address, 0, 8);
    assert_int_equal(jvm_attach(&fake->process, fake->tables, &why), ATTACH_LATER);
}

#define jvm_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        jvm_test(a_site_gives_its_inlined_methods_without_glue),
        jvm_test(a_frame_is_found_at_each_stage_of_its_making_and_unmaking),
        jvm_test(a_wrong_return_address_ends_the_stack),
        jvm_test(code_that_is_compiled_in_the_place_of_other_code_gets_its_own_name),
        jvm_test(what_was_read_outlasts_the_process),
        jvm_test(an_unknown_version_is_declined_once_it_has_started),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "runtimes/frames.h"
#include "runtimes/reader.h"
#include "symbols/export.h"
#include "tests/support/unit.h"

#define PAGE_ADDRESS 0x10000
#define NATIVE_MODULE 1

static char page[4096];

static bool read_page(void *context, uint64_t address, void *out, size_t size_bytes)
{
    (void)context;
    if (address < PAGE_ADDRESS || address + size_bytes > PAGE_ADDRESS + sizeof(page))
        return false;
    memcpy(out, page + (address - PAGE_ADDRESS), size_bytes);
    return true;
}

static void a_string_may_end_at_the_last_mapped_byte(void **state)
{
    (void)state;
    const struct target_memory memory = {read_page, NULL};
    const uint64_t address = PAGE_ADDRESS + sizeof(page) - 4;
    char text[64];
    memcpy(page + sizeof(page) - 4, "abc", 4);
    assert_true(target_string(&memory, address, text, sizeof(text)));
    assert_string_equal(text, "abc");
    assert_false(target_string(&memory, address, text, 3));
    page[sizeof(page) - 1] = 'd';
    assert_false(target_string(&memory, address, text, sizeof(text)));
    assert_string_equal(text, "");
    assert_int_equal(target_u64(&memory, address), 0);
}

static void import_record(void *context, const void *bytes, size_t size_bytes)
{
    struct error error;
    assert_int_equal(module_set_import(context, bytes, size_bytes, &error), 0);
}

static void names_survive_in_a_capture_and_files_keep_them_apart(void **state)
{
    (void)state;
    struct function_table *functions = function_table_new();
    struct module_set *written = module_set_new(NULL, NULL),
                      *read = module_set_new(functions, NULL);
    const struct module_identity identity = {.kind = MODULE_MANAGED, .path = "[python]"};
    struct managed_names names = {.module = module_set_add(written, &identity)};
    const struct location first = managed_names_add(&names, "__init__", "/app/a.py", 3);
    const struct location second = managed_names_add(&names, "__init__", "/app/b.py", 7);
    assert_int_equal(managed_names_add(&names, "__init__", "/app/a.py", 3).offset, first.offset);

    const struct module_sink sink = {import_record, read};
    module_export_identity(module_set_get(written, names.module), &sink);
    module_export_symbols(module_set_get(written, names.module), &names.table, &sink);
    struct module *module = module_set_get(read, names.module);
    assert_string_equal(module_function_at(module, first.offset).function->file, "/app/a.py");
    const struct function *function = module_function_at(module, second.offset).function;
    assert_string_equal(function->name, "__init__");
    assert_string_equal(function->file, "/app/b.py");
    assert_int_equal(function->line, 7);
    assert_ptr_equal(runtime_of_function(function), &python_frames);
    assert_false(function_is_runtime(function));
    managed_names_fini(&names);
    module_set_free(written);
    module_set_free(read);
    function_table_free(functions);
}

static void endless_functions_share_one_name(void **state)
{
    (void)state;
    struct managed_names names = {.module = 1};
    struct location last = {0};
    for (uint32_t line = 0; line < 250000; line++)
        last = managed_names_add(&names, "f", NULL, line);
    assert_int_equal(names.table.symbols.count, 200001);
    assert_string_equal(managed_names_find(&names, last)->name, "[too many functions]");
    assert_int_equal(managed_names_add(&names, "f", NULL, 5).offset, 5);
    managed_names_fini(&names);
}

static bool find_anywhere(void *context, uint64_t address, bool is_guess, struct unwind_code *code)
{
    (void)context, (void)is_guess;
    *code = (struct unwind_code){.location = {.module = NATIVE_MODULE, .offset = address}};
    return true;
}

static enum step_result stay_in_place(void *context, struct unwind_walk *walk,
                                      const struct unwind_code *code)
{
    if (*(const bool *)context)
        unwind_add_frame(walk, code->location);
    return STEP_DONE;
}

static void a_stepper_that_makes_no_progress_is_stopped(void **state)
{
    (void)state;
    const struct stack_copy copy = {.registers.valid = UNWIND_ALL_REGISTERS};
    struct location frames[8];
    for (int i = 0; i < 2; i++) {
        bool adds_frames = i;
        const struct unwind_result result = unwind_with(
            &copy, &(struct code_finder){find_anywhere, NULL},
            &(struct frame_stepper){stay_in_place, &adds_frames}, frames, ARRAY_SIZE(frames));
        assert_int_equal(result.end, UNWIND_TOO_DEEP);
        assert_int_equal(result.count, adds_frames ? ARRAY_SIZE(frames) : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_string_may_end_at_the_last_mapped_byte),
        cmocka_unit_test(names_survive_in_a_capture_and_files_keep_them_apart),
        cmocka_unit_test(endless_functions_share_one_name),
        cmocka_unit_test(a_stepper_that_makes_no_progress_is_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "symbols/export.h"

#include "tests/support/binaries.h"
#include "tests/support/unit.h"

#include <inttypes.h>

struct opened {
    struct function_table *functions;
    struct module_set *set;
    struct module *module;
};

/* NULL gives an empty set. */
static struct opened open_module(const char *name)
{
    struct opened opened = {.functions = function_table_new()};
    opened.set = module_set_new(opened.functions, NULL);
    char *path = name ? workshop_path(name) : NULL;
    if (path)
        opened.module = module_set_get(
            opened.set, module_set_add(opened.set, &(struct module_identity){.path = path}));
    free(path);
    return opened;
}

static void close_module(struct opened *opened)
{
    module_set_free(opened->set);
    function_table_free(opened->functions);
}

static struct function_range entry_of(const struct opened *opened, const char *file)
{
    return module_function_at(opened->module, objdump_offset(file, "entry"));
}

/* For each byte, its functions from the innermost out, one to a line. */
static char *list_frames(const struct opened *opened, struct function_range range)
{
    struct buffer text = {0};
    for (uint64_t offset = range.start_offset; offset < range.end_offset; offset++) {
        const struct function *functions[INLINED_DEPTH_LIMIT + 1];
        size_t count = module_inlined_at(opened->module, offset, functions);
        functions[count++] = module_function_at(opened->module, offset).function;
        for (size_t i = 0; i < count; i++) {
            buffer_bytes(&text, "\n", text.count != 0);
            buffer_bytes(&text, functions[i]->name, strlen(functions[i]->name));
        }
    }
    buffer_u8(&text, 0);
    return (char *)text.items;
}

static void every_byte_has_the_frames_that_addr2line_gives(void **state)
{
    (void)state;
    static const char *const ways[] = {"gcc -gdwarf-4", "gcc -gdwarf-5", "gcc -g -gz", "gcc -g1",
                                       "clang -gdwarf-4"};
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        workshop_run("%s -O2 -fPIC -shared $FIXTURES/inlined.c -o lib.so", ways[i]);
        struct opened opened = open_module("lib.so");
        const struct function_range range = entry_of(&opened, "lib.so");
        char *found = list_frames(&opened, range);
        char *wanted = workshop_output("printf '%%x\\n' $(seq %" PRIu64 " %" PRIu64
                                       ") | addr2line -if -e lib.so | sed -n 'p;n'",
                                       range.start_offset, range.end_offset - 1);
        assert_non_null(strstr(wanted, "innermost\nleft\nright\nentry"));
        assert_string_equal(found, wanted);
        free(found);
        free(wanted);
        close_module(&opened);
    }
}

static void cxx_names_have_their_scopes_and_artificial_wrappers_are_left_out(void **state)
{
    (void)state;
    workshop_run("g++ -O2 -g -fPIC -shared $FIXTURES/scopes.cc -o lib.so");
    struct opened opened = open_module("lib.so");
    char *found = list_frames(&opened, entry_of(&opened, "lib.so"));
    assert_non_null(
        strstr(found, "store::(anonymous namespace)::Table::insert\nentry::{lambda}\nentry"));
    free(found);
    close_module(&opened);
}

static void import_record(void *set, const void *bytes, size_t size_bytes)
{
    struct error error;
    assert_int_equal(module_set_import(set, bytes, size_bytes, &error), 0);
}

static void a_capture_keeps_them_without_the_file(void **state)
{
    (void)state;
    workshop_run("gcc -O2 -g -fPIC -shared $FIXTURES/inlined.c -o lib.so");
    struct opened local = open_module("lib.so"), saved = open_module(NULL);
    const struct function_range range = entry_of(&local, "lib.so");
    char *wanted = list_frames(&local, range);
    struct map offsets = {0};
    for (uint64_t offset = range.start_offset; offset < range.end_offset; offset++)
        map_set(&offsets, offset, 1);
    const struct module_sink sink = {import_record, saved.set};
    module_export_identity(local.module, &sink);
    module_export_names(local.module, &offsets, false, &sink);
    workshop_run("rm lib.so");

    saved.module = module_set_get(saved.set, 1);
    char *found = list_frames(&saved, range);
    assert_string_equal(found, wanted);
    const struct function *left =
        function_table_add(saved.functions, &(struct function){.name = "left", .module = "lib.so"});
    char *line = workshop_output("grep -n 'void left' $FIXTURES/inlined.c");
    assert_int_equal(left->line, strtoul(line, NULL, 10));
    assert_non_null(strstr(left->file, "inlined.c"));
    free(line);
    free(found);
    free(wanted);
    map_fini(&offsets);
    close_module(&saved);
    close_module(&local);
}

static void a_damaged_record_is_refused(void **state)
{
    (void)state;
    struct opened opened = open_module("missing");
    static const uint8_t shares_with_nothing[] = {7, 1, 16, 1, 1};
    static const uint8_t too_deep[] = {7, 1, 16, 0, INLINED_DEPTH_LIMIT + 1};
    static const uint8_t cut_off[] = {7, 1, 16, 0, 2, 'f', 0, 0, 0, 'g'};
    struct error error;
    assert_true(module_set_import(opened.set, shares_with_nothing, 5, &error) < 0);
    assert_true(module_set_import(opened.set, too_deep, sizeof(too_deep), &error) < 0);
    assert_true(module_set_import(opened.set, cut_off, sizeof(cut_off), &error) < 0);
    close_module(&opened);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        workshop_test(every_byte_has_the_frames_that_addr2line_gives),
        workshop_test(cxx_names_have_their_scopes_and_artificial_wrappers_are_left_out),
        workshop_test(a_capture_keeps_them_without_the_file),
        workshop_test(a_damaged_record_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

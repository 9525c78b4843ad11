#include "output/json/json.h"
#include "tests/support/unit.h"

static void values_nest_and_any_bytes_become_valid_text(void **state)
{
    (void)state;
    char *text;
    size_t size_bytes;
    struct json json = {.out = open_memstream(&text, &size_bytes)};
    json_open_object(&json, NULL);
    json_open_array(&json, "none");
    json_close_array(&json);
    json_open_array(&json, "rows");
    json_open_object(&json, NULL);
    json_uint(&json, "a", UINT64_MAX);
    json_int(&json, "b", -2);
    json_string(&json, "c", NULL);
    json_close_object(&json);
    json_bool(&json, NULL, true);
    json_close_array(&json);
    json_string(&json, "name", "\"\\\n\x7f\xc2\x9b é\xed\xa0\x80\xc3");
    json_close_object(&json);
    fclose(json.out);
    assert_string_equal(text, "{\n"
                              "  \"none\": [],\n"
                              "  \"rows\": [\n"
                              "    {\"a\": 18446744073709551615, \"b\": -2, \"c\": null},\n"
                              "    true\n"
                              "  ],\n"
                              "  \"name\": \"\\\"\\\\\\u000a\\u007f\\u009b é"
                              "\\ufffd\\ufffd\\ufffd\\ufffd\"\n"
                              "}\n");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_nest_and_any_bytes_become_valid_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/unicode.h"
#include "tests/support/unit.h"

#include <iconv.h>

/* The length, or 0 if the C library refuses the character. */
static size_t convert(iconv_t converter, uint32_t code_point, char out[UTF8_MAX_BYTES])
{
    char *in = (char *)&code_point;
    size_t in_bytes = sizeof(code_point), room_bytes = UTF8_MAX_BYTES;
    iconv(converter, &in, &in_bytes, &out, &room_bytes);
    return UTF8_MAX_BYTES - room_bytes;
}

static void every_character_is_converted_as_by_the_c_library(void **state)
{
    (void)state;
    iconv_t to_utf8 = iconv_open("UTF-8", "UTF-32LE");
    iconv_t to_utf16[] = {iconv_open("UTF-16LE", "UTF-32LE"), iconv_open("UTF-16BE", "UTF-32LE")};
    for (uint32_t code_point = 0; code_point <= 0x110000; code_point++) {
        char expected[UTF8_MAX_BYTES], units[UTF8_MAX_BYTES], got[UTF8_MAX_BYTES];
        const size_t length = convert(to_utf8, code_point, expected);
        assert_int_equal(unicode_to_utf8(code_point, got), length);
        assert_memory_equal(got, expected, length);

        const bool is_big_endian = code_point % 3 == 0;
        const size_t size_bytes = convert(to_utf16[is_big_endian], code_point, units);
        const struct utf16_progress done = utf16_to_utf8(units, size_bytes, is_big_endian, got);
        assert_int_equal(done.read_bytes, size_bytes);
        assert_int_equal(done.written_bytes, length);
        assert_memory_equal(got, expected, length);
    }
    iconv_close(to_utf8);
    iconv_close(to_utf16[0]);
    iconv_close(to_utf16[1]);
}

static void assert_stops_after_one(const char *units, size_t size_bytes, bool is_malformed)
{
    char out[16];
    const struct utf16_progress done = utf16_to_utf8(units, size_bytes, true, out);
    assert_int_equal(done.read_bytes, 2);
    assert_int_equal(done.written_bytes, 1);
    assert_int_equal(done.is_malformed, is_malformed);
}

static void a_cut_character_waits_and_a_lone_surrogate_is_malformed(void **state)
{
    (void)state;
    assert_stops_after_one("\0x\0", 3, false);
    assert_stops_after_one("\0x\xd8\x3d\xde", 5, false);
    assert_stops_after_one("\0x\xd8\x3d\0y", 6, true);
    assert_stops_after_one("\0x\xde\x01\0y", 6, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_character_is_converted_as_by_the_c_library),
        cmocka_unit_test(a_cut_character_waits_and_a_lone_surrogate_is_malformed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "input/perf_text/lines.h"

#include "base/buffer.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

struct result {
    struct buffer text; /* each line with a '|' after it */
    enum text_ending ending;
    int failure;
};

static struct result read_source(const struct text_source *source)
{
    struct result result = {0};
    struct text_lines *lines = text_lines_new(source);
    for (struct text_span line; text_lines_next(lines, &line);) {
        buffer_bytes(&result.text, line.next, text_length(line));
        buffer_bytes(&result.text, "|", 1);
    }
    buffer_string(&result.text, "");
    result.ending = text_lines_ending(lines, &result.failure);
    text_lines_free(lines);
    return result;
}

/* What follows the head comes from a file descriptor. */
static struct result read_split(const void *bytes, size_t size_bytes, size_t head_bytes)
{
    const int fd = memfd_create("rest", MFD_CLOEXEC);
    assert_int_equal(pwrite(fd, (const char *)bytes + head_bytes, size_bytes - head_bytes, 0),
                     size_bytes - head_bytes);
    const struct result result =
        read_source(&(struct text_source){.head = bytes, .head_bytes = head_bytes, .rest_fd = fd});
    close(fd);
    return result;
}

static void assert_reads(const void *bytes, size_t size_bytes, const char *expected,
                         enum text_ending ending)
{
    for (size_t head_bytes = 2; head_bytes <= size_bytes;
         head_bytes += 1 + head_bytes / 100 * size_bytes / 3) {
        struct result result = read_split(bytes, size_bytes, head_bytes);
        assert_true(strcmp((const char *)result.text.items, expected) == 0);
        assert_int_equal(result.ending, ending);
        vec_fini(&result.text);
    }
}

static void add_gzip_member(struct buffer *out, const void *bytes, size_t size_bytes)
{
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)size_bytes};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, size_bytes);
    stream.next_out = buffer_room(out, stream.avail_out);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    out->count += stream.total_out;
    deflateEnd(&stream);
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void test_line_endings_and_the_mark_are_dropped(void **state)
{
    (void)state;
    assert_reads(BYTES("\xef\xbb\xbfone \r\n\n two\t\n"), "one|| two|", TEXT_WHOLE);
    assert_reads(BYTES("one\rtwo\r"), "one|two|", TEXT_WHOLE);
    assert_reads(BYTES("1\xc2\xa0\xc2\xa0\xc2\xb5s\xc2\xa0\n"), "1  \xc2\xb5s|", TEXT_WHOLE);
    assert_reads(BYTES("one\ntw"), "one|tw|", TEXT_NO_NEWLINE);
}

static void test_utf16_becomes_utf8(void **state)
{
    (void)state;
    const char *expected = "x\xc3\xb6\xe2\x82\xac\xf0\x9f\x98\x80|";
    assert_reads(BYTES("\xff\xfex\0\xf6\0\xac\x20\x3d\xd8\0\xde\r\0\n\0"), expected, TEXT_WHOLE);
    assert_reads(BYTES("\xfe\xff\0x\0\xf6\x20\xac\xd8\x3d\xde\0\0\n"), expected, TEXT_WHOLE);
}

static void test_a_lone_surrogate_ends_the_text_with_an_error(void **state)
{
    (void)state;
    assert_reads(BYTES("\xff\xfex\0\n\0\x3d\xd8y\0\n\0"), "x|", TEXT_READ_FAILED);
    assert_reads(BYTES("\xfe\xff\0x\0\n\xde\0\0y\0\n"), "x|", TEXT_READ_FAILED);
}

static void test_gzip_members_are_joined(void **state)
{
    (void)state;
    struct buffer packed = {0};
    add_gzip_member(&packed, BYTES("one\ntw"));
    add_gzip_member(&packed, BYTES(""));
    add_gzip_member(&packed, BYTES("o\n"));
    assert_reads(packed.items, packed.count, "one|two|", TEXT_WHOLE);
    assert_reads(packed.items, packed.count - 1, "one|two|", TEXT_GZIP_CUT);
    packed.items[packed.count - 5] ^= 1; /* of the checksum */
    assert_reads(packed.items, packed.count, "one|two|", TEXT_GZIP_DAMAGED);
    vec_fini(&packed);
}

static void add_run(struct buffer *out, char letter, size_t count)
{
    memset(buffer_room(out, count), letter, count);
    out->count += count;
}

static void test_a_long_line_is_cut_and_the_next_is_whole(void **state)
{
    (void)state;
    static const size_t lengths[] = {TEXT_LINE_LIMIT_BYTES - 1, TEXT_LINE_LIMIT_BYTES + 1,
                                     3 * TEXT_LINE_LIMIT_BYTES + 5};
    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
        struct buffer text = {0};
        add_run(&text, 'x', lengths[i]);
        buffer_bytes(&text, BYTES("\nnext\n"));
        struct result result = read_split(text.items, text.count, 1000);
        assert_string_equal(result.text.items + min_u64(lengths[i], TEXT_LINE_LIMIT_BYTES),
                            "|next|");
        vec_fini(&result.text);
        vec_fini(&text);
    }
}

static enum text_ending ending_of_repeated(const char *line, size_t *read_bytes)
{
    struct buffer text = {0}, packed = {0};
    while (text.count < 8 * MIB)
        buffer_bytes(&text, line, strlen(line));
    add_gzip_member(&packed, text.items, text.count);
    struct result result = read_split(packed.items, packed.count, packed.count);
    *read_bytes = result.text.count;
    vec_fini(&result.text);
    vec_fini(&packed);
    vec_fini(&text);
    return result.ending;
}

static void test_unpacking_is_bounded_but_takes_the_dullest_trace(void **state)
{
    (void)state;
    size_t read_bytes;
    assert_int_equal(ending_of_repeated("\t          401136 f\n", &read_bytes), TEXT_WHOLE);
    assert_true(read_bytes >= 8 * MIB);
    assert_int_equal(ending_of_repeated("\n\n\n\n\n\n\n\n", &read_bytes), TEXT_GZIP_TOO_DENSE);
    assert_true(read_bytes < 3 * MIB);
}

static void test_a_failed_read_is_not_an_end(void **state)
{
    (void)state;
    const int fd = open("/", O_RDONLY | O_CLOEXEC);
    struct result result = read_source(
        &(struct text_source){.head = (const uint8_t *)"a\n", .head_bytes = 2, .rest_fd = fd});
    assert_int_equal(result.ending, TEXT_READ_FAILED);
    assert_int_equal(result.failure, EISDIR);
    vec_fini(&result.text);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_line_endings_and_the_mark_are_dropped),
        cmocka_unit_test(test_utf16_becomes_utf8),
        cmocka_unit_test(test_a_lone_surrogate_ends_the_text_with_an_error),
        cmocka_unit_test(test_gzip_members_are_joined),
        cmocka_unit_test(test_a_long_line_is_cut_and_the_next_is_whole),
        cmocka_unit_test(test_unpacking_is_bounded_but_takes_the_dullest_trace),
        cmocka_unit_test(test_a_failed_read_is_not_an_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

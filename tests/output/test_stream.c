#include "base/buffer.h"
#include "base/map.h"
#include "output/fxt/stream.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORDS (700 * 1000)

/* Parts that compress well alternate with ones that do not at all. */
static uint64_t word_at(uint64_t index)
{
    return index / 200000 % 2 ? hash_u64(hash_u64(index)) : index % 7;
}

static int write_words(int fd, bool gzip, uint32_t jobs, uint64_t count)
{
    struct stream stream;
    stream_init(&stream, fd, gzip, jobs);
    for (uint64_t i = 0; i < count; i++) {
        stream_reserve(&stream, sizeof(i));
        stream.next = mempcpy(stream.next, &(uint64_t){word_at(i)}, sizeof(i));
    }
    return stream_finish(&stream);
}

static struct buffer written(bool gzip, uint32_t jobs, uint64_t count)
{
    const int fd = memfd_create("stream", 0);
    assert_int_equal(write_words(fd, gzip, jobs, count), 0);
    struct buffer file = {0};
    const size_t size_bytes = (size_t)lseek(fd, 0, SEEK_END);
    assert_int_equal(pread(fd, buffer_room(&file, size_bytes), size_bytes, 0), size_bytes);
    file.count = size_bytes;
    close(fd);
    return file;
}

static void assert_words(const uint64_t *words, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        assert_true(words[i] == word_at(i));
}

static void plain_bytes_arrive_in_order(void **state)
{
    (void)state;
    struct buffer file = written(false, 0, WORDS);
    assert_int_equal(file.count, WORDS * sizeof(uint64_t));
    assert_words((const uint64_t *)file.items, WORDS);
    vec_fini(&file);
}

static void gzip_is_one_member_whatever_the_jobs(void **state)
{
    (void)state;
    const uint64_t counts[] = {0, STREAM_CHUNK_BYTES / sizeof(uint64_t), WORDS};
    uint64_t *words = xcalloc(WORDS, sizeof(*words));
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        struct buffer one = written(true, 1, counts[i]), many = written(true, 99, counts[i]);
        assert_int_equal(one.count, many.count);
        assert_memory_equal(one.items, many.items, one.count);
        size_t member_bytes;
        assert_int_equal(libdeflate_gzip_decompress_ex(inflater, one.items, one.count, words,
                                                       counts[i] * sizeof(*words), &member_bytes,
                                                       NULL),
                         LIBDEFLATE_SUCCESS);
        assert_int_equal(member_bytes, one.count);
        assert_words(words, counts[i]);
        vec_fini(&one);
        vec_fini(&many);
    }
    libdeflate_free_decompressor(inflater);
    free(words);
}

static void a_closed_pipe_is_an_error(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    assert_int_equal(write_words(ends[1], false, 1, WORDS), -EPIPE);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_bytes_arrive_in_order),
        cmocka_unit_test(gzip_is_one_member_whatever_the_jobs),
        cmocka_unit_test(a_closed_pipe_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

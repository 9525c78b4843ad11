/* zlib's inflate is the judge. */
#include "base/alloc.h"
#include "output/fxt/huffman.h"
#include "output/fxt/word_deflate.h"
#include "tests/support/unit.h"

#include <string.h>
#include <zlib.h>

#define WORDS 32768
#define BYTES (WORDS * sizeof(uint64_t))

static uint64_t words[WORDS];

/* Gives the packed size, having checked the bytes unless that is 0. */
static size_t round_trip(struct word_deflater *deflater, size_t size_bytes)
{
    static uint8_t packed[BYTES], unpacked[BYTES + 1];
    const size_t packed_bytes = word_deflate(deflater, (const uint8_t *)words, size_bytes, packed);
    if (!packed_bytes)
        return 0;
    z_stream inflater = {.next_in = packed,
                         .avail_in = (uInt)packed_bytes,
                         .next_out = unpacked,
                         .avail_out = sizeof(unpacked)};
    assert_int_equal(inflateInit2(&inflater, -MAX_WBITS), Z_OK);
    assert_int_equal(inflate(&inflater, Z_SYNC_FLUSH), Z_OK);
    assert_int_equal(inflater.data_type, 128); /* between two blocks, with no bit left over */
    assert_int_equal(inflater.total_out, size_bytes);
    assert_memory_equal(unpacked, words, size_bytes);
    inflateEnd(&inflater);
    return packed_bytes;
}

static uint64_t next_random(uint64_t *seed)
{
    return (*seed = *seed * UINT64_C(6364136223846793005) + 1442695040888963407) >> 24;
}

/* Now and then a long pause, or a word that shifts the events after it. */
static void write_events(uint64_t seed, uint64_t names)
{
    uint64_t time_ns = next_random(&seed) << 10;
    for (size_t i = 0; i < WORDS; i++) {
        const uint64_t choice = next_random(&seed);
        words[i] = choice & 1 ? 0x30024 : (choice >> 8) % names << 48 | 0x20024;
        if (choice % 97 == 0)
            words[i] = seed;
        else if (i + 1 < WORDS)
            words[++i] = time_ns += choice % 89 ? choice % 20 : choice >> (choice >> 8) % 40;
    }
}

static void events_come_back_from_a_third_of_their_size(void **state)
{
    (void)state;
    struct word_deflater *deflater = word_deflater_new(BYTES);
    for (uint64_t seed = 0; seed < 40; seed++) {
        write_events(seed, 1 + seed * seed / 4);
        assert_in_range(round_trip(deflater, BYTES - 8 * seed), 1, BYTES / 3);
    }
    memset(words, 0, sizeof(words));
    assert_in_range(round_trip(deflater, BYTES), 1, BYTES / 16);
    word_deflater_free(deflater);
}

static void other_data_is_left_to_zlib(void **state)
{
    (void)state;
    struct word_deflater *deflater = word_deflater_new(BYTES);
    write_events(1, 10);
    assert_int_equal(round_trip(deflater, 64), 0);
    assert_int_equal(round_trip(deflater, BYTES - 1), 0);
    for (uint64_t i = 0, seed = 1; i < WORDS; i++)
        words[i] = next_random(&seed);
    assert_int_equal(round_trip(deflater, BYTES), 0);
    word_deflater_free(deflater);
}

static void a_code_is_complete_and_short_however_skewed_the_counts(void **state)
{
    (void)state;
    uint32_t fibonacci[40] = {1, 1};
    for (size_t i = 2; i < ARRAY_SIZE(fibonacci); i++)
        fibonacci[i] = fibonacci[i - 1] + fibonacci[i - 2];
    struct huffman_code codes[ARRAY_SIZE(fibonacci)];
    huffman_build(fibonacci, ARRAY_SIZE(fibonacci), codes);
    uint32_t covered = 0;
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        assert_in_range(codes[i].width, 1, 15);
        covered += 1U << (15 - codes[i].width);
    }
    assert_int_equal(covered, 1 << 15);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_back_from_a_third_of_their_size),
        cmocka_unit_test(other_data_is_left_to_zlib),
        cmocka_unit_test(a_code_is_complete_and_short_however_skewed_the_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

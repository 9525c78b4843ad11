#include "perf/file/order.h"

#include "tests/support/perf_bytes.h"
#include "tests/support/unit.h"

#include <errno.h>

#define SAMPLE_BYTES 48

struct reading {
    VEC(struct perf_origin) origins; /* with the times by which they were ordered */
    uint64_t last_period;
    uint64_t bad_records;
    enum perf_read_end end;
};

static void note(void *context, const struct perf_file_event *event,
                 const struct perf_record *record, uint64_t order_ns)
{
    (void)event;
    struct reading *reading = context;
    *vec_add(&reading->origins) = record->origin;
    vec_last(&reading->origins)->time_ns = order_ns;
    if (record->type == PERF_RECORD_SAMPLE)
        reading->last_period = record->sample.period;
}

/* From a copy of that very size, so that the sanitizers see a read past its end. */
static struct reading read_part(struct buffer bytes, size_t size_bytes)
{
    uint8_t *copy = memcpy(xmalloc(size_bytes), bytes.items, size_bytes);
    struct perf_file file;
    struct error error;
    assert_int_equal(perf_file_init(&file, copy, size_bytes, "input", &error), 0);
    struct perf_reader reader = perf_reader_over(&file);
    struct reading reading = {0};
    reading.bad_records = perf_read_in_order(
        &reader, &(struct perf_ordered_sink){.add = note, .context = &reading}, NULL);
    reading.end = reader.end;
    perf_reader_fini(&reader);
    perf_file_fini(&file);
    free(copy);
    return reading;
}

static struct reading read_and_free(struct buffer bytes)
{
    const struct reading reading = read_part(bytes, bytes.count);
    vec_fini(&bytes);
    return reading;
}

static struct perf_bytes ticks(uint64_t count)
{
    struct perf_bytes file = {0};
    perf_bytes_event(&file, PERF_TYPE_SOFTWARE, 0, USUAL_FIELDS);
    for (uint64_t i = 1; i <= count; i++)
        perf_bytes_sample(&file, 1, i, 0, 7, NULL, 0);
    return file;
}

static void assert_ticks(struct reading reading, uint64_t count, enum perf_read_end end)
{
    assert_int_equal(reading.origins.count, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(reading.origins.items[i].time_ns, i + 1);
    assert_int_equal(reading.end, end);
    vec_fini(&reading.origins);
}

static void assert_refused(struct buffer bytes, int code, const char *words)
{
    struct perf_file file;
    struct error error;
    assert_int_equal(perf_file_init(&file, bytes.items, bytes.count, "input", &error), -code);
    assert_non_null(strstr(error.message, words));
    perf_file_fini(&file);
    vec_fini(&bytes);
}

static void attrs_of_any_size_are_read_in_both_modes(void **state)
{
    (void)state;
    struct perf_bytes file = ticks(3);
    for (file.attr_bytes = PERF_ATTR_SIZE_VER0; file.attr_bytes <= 512; file.attr_bytes += 8) {
        assert_ticks(read_and_free(perf_bytes_as_file(&file)), 3, PERF_READ_WHOLE);
        assert_ticks(read_and_free(perf_bytes_as_pipe(&file)), 3, PERF_READ_WHOLE);
    }
    perf_bytes_fini(&file);
}

static void each_event_has_its_own_layout(void **state)
{
    (void)state;
    struct perf_bytes file = ticks(1);
    const uint64_t fields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD;
    const uint64_t id = perf_bytes_event(&file, PERF_TYPE_SOFTWARE, 1, fields);
    perf_bytes_record(&file, PERF_RECORD_SAMPLE, 0, WORDS(id, 2, 99));
    perf_bytes_record(&file, PERF_RECORD_SAMPLE, 0, WORDS(id, 3));
    perf_bytes_record(&file, PERF_RECORD_SAMPLE, 0, WORDS(id + 1, 4, 99));
    const struct reading reading = read_and_free(perf_bytes_as_file(&file));
    assert_int_equal(reading.last_period, 99);
    assert_int_equal(reading.bad_records, 2);
    assert_ticks(reading, 2, PERF_READ_WHOLE);
    perf_bytes_fini(&file);
}

static void a_plain_head_reads_as_the_parser_does(void **state)
{
    (void)state;
    static const uint64_t bits[] = {PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP,   PERF_SAMPLE_TID,
                                    PERF_SAMPLE_TIME,       PERF_SAMPLE_ADDR, PERF_SAMPLE_ID,
                                    PERF_SAMPLE_STREAM_ID,  PERF_SAMPLE_CPU,  PERF_SAMPLE_PERIOD,
                                    PERF_SAMPLE_RAW};
    for (uint32_t choice = 0; choice < 1U << ARRAY_SIZE(bits); choice++) {
        struct perf_event_attr attr = {0};
        uint64_t words[ARRAY_SIZE(bits) + 1];
        size_t count = 1;
        for (size_t i = 0; i < ARRAY_SIZE(bits); i++) {
            if (!(choice >> i & 1))
                continue;
            attr.sample_type |= bits[i];
            words[count++] = bits[i] == PERF_SAMPLE_ID ? PAIR(13, 0) : PAIR(13 - i, i);
        }
        words[0] = PERF_RECORD_SAMPLE | (uint64_t)count * sizeof(*words) << 48;
        const struct cursor bytes = cursor_over(words, count * sizeof(*words));
        const struct sample_head head = sample_head_of(&attr);
        struct perf_record quick = {0}, parsed;
        assert_true(head.is_plain && sample_head_parse(&head, &bytes, &quick));
        assert_true(perf_record_parse(&attr, bytes, &parsed));
        assert_memory_equal(&quick.origin, &parsed.origin, offsetof(struct perf_origin, cpu) + 4);
        assert_memory_equal(&quick.sample, &parsed.sample, offsetof(struct perf_sample, counters));
        assert_int_equal(cursor_left(&quick.sample.raw), cursor_left(&parsed.sample.raw));
    }
}

static void rounds_are_merged_and_equal_times_keep_their_order(void **state)
{
    (void)state;
    struct perf_bytes file = ticks(0);
    /* Time, CPU and the place in the order; 0 ends a round. */
    static const uint32_t samples[][3] = {{10, 0, 1}, {40, 0, 5}, {20, 1, 2}, {0}, {50, 0, 7},
                                          {20, 1, 3}, {30, 1, 4}, {40, 1, 6}, {0}, {60, 1, 8}};
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        if (samples[i][0])
            perf_bytes_sample(&file, 1, samples[i][0], samples[i][1], samples[i][2], NULL, 0);
        else
            perf_bytes_end_round(&file);
    struct reading reading = read_and_free(perf_bytes_as_file(&file));
    assert_int_equal(reading.origins.count, 8);
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(reading.origins.items[i].tid, i + 1);
    vec_fini(&reading.origins);
    perf_bytes_fini(&file);
}

static void records_may_straddle_compressed_ones_of_either_type(void **state)
{
    (void)state;
    static const size_t steps_bytes[] = {1001, 400000};
    for (uint32_t i = 0; i < 4; i++) {
        struct perf_bytes file = ticks(100000);
        perf_bytes_compress(&file, i % 2 ? PERF_TOOL_COMPRESSED : PERF_TOOL_COMPRESSED2,
                            steps_bytes[i / 2]);
        assert_ticks(read_and_free(perf_bytes_as_file(&file)), 100000, PERF_READ_WHOLE);
        perf_bytes_fini(&file);
    }
}

static void every_cut_leaves_the_records_before_it(void **state)
{
    (void)state;
    struct perf_bytes file = ticks(5);
    for (int is_pipe = 0; is_pipe < 2; is_pipe++) {
        struct buffer bytes = is_pipe ? perf_bytes_as_pipe(&file) : perf_bytes_as_file(&file);
        for (size_t kept = 0; kept < file.records.count; kept++)
            assert_ticks(read_part(bytes, bytes.count - file.records.count + kept),
                         kept / SAMPLE_BYTES,
                         is_pipe && kept % SAMPLE_BYTES == 0 ? PERF_READ_WHOLE : PERF_READ_CUT);
        vec_fini(&bytes);
    }
    perf_bytes_fini(&file);
}

static void cut_or_damaged_compression_leaves_the_blocks_before_it(void **state)
{
    (void)state;
    struct perf_bytes file = ticks(300);
    perf_bytes_compress(&file, PERF_TOOL_COMPRESSED2, (size_t)100 * SAMPLE_BYTES);
    struct buffer bytes = perf_bytes_as_pipe(&file);
    assert_ticks(read_part(bytes, bytes.count - 20), 200, PERF_READ_CUT);
    vec_fini(&bytes);
    perf_bytes_record(&file, PERF_TOOL_COMPRESSED, 0, WORDS(UINT64_MAX));
    assert_ticks(read_and_free(perf_bytes_as_pipe(&file)), 300, PERF_READ_DAMAGED);
    perf_bytes_fini(&file);
}

/* The version of the folder's layout is 0 for --kcore, and 1 where the samples lie elsewhere. */
static void the_first_file_of_a_threaded_recording_is_refused(void **state)
{
    (void)state;
    for (uint64_t version = 0; version < 2; version++) {
        struct perf_bytes file = ticks(1);
        perf_bytes_record(&file, PERF_TOOL_FEATURE, 0, WORDS(24, version));
        struct buffer bytes = perf_bytes_as_pipe(&file);
        struct perf_file opened;
        struct error error = {""};
        const int status = perf_file_init(&opened, bytes.items, bytes.count, "input", &error);
        assert_int_equal(status != 0, version);
        assert_int_equal(strstr(error.message, "--threads") != NULL, version);
        perf_file_fini(&opened);
        vec_fini(&bytes);
        perf_bytes_fini(&file);
    }
}

static void the_counts_of_perf_stat_are_refused(void **state)
{
    (void)state;
    struct perf_bytes file = ticks(0);
    perf_bytes_record(&file, 75, 0, WORDS(0));
    struct buffer bytes = perf_bytes_as_pipe(&file);
    struct perf_file opened;
    struct error error;
    assert_int_not_equal(perf_file_init(&opened, bytes.items, bytes.count, "input", &error), 0);
    assert_non_null(strstr(error.message, "perf stat record"));
    perf_file_fini(&opened);
    vec_fini(&bytes);
    perf_bytes_fini(&file);
}

/* Each 15 bytes unpack to a record of 64 KiB, which is tighter than perf packs its largest. */
static void unpacking_goes_beyond_real_use(void **state)
{
    (void)state;
    struct perf_bytes file = ticks(1);
    struct buffer frame = {0};
    buffer_bytes(&frame, "\x28\xb5\x2f\xfd\x00\x38", 6);
    for (int i = 0; i < 4000; i++) {
        buffer_bytes(&frame, "\x40\0\0", 3); /* a raw block: a record's header, */
        buffer_u64(&frame, PERF_TOOL_FINISHED_INIT | UINT64_C(0xfff8) << 48);
        buffer_bytes(&frame, "\x82\xff\x07\0", 4); /* and a run of 0xfff0 zeros */
    }
    perf_bytes_record(&file, PERF_TOOL_COMPRESSED, 0, frame.items, frame.count);
    assert_ticks(read_and_free(perf_bytes_as_pipe(&file)), 1, PERF_READ_WHOLE);
    vec_fini(&frame);
    perf_bytes_fini(&file);
}

static void other_kinds_and_broken_headers_are_refused_by_name(void **state)
{
    (void)state;
    struct perf_bytes file = ticks(1);
    struct buffer bytes = perf_bytes_as_file(&file);
    memcpy(bytes.items, "2ELIFREP", 8);
    assert_refused(bytes, ENOTSUP, "byte-swapped");
    bytes = perf_bytes_as_file(&file);
    memcpy(bytes.items, "PERFFILE", 8);
    assert_refused(bytes, ENOTSUP, "Linux 3.3");
    for (size_t size_bytes = 8; size_bytes < 200; size_bytes++) {
        bytes = perf_bytes_as_file(&file);
        bytes.count = size_bytes;
        assert_refused(bytes, EINVAL, "cut off or damaged");
    }
    while (file.events.count <= 65536)
        perf_bytes_event(&file, PERF_TYPE_SOFTWARE, 0, USUAL_FIELDS);
    assert_refused(perf_bytes_as_pipe(&file), EFBIG, "65,536 events");
    perf_bytes_fini(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attrs_of_any_size_are_read_in_both_modes),
        cmocka_unit_test(each_event_has_its_own_layout),
        cmocka_unit_test(a_plain_head_reads_as_the_parser_does),
        cmocka_unit_test(rounds_are_merged_and_equal_times_keep_their_order),
        cmocka_unit_test(records_may_straddle_compressed_ones_of_either_type),
        cmocka_unit_test(every_cut_leaves_the_records_before_it),
        cmocka_unit_test(cut_or_damaged_compression_leaves_the_blocks_before_it),
        cmocka_unit_test(the_first_file_of_a_threaded_recording_is_refused),
        cmocka_unit_test(the_counts_of_perf_stat_are_refused),
        cmocka_unit_test(unpacking_goes_beyond_real_use),
        cmocka_unit_test(other_kinds_and_broken_headers_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

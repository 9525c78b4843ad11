#include "capture/reader.h"

#include "capture/event_codec.h"
#include "tests/support/memory_capture.h"
#include "tests/support/random_events.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define SAMPLE_CHUNKS 3
#define SAMPLE_CHUNK_EVENTS 10

struct outcome {
    uint64_t events;
    uint64_t losses;
    uint64_t lost_events;
    struct remarks remarks;
};

static struct capture_reader *open_bytes(const struct buffer *file, const struct notifier *notifier)
{
    struct capture_reader *reader = NULL;
    struct error error;
    assert_int_equal(
        capture_reader_new(file->items, file->count, "test.cap", notifier, &reader, &error), 0);
    return reader;
}

static struct outcome read_all(const struct buffer *file)
{
    struct outcome outcome = {0};
    const struct notifier notifier = remarks_notifier(&outcome.remarks);
    struct capture_reader *reader = open_bytes(file, &notifier);
    const struct event *events;
    for (size_t count; (count = capture_read_events(reader, &events));) {
        for (const struct event *event = events; event < events + count; event++) {
            outcome.events += event->kind != EVENT_LOST;
            outcome.losses += event->kind == EVENT_LOST;
            outcome.lost_events += event->kind == EVENT_LOST ? event->lost.count : 0;
        }
    }
    capture_reader_free(reader);
    return outcome;
}

/* Nothing but event chunks and the end. */
static struct buffer sample_file(void)
{
    struct memory_capture capture = memory_capture_begin();
    struct error error;
    for (uint64_t i = 1; i <= SAMPLE_CHUNKS * SAMPLE_CHUNK_EVENTS; i++) {
        const struct event event = ev_enter(i * 1000, 0, 7, 1, i);
        capture_add_event(capture.writer, &event);
        if (i % SAMPLE_CHUNK_EVENTS == 0)
            assert_int_equal(capture_flush(capture.writer, &error), 0);
    }
    capture_add_end(capture.writer, 99000);
    return memory_capture_bytes(&capture);
}

static void append_chunk(struct buffer *file, struct chunk_header header, const void *bytes,
                         size_t size_bytes)
{
    chunk_seal(&header, &(struct chunk_part){bytes, size_bytes}, 1);
    buffer_bytes(file, &header, sizeof(header));
    buffer_bytes(file, bytes, size_bytes);
}

static void assert_same_event(const struct event *got, const struct event *expected)
{
    assert_int_equal(got->time_ns, expected->time_ns);
    assert_int_equal(got->kind, expected->kind);
    assert_int_equal(got->tid, expected->tid);
    assert_int_equal(got->cpu, expected->cpu);
    assert_string_equal(got->text ? got->text : "(none)",
                        expected->text ? expected->text : "(none)");
    assert_memory_equal(&got->enter, &expected->enter, sizeof(got->enter));
}

static int compare_stably(const void *left, const void *right)
{
    const struct event *a = *(const struct event *const *)left;
    const struct event *b = *(const struct event *const *)right;
    return a->time_ns != b->time_ns ? compare_u64(a->time_ns, b->time_ns) : (a > b) - (a < b);
}

static void assert_comes_back_sorted(const struct event *added, size_t total)
{
    struct memory_capture capture = memory_capture_begin();
    VEC(const struct event *) sorted = {0};
    for (size_t i = 0; i < total; i++) {
        capture_add_event(capture.writer, &added[i]);
        *vec_add(&sorted) = &added[i];
    }
    vec_sort(&sorted, compare_stably);
    struct buffer file = memory_capture_bytes(&capture);
    struct capture_reader *reader = open_bytes(&file, NULL);
    size_t done = 0;
    const struct event *events;
    for (size_t count; (count = capture_read_events(reader, &events)); done += count) {
        assert_true(done + count <= total);
        for (size_t i = 0; i < count; i++)
            assert_same_event(&events[i], sorted.items[done + i]);
    }
    assert_int_equal(done, total);
    capture_reader_free(reader);
    vec_fini(&sorted);
    vec_fini(&file);
}

static void overlapping_runs_are_merged_stably(void **state)
{
    (void)state;
    const size_t total = 3 * CHUNK_EVENT_LIMIT + 5;
    struct event *events = xcalloc(total, sizeof(*events));
    uint64_t seed = 0;
    for (size_t i = 0; i < total; i++)
        events[i] = random_event(&seed, i / 20000 * 1000 + i % 5000 / 3);
    assert_comes_back_sorted(events, total);
    free(events);
}

static void extreme_values_in_any_order_come_back(void **state)
{
    (void)state;
    struct event wide = ev_enter(UINT64_MAX, CPU_UNKNOWN, UINT32_MAX, UINT32_MAX, UINT64_MAX);
    wide.enter.abi = ABI_I386;
    for (size_t i = 1; i < SYSCALL_ARGS; i++)
        wide.enter.args[i] = UINT64_MAX / i;
    struct event deadline = ev_switch(7, 1, 2, THREAD_FROZEN, 3);
    deadline.sched_switch.priority = -1;
    deadline.sched_switch.flags = SWITCH_IO_WAIT;
    struct event samples = ev_lost(UINT64_MAX, 0, 1, 2);
    samples.lost.what = LOST_SAMPLES;
    assert_comes_back_sorted(
        EVENTS(wide, ev_return(0, 0, 1, 2, INT64_MIN), deadline, samples, ev_rename(3, 0, 1, "")));
}

static void all_but_events_comes_back(void **state)
{
    (void)state;
    const struct pt_setup setup = {0x2001, 6, 85, 4, 21, 168, 2, true, false, true};
    struct memory_capture capture = memory_capture_begin();
    capture_add_start(capture.writer, 100);
    capture_add_info(capture.writer, "kernel", "6.1.0");
    capture_add_clock_pair(capture.writer, (struct clock_pair){10, 20});
    capture_add_clock_pair(capture.writer, (struct clock_pair){30, 60});
    capture_add_pt_setup(capture.writer, &setup);
    capture_add_pt_piece(capture.writer, &(struct pt_piece){(const uint8_t *)"packets", 7, 99, 8,
                                                            CPU_UNKNOWN, PT_PIECE_FRESH});
    capture_add_end(capture.writer, 900);
    capture_add_module(capture.writer, 1, "module", 7);
    struct buffer file = memory_capture_bytes(&capture);

    struct remarks remarks = {0};
    const struct notifier notifier = remarks_notifier(&remarks);
    struct capture_reader *reader = open_bytes(&file, &notifier);
    const struct capture_contents *contents = capture_reader_contents(reader);
    assert_int_equal(remarks.count, 0);
    assert_int_equal(contents->start_ns, 100);
    assert_int_equal(contents->end_ns, 900);
    assert_string_equal(contents->info.items[0].key, "kernel");
    assert_string_equal(contents->info.items[0].value, "6.1.0");
    assert_int_equal(clock_map_to_ns(&contents->pt.clock, 20), 40);
    assert_memory_equal(&contents->pt.setup, &setup, offsetof(struct pt_setup, snapshot) + 1);
    const struct pt_piece *piece = contents->pt.pieces.items;
    assert_ptr_equal(piece->bytes, memmem(file.items, file.count, "packets", 7));
    assert_true(piece->size_bytes == 7 && piece->reference_tsc == 99 && piece->tid == 8);
    assert_true(piece->cpu == CPU_UNKNOWN && piece->flags == PT_PIECE_FRESH);
    assert_int_equal(contents->module_count, 1);
    assert_string_equal(capture_read_module(reader, 0).next, "module");
    capture_reader_free(reader);
    vec_fini(&file);
}

static void a_cut_anywhere_gives_the_whole_chunks_and_a_warning(void **state)
{
    (void)state;
    struct buffer file = sample_file();
    uint64_t most = 0;
    for (struct buffer cut = {file.items, sizeof(struct capture_header), 0}; cut.count < file.count;
         cut.count++) {
        const struct outcome outcome = read_all(&cut);
        assert_true(outcome.events == most || outcome.events == most + SAMPLE_CHUNK_EVENTS);
        assert_non_null(strstr(outcome.remarks.text, "test.cap is cut off"));
        most = outcome.events;
    }
    assert_int_equal(most, SAMPLE_CHUNKS * SAMPLE_CHUNK_EVENTS);
    vec_fini(&file);
}

static void a_changed_byte_costs_one_chunk_which_shows_as_lost(void **state)
{
    (void)state;
    struct buffer file = sample_file();
    const size_t end_chunk_bytes = sizeof(struct chunk_header) + sizeof(uint64_t);
    for (size_t i = sizeof(struct capture_header); i < file.count - end_chunk_bytes; i++) {
        file.items[i] ^= 0x10;
        const struct outcome outcome = read_all(&file);
        assert_int_equal(outcome.events, (SAMPLE_CHUNKS - 1) * SAMPLE_CHUNK_EVENTS);
        assert_int_equal(outcome.losses, 1);
        assert_non_null(strstr(outcome.remarks.text, "test.cap is damaged"));
        file.items[i] ^= 0x10;
    }
    vec_fini(&file);
}

static void pt_is_not_continued_across_a_damaged_piece(void **state)
{
    (void)state;
    struct memory_capture capture = memory_capture_begin();
    const char *const texts[] = {"first", "other", "third", "final"};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        capture_add_pt_piece(capture.writer, &(struct pt_piece){.bytes = (const uint8_t *)texts[i],
                                                                .size_bytes = 5});
    struct buffer file = memory_capture_bytes(&capture);
    *(uint8_t *)memmem(file.items, file.count, "other", 5) = 0;
    struct capture_reader *reader = open_bytes(&file, NULL);
    const struct pt_data *pt = &capture_reader_contents(reader)->pt;
    assert_int_equal(pt->pieces.count, 3);
    assert_int_equal(pt->pieces.items[0].flags, PT_PIECE_LOST_AFTER);
    assert_int_equal(pt->pieces.items[1].flags, PT_PIECE_FRESH);
    assert_int_equal(pt->pieces.items[2].flags, 0);
    capture_reader_free(reader);
    vec_fini(&file);
}

static void unknown_chunk_types_are_skipped_in_silence(void **state)
{
    (void)state;
    struct buffer file = sample_file();
    append_chunk(&file, (struct chunk_header){.type = 999, .encoding = 7}, "future", 6);
    const struct outcome outcome = read_all(&file);
    assert_int_equal(outcome.events, SAMPLE_CHUNKS * SAMPLE_CHUNK_EVENTS);
    assert_int_equal(outcome.remarks.count, 0);
    vec_fini(&file);
}

static void absurd_sizes_are_refused_and_count_as_lost(void **state)
{
    (void)state;
    struct buffer file = sample_file();
    append_chunk(
        &file,
        (struct chunk_header){
            .type = CHUNK_EVENTS, .encoding = CHUNK_ZSTD, .raw_bytes = UINT32_MAX, .count = 5},
        "x", 1);
    append_chunk(&file, (struct chunk_header){.type = CHUNK_EVENTS, .count = UINT32_MAX}, "x", 1);
    const struct outcome outcome = read_all(&file);
    assert_int_equal(outcome.events, SAMPLE_CHUNKS * SAMPLE_CHUNK_EVENTS);
    assert_int_equal(outcome.lost_events, UINT64_C(5) + UINT32_MAX);
    assert_non_null(strstr(outcome.remarks.text, "2 chunks"));
    vec_fini(&file);
}

static void noise_under_a_good_checksum_is_survived(void **state)
{
    (void)state;
    uint64_t seed = 0;
    struct buffer file = sample_file();
    const size_t sample_bytes = file.count;
    for (uint32_t round = 0; round < 2000; round++) {
        struct {
            uint32_t sizes[4];
            uint8_t columns[96];
        } payload = {.sizes = {24, 56, 8, 8}};
        for (size_t i = 0; i < sizeof(payload.columns); i++)
            payload.columns[i] = (uint8_t)(random_next(&seed) % (round % 2 ? 16 : 256));
        file.count = sample_bytes;
        append_chunk(&file,
                     (struct chunk_header){.type = CHUNK_EVENTS, .max_ns = UINT64_MAX, .count = 6},
                     &payload, sizeof(payload));
        assert_true(read_all(&file).events >= SAMPLE_CHUNKS * SAMPLE_CHUNK_EVENTS);
    }
    vec_fini(&file);
}

static void a_failed_write_is_kept_for_the_flush(void **state)
{
    (void)state;
    const int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    assert_true(fd >= 0);
    struct capture_writer *writer = capture_writer_new(fd, "full.cap");
    assert_false(capture_failed(writer));
    capture_add_module(writer, 1, "module", 6);
    assert_true(capture_failed(writer));
    struct error error;
    assert_int_equal(capture_flush(writer, &error), -ENOSPC);
    assert_non_null(strstr(error.message, "full.cap"));
    capture_writer_free(writer);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_runs_are_merged_stably),
        cmocka_unit_test(extreme_values_in_any_order_come_back),
        cmocka_unit_test(all_but_events_comes_back),
        cmocka_unit_test(a_cut_anywhere_gives_the_whole_chunks_and_a_warning),
        cmocka_unit_test(a_changed_byte_costs_one_chunk_which_shows_as_lost),
        cmocka_unit_test(pt_is_not_continued_across_a_damaged_piece),
        cmocka_unit_test(unknown_chunk_types_are_skipped_in_silence),
        cmocka_unit_test(absurd_sizes_are_refused_and_count_as_lost),
        cmocka_unit_test(noise_under_a_good_checksum_is_survived),
        cmocka_unit_test(a_failed_write_is_kept_for_the_flush),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

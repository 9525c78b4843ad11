#include "perf/export/export.h"

#include "perf/export/records.h"
#include "perf/file/reader.h"
#include "tests/support/memory_capture.h"
#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static struct recording *open_bytes(const uint8_t *bytes, size_t size_bytes)
{
    const int fd = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size_bytes), size_bytes);
    struct recording *recording = NULL;
    recording_open(fd, "input", &(struct recording_options){0}, &recording, &(struct error){0});
    close(fd);
    return recording;
}

static int export_to(const struct recording *recording, int fd, struct error *error)
{
    return export_perf_data(&(struct export_job){recording, "input", "out.data", fd}, error);
}

/* Frees the recording, and opens what was written. */
static struct recording *export_and_open(struct recording *recording)
{
    const int fd = memfd_create("out", MFD_CLOEXEC);
    struct error error;
    assert_int_equal(export_to(recording, fd, &error), 0);
    recording_free(recording);
    if (recording_open(fd, "out.data", &(struct recording_options){0}, &recording, &error))
        fail_msg("%s", error.message);
    close(fd);
    return recording;
}

/* With PT, CPU 1's ring has two pieces that belong together, and after a loss a third. */
static struct recording *sample_recording(bool has_pt)
{
    const struct event events[] = {ev_target(0, 5, 7, "a name that is too long for perf"),
                                   ev_switch(200, 1, 0, THREAD_RUNNABLE, 7),
                                   ev_switch(300, 1, 7, THREAD_SLEEPING, 0),
                                   ev_switch(400, 1, 0, THREAD_RUNNABLE, 7),
                                   ev_switch(500, 1, 7, THREAD_RUNNABLE, 0),
                                   ev_switch(550, 1, 0, THREAD_RUNNABLE, 7),
                                   ev_lost(600, 1, 10, 42)};
    const struct pt_piece pieces[] = {
        {(const uint8_t *)"abc", 3, 1000, .cpu = 1, .flags = PT_PIECE_FRESH},
        {(const uint8_t *)"other", 5, 1000, .cpu = 0, .flags = PT_PIECE_FRESH},
        {(const uint8_t *)"defghi", 6, 1100, .cpu = 1, .flags = PT_PIECE_LOST_AFTER},
        {(const uint8_t *)"jk", 2, 1200, .cpu = 1}};
    struct memory_capture capture = memory_capture_begin();
    capture_add_start(capture.writer, 100);
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        capture_add_event(capture.writer, &events[i]);
    if (has_pt) {
        capture_add_pt_setup(capture.writer, &(struct pt_setup){.config = 0x2401,
                                                                .family = 6,
                                                                .model = 85,
                                                                .tsc_art_numerator = 308,
                                                                .tsc_art_denominator = 2,
                                                                .user = true});
        capture_add_clock_pair(capture.writer, (struct clock_pair){.tsc = 200, .time_ns = 100});
        capture_add_clock_pair(capture.writer, (struct clock_pair){.tsc = 1800, .time_ns = 900});
        for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
            capture_add_pt_piece(capture.writer, &pieces[i]);
    }
    capture_add_end(capture.writer, 900);
    struct buffer bytes = memory_capture_bytes(&capture);
    struct recording *recording = open_bytes(bytes.items, bytes.count);
    assert_non_null(recording);
    vec_fini(&bytes);
    return recording;
}

static void test_switches_names_and_losses_come_back(void **state)
{
    (void)state;
    struct recording *recording = export_and_open(sample_recording(false));
    const struct model *model = recording->model;
    const struct thread *thread = thread_of(model, 7, 250);
    assert_int_equal(thread->pid, 5);
    assert_string_equal(thread->name, "a name that is ");
    assert_int_equal(thread_interval_at(thread, 299)->state, THREAD_RUNNING);
    assert_int_equal(thread_interval_at(thread, 300)->state, THREAD_SLEEPING);
    assert_int_equal(thread_interval_at(thread, 400)->state, THREAD_RUNNING);
    assert_int_equal(thread_interval_at(thread, 500)->state, THREAD_RUNNABLE);
    assert_int_equal(model->gaps.count, 1);
    assert_int_equal(model->gaps.items[0].count, 42);
    recording_free(recording);
}

static void test_pt_is_padded_only_where_it_breaks(void **state)
{
    (void)state;
    static const char expected[][17] = {"other", "abcdefghi", "jk"};
    struct recording *recording = export_and_open(sample_recording(true));
    assert_int_equal(recording->pt.setup.config, 0x2401);
    assert_int_equal(recording->pt.setup.model, 85);
    assert_int_equal(recording->pt.setup.tsc_art_numerator, 308);
    struct perf_file file;
    assert_int_equal(perf_file_init(&file, recording->file, recording->file_bytes, "out.data",
                                    &(struct error){0}),
                     0);
    size_t count = 0;
    for (struct perf_file_record record; perf_file_take_record(&file.data, &record);) {
        if (record.type != PERF_TOOL_AUXTRACE)
            continue;
        assert_true(count < ARRAY_SIZE(expected));
        assert_int_equal(cursor_left(&record.payload), (strlen(expected[count]) + 7) / 8 * 8);
        assert_memory_equal(record.payload.next, expected[count++], cursor_left(&record.payload));
    }
    assert_int_equal(count, ARRAY_SIZE(expected));
    perf_file_fini(&file);
    recording_free(recording);
}

static void test_perfs_clock_follows_ours_after_a_year_of_uptime(void **state)
{
    (void)state;
    const uint64_t year_ns = NS_PER_S * 3600 * 24 * 365;
    struct clock_map map = {0};
    *vec_add(&map.pairs) = (struct clock_pair){.tsc = 3 * year_ns, .time_ns = 1000};
    *vec_add(&map.pairs) =
        (struct clock_pair){.tsc = 3 * (year_ns + NS_PER_S), .time_ns = 1000 + NS_PER_S};
    const struct perf_clock clock = perf_clock_fit(&map);
    assert_int_equal(perf_clock_of_tsc(&clock, 3 * year_ns), 1000);
    assert_in_range(perf_clock_of_tsc(&clock, 3 * (year_ns + NS_PER_S)), NS_PER_S + 998,
                    NS_PER_S + 1002);
    vec_fini(&map.pairs);
}

static void test_rewriting_our_own_file_changes_no_byte(void **state)
{
    (void)state;
    struct recording *first = export_and_open(sample_recording(true));
    struct recording *second = export_and_open(open_bytes(first->file, first->file_bytes));
    assert_int_equal(second->file_bytes, first->file_bytes);
    assert_memory_equal(second->file, first->file, first->file_bytes);
    recording_free(first);
    recording_free(second);
}

static void test_a_file_cut_anywhere_is_rewritten_whole(void **state)
{
    (void)state;
    struct recording *whole = export_and_open(sample_recording(true));
    size_t rewritten = 0;
    for (size_t size_bytes = 1; size_bytes < whole->file_bytes; size_bytes += 3) {
        struct recording *cut = open_bytes(whole->file, size_bytes);
        if (!cut)
            continue;
        struct recording *copy = export_and_open(cut);
        struct perf_file file;
        assert_int_equal(
            perf_file_init(&file, copy->file, copy->file_bytes, "out.data", &(struct error){0}), 0);
        struct perf_reader reader = perf_reader_over(&file);
        for (struct perf_file_record record; perf_reader_next(&reader, &record);)
            assert_false(record.payload.failed);
        assert_int_equal(reader.end, PERF_READ_WHOLE);
        rewritten++;
        perf_reader_fini(&reader);
        perf_file_fini(&file);
        recording_free(copy);
    }
    assert_true(rewritten > 200);
    recording_free(whole);
}

static void test_a_pipe_and_a_full_disk_are_errors(void **state)
{
    (void)state;
    struct recording *recording = sample_recording(true);
    struct error error;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(export_to(recording, ends[1], &error), -ESPIPE);
    assert_non_null(strstr(error.message, "name a file"));
    const int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    assert_int_equal(export_to(recording, full, &error), -ENOSPC);
    assert_non_null(strstr(error.message, "out.data"));
    close(full);
    close(ends[0]);
    close(ends[1]);
    recording_free(recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_switches_names_and_losses_come_back),
        cmocka_unit_test(test_pt_is_padded_only_where_it_breaks),
        cmocka_unit_test(test_perfs_clock_follows_ours_after_a_year_of_uptime),
        cmocka_unit_test(test_rewriting_our_own_file_changes_no_byte),
        cmocka_unit_test(test_a_file_cut_anywhere_is_rewritten_whole),
        cmocka_unit_test(test_a_pipe_and_a_full_disk_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "capture/reader.h"
#include "tests/support/memory_capture.h"
#include "tests/support/unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define TEXT_BYTES 256

/* Saves the history, and gives its events in order as "KIND:TID ...". */
static void saved_events(struct capture_writer *history, char text[static TEXT_BYTES])
{
    struct error error;
    const int fd = memfd_create("saved", 0);
    assert_int_equal(capture_save_history(history, fd, "saved", 1, 1000, &error), 0);
    const size_t size_bytes = (size_t)lseek(fd, 0, SEEK_END);
    uint8_t *file = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    struct capture_reader *reader = NULL;
    assert_int_equal(capture_reader_new(file, size_bytes, "saved", NULL, &reader, &error), 0);
    assert_int_equal(capture_reader_contents(reader)->end_ns, 1000);

    size_t length = 0;
    const struct event *events = NULL;
    *text = '\0';
    for (size_t count; (count = capture_read_events(reader, &events));)
        for (const struct event *event = events; event < events + count; event++)
            length +=
                (size_t)snprintf(text + length, TEXT_BYTES - length, "%s:%u ",
                                 event->kind == EVENT_TASK ? event->text : "event", event->tid);
    capture_reader_free(reader);
    munmap(file, size_bytes);
    close(fd);
}

static void add(struct capture_writer *history, struct event event)
{
    struct error error;
    capture_add_event(history, &event);
    assert_int_equal(capture_flush(history, &error), 0);
}

static struct event task(uint32_t tid, const char *name, uint8_t flags)
{
    return (struct event){.time_ns = 1,
                          .tid = tid,
                          .kind = EVENT_TASK,
                          .text = name,
                          .task = {.pid = tid, .flags = flags}};
}

static void living_targets_outlast_the_window_under_their_last_name(void **state)
{
    (void)state;
    struct capture_writer *history = capture_writer_new_history();
    add(history, task(7, "first", TASK_TARGET));
    add(history, task(8, "exits", TASK_TARGET));
    add(history, task(9, "bystander", 0));
    add(history, (struct event){.time_ns = 2, .tid = 7, .kind = EVENT_RENAME, .text = "second"});
    add(history, (struct event){.time_ns = 3, .tid = 8, .kind = EVENT_EXIT});
    capture_forget(history, UINT64_MAX, UINT64_MAX);
    add(history, (struct event){.time_ns = 500, .tid = 1, .kind = EVENT_WAKEUP});

    char text[TEXT_BYTES];
    saved_events(history, text);
    assert_string_equal(text, "second:7 event:1 ");
    capture_writer_free(history);
}

/* Each byte is the tid of a wake-up at time 5. */
static void expand_tids(const uint8_t *bytes, size_t size_bytes, const struct event_sink *sink)
{
    for (size_t i = 0; i < size_bytes; i++)
        sink->add(sink->context,
                  &(struct event){.time_ns = 5, .tid = bytes[i], .kind = EVENT_WAKEUP});
}

static void deferred_events_keep_their_place_and_the_oldest_go_at_the_limit(void **state)
{
    (void)state;
    struct capture_writer *history = capture_writer_new_history();
    uint8_t tids[] = {1, 2, 3, 4};
    capture_add_deferred(history, &(struct buffer){tids, 2, 2}, expand_tids);
    add(history, (struct event){.time_ns = 5, .tid = 9, .kind = EVENT_WAKEUP});
    capture_add_deferred(history, &(struct buffer){tids + 2, 2, 2}, expand_tids);

    char text[TEXT_BYTES];
    assert_int_equal(capture_forget(history, 0, UINT64_MAX), 0);
    saved_events(history, text);
    assert_string_equal(text, "event:1 event:2 event:9 event:3 event:4 ");
    assert_true(capture_forget(history, 0, 2) > 0);
    saved_events(history, text);
    assert_string_equal(text, "event:3 event:4 ");
    capture_writer_free(history);
}

static size_t saved_module_count(struct capture_writer *history)
{
    struct error error;
    const int fd = memfd_create("saved", 0);
    assert_int_equal(capture_save_history(history, fd, "saved", 1, 1000, &error), 0);
    uint8_t file[KIB];
    const size_t size_bytes = (size_t)pread(fd, file, sizeof(file), 0);
    struct capture_reader *reader = NULL;
    assert_int_equal(capture_reader_new(file, size_bytes, "saved", NULL, &reader, &error), 0);
    const size_t count = capture_reader_contents(reader)->module_count;
    capture_reader_free(reader);
    close(fd);
    return count;
}

static void a_module_ages_only_once_it_is_retired(void **state)
{
    (void)state;
    struct capture_writer *history = capture_writer_new_history();
    capture_add_module(history, 1, "a", 1);
    capture_add_module(history, 2, "b", 1);
    capture_add_module(history, 1, "c", 1);
    capture_forget(history, UINT64_MAX, UINT64_MAX);
    capture_retire_module(history, 1);
    assert_int_equal(saved_module_count(history), 3);
    capture_forget(history, UINT64_MAX, UINT64_MAX);
    assert_int_equal(saved_module_count(history), 1);
    capture_writer_free(history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(living_targets_outlast_the_window_under_their_last_name),
        cmocka_unit_test(a_module_ages_only_once_it_is_retired),
        cmocka_unit_test(deferred_events_keep_their_place_and_the_oldest_go_at_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

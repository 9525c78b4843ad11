#include "input/recording.h"

#include "capture/chunk.h"
#include "tests/support/memory_capture.h"
#include "tests/support/model_text.h"
#include "tests/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* More than the first read of a pipe takes. */
#define PT_BYTES (200 * KIB)

static struct buffer sample_file(void)
{
    uint8_t *packets = xcalloc(PT_BYTES, 1);
    packets[PT_BYTES - 1] = 0x82;
    const struct event events[] = {ev_switch(400, 1, 0, THREAD_RUNNABLE, 7),
                                   ev_target(0, 7, 7, "server"),
                                   ev_switch(200, 0, 7, THREAD_SLEEPING, 0), ev_wakeup(300, 7, 1)};
    struct memory_capture capture = memory_capture_begin();
    capture_add_start(capture.writer, 100);
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        capture_add_event(capture.writer, &events[i]);
    capture_add_pt_piece(capture.writer,
                         &(struct pt_piece){.bytes = packets, .size_bytes = PT_BYTES});
    free(packets);
    capture_add_module(capture.writer, 1, "\xff", 1);
    capture_add_end(capture.writer, 900);
    return memory_capture_bytes(&capture);
}

static int file_of(const void *bytes, size_t size_bytes)
{
    const int fd = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size_bytes), size_bytes);
    return fd;
}

static void assert_opens_as_sample(int fd)
{
    struct remarks remarks = {0};
    const struct notifier notifier = remarks_notifier(&remarks);
    struct recording *recording = NULL;
    struct error error;
    assert_int_equal(recording_open(fd, "input", &(struct recording_options){.notifier = &notifier},
                                    &recording, &error),
                     0);
    close(fd);
    assert_states(thread_of(recording->model, 7, 100), "100 run? 200 S 300 wait 400 run 900");
    assert_string_equal(thread_of(recording->model, 7, 100)->name, "server");
    assert_int_equal(recording->pt.pieces.items[0].bytes[PT_BYTES - 1], 0x82);
    assert_int_equal(remarks.count, 1);
    assert_non_null(strstr(remarks.text, "skipped a module"));
    recording_free(recording);
}

static void assert_refused(int fd, int code, const char *words)
{
    struct recording *recording = NULL;
    struct error error;
    assert_int_equal(
        recording_open(fd, "input", &(struct recording_options){0}, &recording, &error), -code);
    assert_non_null(strstr(error.message, words));
    assert_null(recording);
    close(fd);
}

static void a_capture_becomes_a_model(void **state)
{
    (void)state;
    struct buffer file = sample_file();
    assert_opens_as_sample(file_of(file.items, file.count));
    vec_fini(&file);
}

static void a_pipe_works_too(void **state)
{
    (void)state;
    struct buffer file = sample_file();
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    assert_true(fcntl(ends[1], F_SETPIPE_SZ, (int)file.count) >= (int)file.count);
    assert_int_equal(write(ends[1], file.items, file.count), file.count);
    close(ends[1]);
    assert_opens_as_sample(ends[0]);
    vec_fini(&file);
}

static void other_files_get_a_clear_error(void **state)
{
    (void)state;
    const struct capture_header newer = {.magic = CAPTURE_MAGIC, .version = CAPTURE_VERSION + 1};
    assert_refused(file_of("", 0), EINVAL, "input is empty");
    assert_refused(file_of("\177ELF", 4), EINVAL, "not a hybridtrace capture");
    assert_refused(file_of(&newer, 10), EINVAL, "cut off");
    assert_refused(file_of(&newer, sizeof(newer)), ENOTSUP, "use a newer hybridtrace");
    assert_refused(open("/", O_RDONLY | O_CLOEXEC), EISDIR, "cannot read input");
    assert_refused(open("/dev/zero", O_RDONLY | O_CLOEXEC), EINVAL, "not a hybridtrace capture");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_capture_becomes_a_model),
        cmocka_unit_test(a_pipe_works_too),
        cmocka_unit_test(other_files_get_a_clear_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

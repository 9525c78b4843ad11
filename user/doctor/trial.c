#include "doctor/trial.h"

#include "base/safe_open.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static void keep_remark(void *remark, const char *message)
{
    error_format(remark, "%s", message);
}

int trial_init(struct trial *trial, struct error *error)
{
    *trial = (struct trial){.target = TARGET_NONE,
                            .options = {.calls = CALLS_NONE,
                                        .stacks = STACKS_NONE,
                                        .args = ARGS_NONE,
                                        .sample_rate_hz = 1,
                                        .min_stall_ns = NS_PER_MS,
                                        .notifier = &trial->notifier},
                            .notifier = {keep_remark, &trial->remark},
                            .fd = memory_file_new(error)};
    return trial->fd < 0 ? trial->fd : 0;
}

int trial_start(struct trial *trial, struct error *error)
{
    trial->writer = trial->options.window_ns
                        ? capture_writer_new_history()
                        : capture_writer_new(trial->fd, "the self-test's capture");
    const int result =
        recorder_start(&trial->target, trial->writer, &trial->options, &trial->recorder, error);
    if (!result && trial->options.calls == CALLS_PT && !recorder_has_pt(trial->recorder))
        return error_set(error, ENODEV, "%s", trial->remark.message);
    return result;
}

void trial_stop(struct trial *trial)
{
    recorder_free(trial->recorder);
    capture_writer_free(trial->writer);
    trial->recorder = NULL;
    trial->writer = NULL;
}

void trial_fini(struct trial *trial)
{
    trial_stop(trial);
    target_fini(&trial->target);
    trigger_specs_fini(&trial->options.triggers);
    close_if_open(trial->fd);
}

int memory_file_new(struct error *error)
{
    const int fd = memfd_create("capture", MFD_CLOEXEC);
    if (fd < 0)
        return error_set(error, errno, "cannot make a file in memory (%s); raise `ulimit -n`",
                         strerror(errno));
    return fd;
}

void memory_file_read(int fd, struct buffer *out)
{
    const off_t end = lseek(fd, 0, SEEK_END);
    if (end > 0 && read_exactly(fd, buffer_room(out, (size_t)end), (size_t)end, 0))
        out->count += (size_t)end;
}

int memory_file_open_recording(int fd, const char *name, struct recording **out,
                               struct error *error)
{
    lseek(fd, 0, SEEK_SET);
    return recording_open(fd, name, &(struct recording_options){.without_lines = true}, out, error);
}

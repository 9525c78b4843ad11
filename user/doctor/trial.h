/* What the self-tests share: a recording into memory, by the recorder that users run. */
#pragma once

#include "input/recording.h"
#include "record/recorder.h"

struct trial {
    struct target target;
    struct record_options options; /* neither stacks nor samples; the caller adds the rest */
    struct notifier notifier;
    struct error remark; /* the recorder's last */
    int fd;              /* a file in memory, for the capture */
    struct capture_writer *writer;
    struct recorder *recorder;
};

/* It must not move afterwards. Call trial_fini either way. */
int trial_init(struct trial *trial, struct error *error);
/* Arms the sources. With CALLS_PT, it is a failure if that is not among them. */
int trial_start(struct trial *trial, struct error *error);
/* Frees the recorder, and the writer. */
void trial_stop(struct trial *trial);
void trial_fini(struct trial *trial);

/* A descriptor, or a negative errno. */
int memory_file_new(struct error *error);
/* Adds all of its bytes to `out`. */
void memory_file_read(int fd, struct buffer *out);
/* Reads it from its start. */
int memory_file_open_recording(int fd, const char *name, struct recording **out,
                               struct error *error);

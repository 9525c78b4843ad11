/*
 * Where a recording's capture goes: the file that --capture names, or else a temporary one. That
 * has a name too, so the recording outlives a conversion that fails or is killed.
 */
#pragma once

#include "base/output_file.h"

struct capture_file {
    struct output_file *file; /* NULL if no folder can be written to, and it is in memory */
    int fd;
    bool is_temporary; /* closing removes it */
    bool is_rescued;
};

#define CAPTURE_FILE_NONE ((struct capture_file){.fd = -1})

/* `path` may be NULL. Close after a failure too. */
int capture_file_open(struct capture_file *capture, const char *path, struct error *error);
/* Its path, or a description if it has none. Lasts until it is rescued or closed. */
const char *capture_file_name(const struct capture_file *capture);
/* Gives it its name while it may still grow, and tells the name of a temporary one. */
int capture_file_show(const struct capture_file *capture, const struct notifier *notifier,
                      struct error *error);
int capture_file_commit(const struct capture_file *capture, struct error *error);
bool capture_file_is_empty(const struct capture_file *capture);
/* Makes it outlast the run, though it was temporary or is unfinished, and says where it is. */
void capture_file_rescue(struct capture_file *capture, const struct notifier *notifier);
void capture_file_close(struct capture_file *capture);

/* An input that the command line names. */
#pragma once

#include "base/error.h"

/* Zero-initialised is closed. */
struct opened_input {
    const char *name; /* for messages */
    int fd;
};

/* "-" is standard input. */
int input_path_open(const char *path, struct opened_input *input, struct error *error);
void input_path_close(struct opened_input *input);

/* Asks another program. */
#pragma once

#include "base/buffer.h"

/*
 * `make static` sets this. Such a program cannot load the machine's libraries, whose C library may
 * be another, so it runs the machine's commands in their place.
 */
#ifndef IS_STATIC_BUILD
#define IS_STATIC_BUILD 0
#endif

struct subprocess {
    const char *const *argv; /* the first is looked for in PATH */
    int input_fd;            /* 0 for our own stdin */
    bool is_quiet;           /* its stderr is dropped */
};

/*
 * Runs it to its end, and reads what it prints as read_text_and_close does. Gives its exit status,
 * which for a signal is the shell's, or a negative errno.
 */
int subprocess_run(const struct subprocess *command, struct buffer *output);

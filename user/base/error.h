/* How library code reports failures and remarks. Only cli/ prints and exits. */
#pragma once

#include "base/util.h"

/* Says what failed, on what, and what the user can do next. No trailing newline. */
struct error {
    char message[768];
};

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Keeps a positive errno from turning a failure into success. */
static inline int error_code(int positive_errno)
{
    return positive_errno > 0 ? -positive_errno : -5 /* EIO */;
}

/* Sets the message, leaving errno alone, and gives the negative code: `return error_set(...)`. */
#define error_set(error, code, ...) (error_format(error, __VA_ARGS__), error_code(code))

/* Receives remarks for the user, such as a missing feature. May be called from any thread. */
struct notifier {
    void (*show)(void *context, const char *message);
    void *context;
};

/* One line. A NULL notifier drops it. */
void notify(const struct notifier *notifier, const char *format, ...) PRINTF_LIKE(2, 3);

/* Receives the progress of a long step. It may be called up to 1,000 times a second. */
struct progress {
    void (*show)(void *context, const char *step, uint64_t done, uint64_t total);
    void *context;
};

static inline void progress_show(const struct progress *progress, const char *step, uint64_t done,
                                 uint64_t total)
{
    if (progress)
        progress->show(progress->context, step, done, total);
}

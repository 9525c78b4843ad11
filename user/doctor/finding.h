/* One line of what `doctor` says. */
#pragma once

#include "base/error.h"

enum verdict {
    VERDICT_OK,
    VERDICT_NO,    /* missing or limited, which costs only what needs it */
    VERDICT_WRONG, /* it is there, and gave a wrong answer */
};

struct finding_sink {
    /* With VERDICT_NO, `text` ends in a remedy. */
    void (*add)(void *context, const char *subject, enum verdict verdict, const char *text);
    void *context;
};

const char *verdict_word(enum verdict verdict);
/* Gives `verdict`. */
enum verdict finding_say(const struct finding_sink *sink, const char *subject, enum verdict verdict,
                         const char *format, ...) PRINTF_LIKE(4, 5);

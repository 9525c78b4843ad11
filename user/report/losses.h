/* What a recording lost, in words. */
#pragma once

#include "report/report.h"

#define LOSS_KINDS 8

struct report_loss {
    char what[64];      /* "12 kernel events" */
    const char *effect; /* a sentence */
};

struct report_losses {
    struct report_loss items[LOSS_KINDS];
    size_t count;
};

struct report_losses report_losses(const struct report *report);

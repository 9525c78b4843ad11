/* The files that are written from the report. Every command treats them alike. */
#pragma once

#include "base/error.h"
#include "report/diff/comparison.h"
#include "report/report.h"

#include <stdio.h>

enum report_output_kind {
    REPORT_JSON,
    REPORT_HTML,
    REPORT_FOLDED,
    REPORT_PPROF,
    REPORT_OUTPUTS,
};

struct report_output {
    const char *flag; /* "--json" */
    const char *noun; /* "the JSON" */
    /* Flushes. `name` is for messages. */
    int (*write)(FILE *out, const char *name, const struct report *report, struct error *error);
    /* The same for diff; NULL if that has no such output. */
    int (*write_comparison)(FILE *out, const char *name, const struct comparison *comparison,
                            struct error *error);
};

extern const struct report_output report_outputs[REPORT_OUTPUTS];

/* A recording as a perf.data. docs/perf.md says what it holds. */
#pragma once

#include "input/recording.h"

struct export_job {
    const struct recording *recording;
    const char *input_name; /* both names are for messages */
    const char *name;
    int fd; /* an empty file */
};

/* Refuses a recording that was read from text. */
int export_perf_data(const struct export_job *job, struct error *error);

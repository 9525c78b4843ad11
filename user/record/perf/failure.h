/* Says why a set of perf events could not be opened, and what the user can do. */
#pragma once

#include "record/perf/event_set.h"

struct perf_failure {
    const struct perf_set_options *options;
    enum perf_reach reach;
    uint32_t pid; /* that was being opened; 0 for the machine */
    bool mapping_failed;
};

/* Gives -code. */
int perf_explain_failure(const struct perf_failure *failure, int code, struct error *error);
/* For a ring that could not be mapped, with EPERM or ENOMEM. */
const char *perf_memory_advice(int code);

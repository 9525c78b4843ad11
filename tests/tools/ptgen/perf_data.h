/* A step log as the file that `perf record --per-thread -e intel_pt//u` would have left. */
#pragma once

#include "codec.h"

struct perf_data_options {
    struct encoding encoding; /* only the first thread repeats */
    bool remaps;              /* all code is mapped anew for each lap */
    uint32_t processes;       /* that run the log in turn, with the libraries at other addresses */
};

/* A TSC tick is a nanosecond. Leaves `log` as that of the last process. */
void write_perf_data(struct step_log *log, const struct perf_data_options *options, FILE *out);

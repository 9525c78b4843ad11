/* The Intel PT in a perf.data: its pieces, and the recording machine's parameters. */
#pragma once

#include "perf/file/header.h"
#include "trace/pt_data.h"

struct time_range {
    uint64_t start_ns;
    uint64_t end_ns;
};

/* Fills an empty `pt`, whose pieces point into the file. Gives their time: 0 where not known. */
struct time_range perf_pt_read(const struct perf_file *file, struct pt_data *pt,
                               const struct notifier *notifier);
/*
 * perf's conversion, ns = zero + (tsc * mult >> shift) modulo 2^64, as a clock map that is exact
 * from `first_tsc` on.
 */
void perf_pt_clock(struct clock_map *clock, uint64_t shift, uint32_t mult, uint64_t zero_ns,
                   uint64_t first_tsc);

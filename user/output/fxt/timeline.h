/* The timeline, as an FXT file for Perfetto. docs/timeline.md says what it holds. */
#pragma once

#include "analysis/report.h"

enum sched_records {
    SCHED_RECORDS_PERFETTO, /* ftrace protobuf in blobs: every state, and wakers */
    SCHED_RECORDS_NATIVE,   /* FXT's own records, for other readers */
};

/* Zero-initialised is the whole timeline, uncompressed. */
struct timeline_options {
    bool gzip;
    enum sched_records sched_records;
    uint64_t from_ns;     /* counted from the model's start */
    uint64_t to_ns;       /* likewise; 0 for its end */
    uint64_t min_call_ns; /* shorter calls are left out, unless they hold a syscall or a gap */
    uint32_t jobs;        /* threads that compress; 0 for one per CPU */
};

/*
 * Writes to `fd`, which may be a pipe. `name` is for messages. `counts` covers all that was
 * decoded, however the timeline is cut. The report's stacks are made exact on the way.
 */
int timeline_write(int fd, const char *name, const struct span_inputs *inputs,
                   struct report *report, const struct timeline_options *options,
                   struct call_counts *counts, struct error *error);

/* The timeline, as an FXT file for Perfetto. docs/timeline.md says what it holds. */
#pragma once

#include "report/report.h"
#include "spans/stitcher.h"

/* Perfetto v47 runs out of memory between 10 and 15 million slices, even without arguments. */
#define DEFAULT_TIMELINE_ROWS 5000000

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
    uint32_t limit_rows;  /* for the caller to keep to; 0 for none */
    uint32_t jobs;        /* threads that compress; 0 for one per CPU */
};

struct timeline;

/* The part of a recording that the options ask for. */
struct window timeline_shown(const struct model *model, const struct timeline_options *options);

/*
 * Starts writing to `fd`, which may be a pipe. Of a series of models, `inputs` has the last. `kept`
 * may be NULL; else all but those periods is marked as left out, and the caller passes no spans
 * from there. Both are borrowed until timeline_finish.
 */
struct timeline *timeline_new(int fd, const struct span_inputs *inputs,
                              const struct timeline_options *options, const struct periods *kept);
/* Draws the scheduling. The spans and stalls that follow are this model's. */
void timeline_add_model(struct timeline *timeline, const struct model *model);
/* Both of these, for the whole of one model. */
struct timeline *timeline_start(int fd, const struct span_inputs *inputs,
                                const struct timeline_options *options);
/* What it shows of the recording. */
struct window timeline_window(const struct timeline *timeline);
struct span_sink timeline_span_sink(struct timeline *timeline);
/* A thread's stalls come in time order. */
void timeline_add_stall(struct timeline *timeline, const struct thread *thread,
                        const struct finding *stall);
/* Its verdict, its triggers, its slowest requests and its command's critical path. */
void timeline_add_report(struct timeline *timeline, const struct report *report);
/* Frees it, and fails if anything could not be written. `name` is for messages. */
int timeline_finish(struct timeline *timeline, const char *name, struct error *error);

/* Reads the tracepoint samples of a perf.data through the file's own formats. */
#pragma once

#include "input/perf_data/samples.h"
#include "perf/file/tracing.h"

struct perf_tracepoints {
    const struct perf_file *file;
    struct perf_samples *samples;
    struct tracepoint_feed *feed;
    bool lacks_formats; /* of some tracepoints, whose samples are skipped */
    struct trace_formats formats;
    struct tracepoint_layout *layouts; /* one for each event of the file */
    bool *skips; /* likewise: perf_tracepoints_add has no use for its samples */
};

void perf_tracepoints_init(struct perf_tracepoints *points, struct perf_samples *samples);
/* For perf_ordered_sink, if `feed->learn_rest` is set. */
void perf_tracepoints_preview(struct perf_tracepoints *points, const struct perf_record *sample);
/* A tracepoint that the model has no use for becomes a mark. */
void perf_tracepoints_add(struct perf_tracepoints *points, const struct perf_file_event *event,
                          const struct perf_record *record, struct moment at);
void perf_tracepoints_fini(struct perf_tracepoints *points);

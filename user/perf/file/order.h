/* The kernel's records in a perf.data, parsed and in time order. */
#pragma once

#include "perf/file/reader.h"

struct perf_ordered_sink {
    /*
     * `order_ns` is the record's time, or 0 if it has none: those come at once. For
     * PERF_RECORD_LOST it is when the loss began, and the record's own time is when it ended.
     */
    void (*add)(void *context, const struct perf_file_event *event,
                const struct perf_record *record, uint64_t order_ns);
    void *context;
    const bool *skips; /* for each event, whether its samples are of no use; may be NULL */
    /*
     * Optional. Shows a sample of each task a round or more before `add` gets it, of the
     * tracepoints with a plain head. NULL says that the whole file has been shown.
     */
    void (*preview)(void *context, const struct perf_record *sample);
    /*
     * Optional. The file ends early: it has every CPU's records up to `start_ns`, and those of some
     * up to `end_ns`. Comes in time order with the records.
     */
    void (*cut)(void *context, uint64_t start_ns, uint64_t end_ns);
};

/* Reads to the end. Gives the number of records that were malformed, or of no listed event. */
uint64_t perf_read_in_order(struct perf_reader *reader, const struct perf_ordered_sink *sink,
                            const struct progress *progress);

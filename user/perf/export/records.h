/* The events of an exported capture, and the layout and clock that all their records share. */
#pragma once

#include "perf/export/writer.h"
#include "trace/event.h"
#include "trace/pt_data.h"

/* perf finds the PT event by the type that AUXTRACE_INFO gives, so any dynamic one will do. */
#define EXPORT_PT_PMU_TYPE 8
#define EXPORT_SAMPLE_TYPE \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

/* The ids of the events. */
enum export_event {
    EXPORT_PT = 1,
    EXPORT_TICKS,
    EXPORT_CACHE_MISSES,
    EXPORT_BRANCH_MISSES,
    EXPORT_PAGE_FAULTS,
    EXPORT_SIDEBAND,
    EXPORT_EVENT_LIMIT
};

/* perf's linear conversion from the TSC to its clock. */
struct perf_clock {
    const struct clock_map *map; /* NULL if times stay as they are */
    uint64_t shift;
    uint64_t multiplier;
    uint64_t zero_ns;
};

/* Through the map's first and last pair. */
struct perf_clock perf_clock_fit(const struct clock_map *map);
uint64_t perf_clock_of_tsc(const struct perf_clock *clock, uint64_t tsc);
/* Goes by way of the TSC, so that a record stays beside its PT however the clock was slewed. */
uint64_t perf_clock_of_ns(const struct perf_clock *clock, uint64_t time_ns);

struct record_origin {
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns; /* on perf's clock */
    uint16_t cpu;     /* may be CPU_UNKNOWN */
};

struct record_stream {
    struct perf_writer *writer;
    struct perf_clock clock;
    struct buffer record; /* the one being built */
};

/* Begins a record whose body starts with a pid and a tid. */
void record_stream_begin_task(struct record_stream *stream, uint32_t type, uint16_t misc,
                              uint32_t pid, uint32_t tid);
void record_stream_put_origin(struct record_stream *stream, struct record_origin origin);
/* Writes the record as it is. */
void record_stream_end_bare(struct record_stream *stream);
/* Writes it with the trailer of a kernel's record other than a sample. */
void record_stream_end(struct record_stream *stream, struct record_origin origin,
                       enum export_event event);

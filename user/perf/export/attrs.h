/* Which of perf's events an exported capture needs. */
#pragma once

#include "input/recording.h"
#include "perf/export/records.h"

/* `events` points into the rest, so it must not move. */
struct export_attrs {
    struct perf_writer_event events[EXPORT_EVENT_LIMIT];
    struct perf_event_attr attrs[EXPORT_EVENT_LIMIT];
    uint64_t ids[EXPORT_EVENT_LIMIT];
    size_t count;
};

void export_attrs_init(struct export_attrs *attrs, const struct recording *recording);
/* 0 for a sample that is not exported. `name` is that of a mark. */
enum export_event export_event_of_sample(enum sample_kind kind, const char *name);

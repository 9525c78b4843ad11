/* Intel PT as perf's AUXTRACE records, and what describes it. */
#pragma once

#include "perf/export/records.h"

/* Consecutive bytes of one AUX ring. */
struct aux_run {
    uint64_t end_ns; /* on perf's clock */
    uint64_t offset;
    uint64_t size_bytes;
    uint64_t flags; /* PERF_AUX_FLAG_* */
    uint32_t tid;
    uint16_t cpu;
};

/* The pieces whose AUX record has yet to be written. */
struct aux_runs {
    VEC(struct aux_run) by_end;
    size_t written;
};

/* Writes the machine's description and all the bytes. The caller frees `by_end`. */
struct aux_runs pt_records_write(struct record_stream *stream, const struct pt_data *pt);
void pt_records_catch_up(struct record_stream *stream, struct aux_runs *runs, uint64_t until_ns);

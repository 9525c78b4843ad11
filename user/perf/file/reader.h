/* The records of a perf.data in the file's order, with compressed ones unpacked in their place. */
#pragma once

#include "perf/file/header.h"

enum perf_read_end {
    PERF_READ_WHOLE,
    PERF_READ_CUT,     /* the file ends early, or goes on with what is no record */
    PERF_READ_DAMAGED, /* its compressed data cannot be unpacked */
    /* These are limits of ours, beyond which a sound file is refused. */
    PERF_READ_TOO_BIG,
    PERF_READ_WIDE_WINDOW,
    PERF_READ_UNSORTED,
};

/* Zero but for what perf_reader_over sets. */
struct perf_reader {
    const struct perf_file *file;
    struct cursor data;     /* still to be read */
    bool is_unpacked;       /* the last record lasts until the next call, not as long as the file */
    enum perf_read_end end; /* once perf_reader_next has given false */

    struct ZSTD_DCtx_s *zstd;
    struct cursor packed;
    struct cursor unpacked; /* within `window` */
    uint8_t *window;
    bool may_hold_more;
    uint64_t unpacked_bytes;
    const uint8_t *checked_end; /* samples before it can take the fast path */
    size_t dropped_bytes;
};

static inline struct perf_reader perf_reader_over(const struct perf_file *file)
{
    return (struct perf_reader){
        .file = file, .data = file->data, .end = file->is_cut ? PERF_READ_CUT : PERF_READ_WHOLE};
}

bool perf_reader_next_slowly(struct perf_reader *reader, struct perf_file_record *record);

/*
 * Every record but the compressed ones themselves; perf_file_event_of finds its attr. A sample's
 * `payload` is not set.
 */
static inline bool perf_reader_next(struct perf_reader *reader, struct perf_file_record *record)
{
    /* Each header locates the next, so without prefetching every step would miss the cache. */
    const uintptr_t next = (uintptr_t)reader->data.next;
    __builtin_prefetch((const void *)(next + 2 * KIB));
    __builtin_prefetch((const void *)(next + 2 * KIB + 64));
    return (next < (uintptr_t)reader->checked_end &&
            perf_file_take_sample(&reader->data, record)) ||
           (reader->is_unpacked && perf_file_take_sample(&reader->unpacked, record)) ||
           perf_reader_next_slowly(reader, record);
}

/* Ends the reading for that reason. Gives false. */
bool perf_reader_stop(struct perf_reader *reader, enum perf_read_end end);
/* Once the reader has ended: fails if a limit ended it, and warns if damage did. */
int perf_reader_check_end(const struct perf_reader *reader, const struct notifier *notifier,
                          struct error *error);
void perf_reader_fini(struct perf_reader *reader);

/* Cuts a ring's pieces at each PSB packet, into segments that decode independently. */
#pragma once

#include "base/buffer.h"
#include "trace/pt_data.h"

#define PSB_BYTES 16

/* What lies between a segment and the next of its ring. */
enum segment_end {
    SEGMENT_CONTINUED,
    SEGMENT_LOST,        /* the ring was full */
    SEGMENT_OVERWRITTEN, /* the next is from a later snapshot */
    SEGMENT_LAST,
};

struct pt_segment {
    const uint8_t *bytes; /* from its PSB; none if the ring has no PSB at all */
    size_t size_bytes;
    uint64_t reference_tsc;
    uint64_t start_tsc; /* 0 if unknown */
    uint64_t end_tsc;   /* the start of the next; 0 if unknown */
    uint64_t start_ip;  /* 0 if tracing is off at its PSB */
    uint64_t stop_ip;   /* the next segment's start_ip, if no data is missing between */
    uint32_t tid;       /* see struct pt_piece */
    uint16_t cpu;
    bool after_overwritten; /* the first of a ring that had wrapped */
    bool is_skipped;        /* stands for segments that are not wanted, and has no bytes */
    enum segment_end end;
};

struct segment_reader {
    VEC(const struct pt_piece *) pieces; /* of one ring; filled by the caller */
    bool snapshot;
    size_t next_piece;
    size_t piece_offset;
    struct buffer window; /* consecutive bytes */
    size_t window_offset; /* of the next segment */
    uint64_t reference_tsc;
    uint64_t read_bytes;
    struct buffer last_bytes; /* of a segment whose window has been reused */
    bool started;
};

/* The bytes are valid until the next call. False at the end of the ring. */
bool segment_reader_next(struct segment_reader *reader, struct pt_segment *segment);
void segment_reader_fini(struct segment_reader *reader);

/* PT holds the low 56 bits of the TSC: gives the whole value that is nearest to the reference. */
static inline uint64_t tsc_extend(uint64_t low_tsc, uint64_t reference_tsc)
{
    const int64_t distance = (int64_t)((low_tsc - reference_tsc) << 8) >> 8;
    return reference_tsc ? reference_tsc + (uint64_t)distance : low_tsc;
}

/* Cuts the bytes of one CPU's AUX ring into pieces, and marks where the trace was lost. */
#pragma once

#include "base/buffer.h"
#include "perf/aux_ring.h"
#include "trace/pt_data.h"

/* Receives each piece, whose bytes last for the call. */
struct pt_sink {
    void (*take)(void *context, const struct pt_piece *piece);
    void *context;
};

/* Zero-initialise it and set `cpu`. */
struct pt_stream {
    uint16_t cpu;
    bool continues;        /* the next byte follows on from the last piece */
    VEC(uint64_t) losses;  /* positions after which the trace is missing, ascending */
    struct buffer lead_in; /* the end of the earlier snapshots, from its last PSB on */
};

void pt_stream_fini(struct pt_stream *stream);

/* Streaming. Says that what followed this position is lost; saying it again changes nothing. */
void pt_stream_lose(struct pt_stream *stream, uint64_t position);
/* Streaming. Passes on the bytes up to `head` and frees their space. */
void pt_stream_read(struct pt_stream *stream, struct aux_ring *aux, uint64_t head,
                    const struct pt_sink *sink);

/*
 * Overwriting, with the events disabled. Passes on what no earlier snapshot had. Enabling an event
 * again makes no PSB, so the old bytes from the last one go first; their time tells them apart.
 */
void pt_stream_snapshot(struct pt_stream *stream, struct aux_ring *aux, const struct pt_sink *sink);

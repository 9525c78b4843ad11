/* Bytes on their way to a descriptor, written and optionally gzipped by background threads. */
#pragma once

#include "base/util.h"

/* Small enough to be still in the core's cache when it is written. */
#define STREAM_CHUNK_BYTES (256 * KIB)

/* The writer fills from `next`, which starts aligned to 8 bytes, and advances it. */
struct stream {
    uint8_t *next;
    uint8_t *end;
    struct stream_queue *queue;
};

/*
 * `jobs` threads compress: 0 means one per CPU, and 1 the caller's own. The bytes do not depend on
 * their number.
 */
void stream_init(struct stream *stream, int fd, bool gzip, uint32_t jobs);
/* Writes the rest and frees. Gives 0, or the negative errno of the first write that failed. */
int stream_finish(struct stream *stream);

/* Internal to the function below. */
void stream_next_chunk(struct stream *stream);

/* Makes room for that many bytes at `next`: at most STREAM_CHUNK_BYTES. */
static inline void stream_reserve(struct stream *stream, size_t size_bytes)
{
    if (UNLIKELY((size_t)(stream->end - stream->next) < size_bytes))
        stream_next_chunk(stream);
}

/* Reads the AUX ring beside a perf ring, where a PMU puts its trace. For one thread at a time. */
#pragma once

#include "perf/ring.h"

/* Zero-initialised is not mapped. */
struct aux_ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    uint64_t size_bytes;
    uint64_t tail;                     /* the bytes before it have been taken */
    uint8_t landmark[PERF_PAGE_BYTES]; /* overwritten ring: the bytes that were before `tail` */
};

/* Consecutive bytes, in place. The second part is empty unless they pass the end of the ring. */
struct aux_bytes {
    struct cursor parts[2];
};

/*
 * The size is a power of two, a page or more. With `overwrite` the newest bytes replace the oldest;
 * without, the PMU stops when the ring is full. 0 or a negative errno.
 */
int aux_ring_map(struct aux_ring *aux, const struct perf_ring *ring, uint64_t size_bytes,
                 bool overwrite);
void aux_ring_unmap(struct aux_ring *aux);

/* Streaming. Positions count all bytes ever written; `end` lies between the tail and the head. */
uint64_t aux_ring_head(const struct aux_ring *aux);
struct aux_bytes aux_ring_peek(const struct aux_ring *aux, uint64_t end);
void aux_ring_consume(struct aux_ring *aux, uint64_t end);

/*
 * Overwriting. The bytes that no earlier snapshot gave, oldest first. Every event that writes to
 * the ring must stay disabled from before the call until they have been copied.
 */
struct aux_bytes aux_ring_snapshot(struct aux_ring *aux);

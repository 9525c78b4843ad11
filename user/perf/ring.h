/* Reads the ring of records that the kernel keeps for a perf event. */
#pragma once

#include "base/spool.h"

#include <linux/perf_event.h>
#include <sys/types.h>

#define PERF_PAGE_BYTES (4 * KIB)

/* Zero-initialised is not mapped. */
struct perf_ring {
    int fd; /* borrowed */
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    uint64_t size_bytes;
    uint32_t stack_room_bytes; /* attr.sample_stack_user, if samples end in the stack; or 0 */
    struct spool spool;
    uint64_t head;         /* where the current batch ends */
    struct cursor records; /* out of the ring, and still to be given */
    uint64_t full_head;    /* the kernel's head when the ring was last found full; or 0 */
    uint16_t largest_record_bytes;
};

/* perf_event_open, close-on-exec and outside any group: a descriptor or a negative errno. */
int perf_open(const struct perf_event_attr *attr, pid_t tid, int cpu);

/* The size is a power of two, a page or more. 0 or a negative errno: EPERM is the memory limit. */
int perf_ring_map(struct perf_ring *ring, int fd, uint64_t size_bytes);
void perf_ring_unmap(struct perf_ring *ring);

/*
 * Makes the ring's wake-ups end an epoll_wait, once each. So does the exit of the event's task,
 * after which the ring may still hold records, and get more from events redirected to it.
 */
int perf_ring_watch(const struct perf_ring *ring, int epoll_fd);

/* Starts a batch: the records written until now. A busy writer cannot prolong it. */
void perf_ring_begin(struct perf_ring *ring);
/* The batch's next record, valid until the next call. Call it until it gives false. */
bool perf_ring_next(struct perf_ring *ring, struct cursor *record);

/* After a batch: the ring was full at its last record, so it may have lost those after that. */
static inline bool perf_ring_ends_full(const struct perf_ring *ring)
{
    const uint64_t full_head = __atomic_load_n(&ring->full_head, __ATOMIC_RELAXED);
    return full_head && full_head == ring->spool.position;
}

/* After perf_ring_begin. A ring without room may lose records, and reports that only later. */
static inline bool perf_ring_has_room(const struct perf_ring *ring)
{
    return spool_ring_fill(&ring->spool) + PERF_PAGE_BYTES < ring->size_bytes &&
           __atomic_load_n(&ring->full_head, __ATOMIC_RELAXED) <= ring->spool.position;
}

#include "perf/ring.h"

#include "base/alloc.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int perf_open(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
    struct perf_event_attr sized = *attr;
    sized.size = sizeof(sized);
    const long fd = syscall(SYS_perf_event_open, &sized, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

int perf_ring_map(struct perf_ring *ring, int fd, uint64_t size_bytes)
{
    void *pages =
        mmap(NULL, PERF_PAGE_BYTES + size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return -errno;
    *ring = (struct perf_ring){.fd = fd,
                               .control = pages,
                               .data = (const uint8_t *)pages + PERF_PAGE_BYTES,
                               .size_bytes = size_bytes};
    return 0;
}

void perf_ring_unmap(struct perf_ring *ring)
{
    if (ring->control)
        munmap(ring->control, PERF_PAGE_BYTES + ring->size_bytes);
    free(ring->joined);
    *ring = (struct perf_ring){0};
}

int perf_ring_watch(const struct perf_ring *ring, int epoll_fd)
{
    /* Edge-triggered, or the event of an exited task would report its hang-up for ever. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = ring->fd};
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, ring->fd, &event) ? -errno : 0;
}

void perf_ring_begin(struct perf_ring *ring)
{
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* The ring is at its fullest just before this, however long the reader was held up. */
static void release_space(struct perf_ring *ring)
{
    const uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED);
    const uint64_t free_bytes = ring->size_bytes - (head - ring->control->data_tail);
    if (free_bytes <= max_u64(ring->largest_record_bytes, PERF_PAGE_BYTES))
        ring->full_head = head;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}

static const uint8_t *contiguous(struct perf_ring *ring, uint64_t offset, uint16_t size_bytes)
{
    const uint64_t first_bytes = ring->size_bytes - offset;
    if (LIKELY(size_bytes <= first_bytes))
        return ring->data + offset;
    ring->joined = xreallocarray(ring->joined, size_bytes, 1);
    memcpy(ring->joined, ring->data + offset, first_bytes);
    memcpy(ring->joined + first_bytes, ring->data, size_bytes - first_bytes);
    return ring->joined;
}

bool perf_ring_next(struct perf_ring *ring, struct cursor *record)
{
    /* Records are multiples of 8 bytes, so a header never straddles the end. */
    const uint64_t offset = ring->tail & (ring->size_bytes - 1);
    const uint64_t left_bytes = ring->head - ring->tail;
    struct perf_event_header header = {0};
    if (left_bytes)
        memcpy(&header, ring->data + offset, sizeof(header));
    if (header.size < sizeof(header) || header.size > left_bytes) {
        ring->tail = ring->head;
        release_space(ring);
        return false;
    }
    ring->largest_record_bytes = (uint16_t)max_u64(ring->largest_record_bytes, header.size);
    /* Publishing the tail makes room in a long batch, but contends for its cache line. */
    if (offset % PERF_PAGE_BYTES < header.size)
        release_space(ring);
    *record = cursor_over(contiguous(ring, offset, header.size), header.size);
    ring->tail += header.size;
    return true;
}

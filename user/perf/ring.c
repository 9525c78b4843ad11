#include "perf/ring.h"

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

/* Records are multiples of 8 bytes, so no word straddles the end of the ring. */
static uint64_t word_at(const struct perf_ring *ring, uint64_t position)
{
    return *(const volatile uint64_t *)(const void *)&ring->data[position & (ring->size_bytes - 1)];
}

static void copy_bytes(const struct perf_ring *ring, uint64_t position, uint64_t size_bytes,
                       uint8_t *into)
{
    const uint64_t offset = position & (ring->size_bytes - 1);
    const uint64_t first_bytes = min_u64(size_bytes, ring->size_bytes - offset);
    memcpy(into, ring->data + offset, first_bytes);
    memcpy(into + first_bytes, ring->data, size_bytes - first_bytes);
}

/*
 * A sample that ends in a user stack has the size of the room for it, that room, and the size of
 * the part that is used. The copy's room is cut to that part. Gives the size of the copy.
 */
static uint64_t copy_record(const struct perf_ring *ring, uint64_t position,
                            struct perf_event_header header, uint8_t *into)
{
    const uint64_t room_bytes = ring->stack_room_bytes;
    const uint64_t word_bytes = sizeof(uint64_t);
    const uint64_t room_offset = sub_or_zero(header.size, room_bytes + word_bytes);
    if (header.type != PERF_RECORD_SAMPLE || !room_bytes || room_offset < 2 * word_bytes ||
        word_at(ring, position + room_offset - word_bytes) != room_bytes) {
        copy_bytes(ring, position, header.size, into);
        return header.size;
    }
    const uint64_t used_bytes = word_at(ring, position + header.size - word_bytes);
    const uint64_t kept_bytes =
        min_u64(used_bytes / word_bytes * word_bytes + word_bytes, room_bytes);
    copy_bytes(ring, position, room_offset + kept_bytes, into);
    header.size = (uint16_t)(room_offset + kept_bytes + word_bytes);
    memcpy(into, &header, sizeof(header));
    memcpy(into + room_offset - word_bytes, &kept_bytes, word_bytes);
    memcpy(into + room_offset + kept_bytes, &used_bytes, word_bytes);
    return header.size;
}

/* The ring is at its fullest just before its tail moves, however long the reader was held up. */
static void note_if_full(struct perf_ring *ring, uint64_t largest_bytes)
{
    largest_bytes =
        max_u64(largest_bytes, __atomic_load_n(&ring->largest_record_bytes, __ATOMIC_RELAXED));
    __atomic_store_n(&ring->largest_record_bytes, (uint16_t)largest_bytes, __ATOMIC_RELAXED);
    if (spool_ring_fill(&ring->spool) + max_u64(largest_bytes, PERF_PAGE_BYTES) >= ring->size_bytes)
        __atomic_store_n(&ring->full_head, spool_head(&ring->spool), __ATOMIC_RELAXED);
}

static struct spool_copy copy_records(struct spool *spool, uint64_t from, uint64_t until,
                                      uint8_t *block)
{
    struct perf_ring *ring = CONTAINER_OF(spool, struct perf_ring, spool);
    struct spool_copy copied = {.end = from};
    uint64_t largest_bytes = 0;
    while (copied.end < until) {
        const uint64_t word = word_at(ring, copied.end);
        struct perf_event_header header;
        memcpy(&header, &word, sizeof(header));
        if (header.size < sizeof(header) || header.size % sizeof(word) ||
            header.size > min_u64(until - copied.end, ring->size_bytes)) {
            copied.end = until;
            break;
        }
        if (copied.size_bytes + header.size > SPOOL_BLOCK_BYTES)
            break;
        largest_bytes = max_u64(largest_bytes, header.size);
        copied.size_bytes += copy_record(ring, copied.end, header, block + copied.size_bytes);
        copied.end += header.size;
    }
    note_if_full(ring, largest_bytes);
    return copied;
}

int perf_ring_map(struct perf_ring *ring, int fd, uint64_t size_bytes)
{
    struct perf_event_mmap_page *control =
        mmap(NULL, PERF_PAGE_BYTES + size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        return -errno;
    *ring = (struct perf_ring){.fd = fd,
                               .control = control,
                               .data = (const uint8_t *)control + PERF_PAGE_BYTES,
                               .size_bytes = size_bytes,
                               .spool = {.head = &control->data_head,
                                         .tail = &control->data_tail,
                                         .ring_size = size_bytes,
                                         .copy = copy_records}};
    return 0;
}

void perf_ring_unmap(struct perf_ring *ring)
{
    if (ring->control)
        munmap(ring->control, PERF_PAGE_BYTES + ring->size_bytes);
    spool_fini(&ring->spool);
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
    ring->head = spool_head(&ring->spool);
}

bool perf_ring_next(struct perf_ring *ring, struct cursor *record)
{
    while (!cursor_left(&ring->records))
        if (!spool_read(&ring->spool, ring->head, &ring->records))
            return false;
    struct perf_event_header header;
    memcpy(&header, ring->records.next, sizeof(header));
    *record = cursor_take(&ring->records, header.size);
    return true;
}

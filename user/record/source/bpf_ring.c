#include "record/source/bpf_ring.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#define PAGE_BYTES (4 * KIB)

/* The map is a page with the tail, a page with the head, and then the data twice in a row. */
struct bpf_ring {
    struct spool spool;
    struct copier *copier;
    uint8_t *pages;
    size_t mapped_bytes;
};

/* With its header and padding. */
static uint64_t record_bytes(uint32_t header)
{
    const uint32_t length = header & ~(uint32_t)(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);
    return ((uint64_t)length + BPF_RINGBUF_HDR_SZ + 7) / 8 * 8;
}

static struct spool_copy copy_records(struct spool *spool, uint64_t from, uint64_t until,
                                      uint8_t *block)
{
    const struct bpf_ring *ring = CONTAINER_OF(spool, struct bpf_ring, spool);
    const uint8_t *first = ring->pages + 2 * PAGE_BYTES + (from & (spool->ring_size - 1));
    const uint64_t room_bytes = min_u64(min_u64(until - from, spool->ring_size), SPOOL_BLOCK_BYTES);
    uint64_t size_bytes = 0;
    while (size_bytes < room_bytes) {
        const uint32_t *word = (const void *)(first + size_bytes);
        const uint32_t header = __atomic_load_n(word, __ATOMIC_ACQUIRE);
        if (header & BPF_RINGBUF_BUSY_BIT || size_bytes + record_bytes(header) > room_bytes)
            break;
        size_bytes += record_bytes(header);
    }
    memcpy(block, first, size_bytes);
    return (struct spool_copy){from + size_bytes, size_bytes};
}

struct bpf_ring *bpf_ring_new(const struct source_context *context, const struct bpf_map *map)
{
    const int fd = bpf_map__fd(map);
    const uint64_t size_bytes = bpf_map__max_entries(map);
    const size_t mapped_bytes = 2 * PAGE_BYTES + 2 * size_bytes;
    uint8_t *pages = mmap(NULL, mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    struct epoll_event wanted = {.events = EPOLLIN | EPOLLET, .data.fd = fd};
    if (mmap(pages, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) != pages ||
        mmap(pages + PAGE_BYTES, mapped_bytes - PAGE_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, fd,
             PAGE_BYTES) == MAP_FAILED ||
        epoll_ctl(context->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) != 0) {
        const int code = errno;
        munmap(pages, mapped_bytes);
        errno = code;
        return NULL;
    }
    struct bpf_ring *ring = xmalloc(sizeof(*ring));
    *ring = (struct bpf_ring){.spool = {.head = (const void *)(pages + PAGE_BYTES),
                                        .tail = (void *)pages,
                                        .ring_size = size_bytes,
                                        .copy = copy_records},
                              .copier = context->copier,
                              .pages = pages,
                              .mapped_bytes = mapped_bytes};
    copier_add(ring->copier, (struct copied_ring){.spool = &ring->spool, .fd = fd});
    return ring;
}

void bpf_ring_free(struct bpf_ring *ring)
{
    if (!ring)
        return;
    copier_remove(ring->copier, &ring->spool);
    spool_fini(&ring->spool);
    munmap(ring->pages, ring->mapped_bytes);
    free(ring);
}

void bpf_ring_drain(struct bpf_ring *ring, void (*take)(void *context, const void *record),
                    void *context)
{
    const uint64_t head = spool_head(&ring->spool);
    for (struct cursor records; spool_read(&ring->spool, head, &records);) {
        while (cursor_left(&records)) {
            const uint32_t header = *(const uint32_t *)(const void *)records.next;
            const struct cursor record = cursor_take(&records, record_bytes(header));
            if (!(header & BPF_RINGBUF_DISCARD_BIT))
                take(context, record.next + BPF_RINGBUF_HDR_SZ);
        }
    }
}

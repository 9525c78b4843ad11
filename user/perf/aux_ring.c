#include "perf/aux_ring.h"

#include <errno.h>
#include <sys/mman.h>

int aux_ring_map(struct aux_ring *aux, const struct perf_ring *ring, uint64_t size_bytes,
                 bool overwrite)
{
    const uint64_t offset = PERF_PAGE_BYTES + ring->size_bytes;
    ring->control->aux_offset = offset;
    ring->control->aux_size = size_bytes;
    /* A read-only mapping tells the kernel to overwrite the oldest bytes. */
    const int protection = overwrite ? PROT_READ : PROT_READ | PROT_WRITE;
    const void *pages = mmap(NULL, size_bytes, protection, MAP_SHARED, ring->fd, (off_t)offset);
    if (pages == MAP_FAILED)
        return -errno;
    *aux = (struct aux_ring){.control = ring->control, .data = pages, .size_bytes = size_bytes};
    return 0;
}

void aux_ring_unmap(struct aux_ring *aux)
{
    if (aux->data)
        munmap((void *)aux->data, aux->size_bytes);
    *aux = (struct aux_ring){0};
}

uint64_t aux_ring_head(const struct aux_ring *aux)
{
    return __atomic_load_n(&aux->control->aux_head, __ATOMIC_ACQUIRE);
}

static struct aux_bytes bytes_before(const struct aux_ring *aux, uint64_t end, uint64_t size_bytes)
{
    const uint64_t offset = (end - size_bytes) & (aux->size_bytes - 1);
    const uint64_t first_bytes = min_u64(size_bytes, aux->size_bytes - offset);
    return (struct aux_bytes){{cursor_over(aux->data + offset, first_bytes),
                               cursor_over(aux->data, size_bytes - first_bytes)}};
}

struct aux_bytes aux_ring_peek(const struct aux_ring *aux, uint64_t end)
{
    return bytes_before(aux, end, min_u64(end - aux->tail, aux->size_bytes));
}

void aux_ring_consume(struct aux_ring *aux, uint64_t end)
{
    aux->tail = end;
    __atomic_store_n(&aux->control->aux_tail, end, __ATOMIC_SEQ_CST);
}

static void copy_before(const struct aux_ring *aux, uint64_t end, uint64_t size_bytes, uint8_t *out)
{
    const struct aux_bytes bytes = bytes_before(aux, end, size_bytes);
    const size_t first_bytes = cursor_left(&bytes.parts[0]);
    memcpy(out, bytes.parts[0].next, first_bytes);
    memcpy(out + first_bytes, bytes.parts[1].next, size_bytes - first_bytes);
}

/*
 * The head is only an offset, and the kernel does not say how often it went round. If it stayed
 * within one lap, the bytes from the head on to the tail are as the last snapshot left them (at
 * first, zeros). Should new bytes ever equal the old, the snapshot is short but still right.
 */
struct aux_bytes aux_ring_snapshot(struct aux_ring *aux)
{
    const uint64_t head = aux_ring_head(aux);
    const uint64_t advance_bytes = (head - aux->tail) & (aux->size_bytes - 1);
    uint8_t now[sizeof(aux->landmark)];
    const uint64_t old_bytes = min_u64(sizeof(now), aux->size_bytes - advance_bytes);
    copy_before(aux, aux->tail, old_bytes, now);
    const bool lapped = memcmp(now, aux->landmark + sizeof(now) - old_bytes, old_bytes) != 0;

    aux->tail = head;
    copy_before(aux, head, sizeof(aux->landmark), aux->landmark);
    return bytes_before(aux, head, lapped ? aux->size_bytes : advance_bytes);
}

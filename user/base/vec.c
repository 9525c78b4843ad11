#include "base/vec.h"

#include <string.h>
#include <sys/mman.h>

#define PAGE_BYTES (4 * KIB)
#define MALLOC_HEADER_BYTES 64

/*
 * Filling a long vector costs more in page faults than in stores. A mapping of whole huge pages is
 * aligned to them, and keeps them when it moves.
 */
static void *grow_in_huge_pages(void *items, size_t size_bytes)
{
    const size_t mapped_bytes =
        (size_bytes + MALLOC_HEADER_BYTES + HUGE_PAGE_BYTES - 1) & -HUGE_PAGE_BYTES;
    items = xreallocarray(items, 1, mapped_bytes - MALLOC_HEADER_BYTES);
    madvise((void *)((uintptr_t)items & -PAGE_BYTES), mapped_bytes, MADV_HUGEPAGE);
    return items;
}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
    *capacity = max_u64(max_u64(wanted, 4), *capacity + *capacity / 2);
    if (*capacity >= HUGE_PAGE_BYTES / item_bytes && *capacity < PTRDIFF_MAX / item_bytes)
        return grow_in_huge_pages(items, *capacity * item_bytes);
    return xreallocarray(items, *capacity, item_bytes);
}

size_t count_keys_up_to(const void *items, size_t count, size_t item_bytes, size_t key_offset,
                        uint64_t key)
{
    /* Without branches, half of which would be mispredicted. */
    size_t low = 0;
    while (count) {
        const size_t half = count / 2;
        uint64_t found;
        memcpy(&found, (const uint8_t *)items + (low + half) * item_bytes + key_offset,
               sizeof(found));
        low += (count - half) & -(size_t)(found <= key);
        count = half;
    }
    return low;
}

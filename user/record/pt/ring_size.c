#include "record/pt/ring_size.h"

#include "base/text.h"
#include "perf/ring.h"

#include <errno.h>
#include <inttypes.h>

#define DEFAULT_RING_BYTES (4 * MIB)
#define LARGEST_RING_BYTES (1024 * MIB)
#define MEMORY_PER_PINNED_BYTE 8
#define REMARKABLE_TOTAL_BYTES (1024 * MIB)

int pt_ring_size_choose(uint64_t wanted_bytes, uint64_t cpu_count, uint64_t memory_bytes,
                        const struct notifier *notifier, uint64_t *size_bytes, struct error *error)
{
    if (wanted_bytes > LARGEST_RING_BYTES)
        return error_set(error, EINVAL,
                         "--snapshot-size is for each CPU and can be at most %" PRIu64
                         "M; for a longer history use --full",
                         LARGEST_RING_BYTES / MIB);
    uint64_t rounded_bytes = PERF_PAGE_BYTES;
    while (rounded_bytes < (wanted_bytes ? wanted_bytes : DEFAULT_RING_BYTES))
        rounded_bytes *= 2;
    *size_bytes = rounded_bytes;
    while (*size_bytes > PERF_PAGE_BYTES &&
           *size_bytes * cpu_count > memory_bytes / MEMORY_PER_PINNED_BYTE)
        *size_bytes /= 2;
    if (wanted_bytes && *size_bytes < rounded_bytes)
        return error_set(error, EINVAL,
                         "--snapshot-size would pin %s on %" PRIu64
                         " CPUs, over an eighth of the memory; use at most %" PRIu64
                         "K, or --full for a longer history",
                         text_size(rounded_bytes * cpu_count).text, cpu_count, *size_bytes / KIB);
    if (*size_bytes < rounded_bytes)
        notify(notifier,
               "the rings for Intel PT hold %" PRIu64 "K, not %" PRIu64
               "K, to pin at most an eighth of the memory",
               *size_bytes / KIB, rounded_bytes / KIB);
    if (wanted_bytes && rounded_bytes != wanted_bytes)
        notify(notifier, "--snapshot-size is rounded up to %" PRIu64 "K, a power of two in pages",
               rounded_bytes / KIB);
    if (*size_bytes * cpu_count > REMARKABLE_TOTAL_BYTES)
        notify(notifier, "the rings for Intel PT pin %s on %" PRIu64 " CPUs",
               text_size(*size_bytes * cpu_count).text, cpu_count);
    return 0;
}

#include "pt/extent.h"

#include "base/map.h"
#include "pt/segment.h"

uint64_t pt_whole_since_ns(const struct pt_data *data)
{
    uint64_t earliest_tsc = UINT64_MAX;
    uint64_t last_wrapped_tsc = 0;
    struct map seen_rings = {0};
    for (size_t i = 0; i < data->pieces.count; i++) {
        const struct pt_piece *piece = &data->pieces.items[i];
        const uint64_t key = (uint64_t)piece->tid << 16 | piece->cpu;
        if (map_get(&seen_rings, key))
            continue;
        map_set(&seen_rings, key, true);
        struct segment_reader reader = {.snapshot = data->setup.snapshot};
        /* A wrapped ring comes in two pieces, and its first PSB may be in the second. */
        for (const struct pt_piece *next = piece; next <= vec_last(&data->pieces); next++)
            if (next->tid == piece->tid && next->cpu == piece->cpu)
                *vec_add(&reader.pieces) = next;
        struct pt_segment first;
        if (segment_reader_next(&reader, &first) && first.start_tsc) {
            earliest_tsc = min_u64(earliest_tsc, first.start_tsc);
            if (first.after_overwritten)
                last_wrapped_tsc = max_u64(last_wrapped_tsc, first.start_tsc);
        }
        segment_reader_fini(&reader);
    }
    map_fini(&seen_rings);
    if (earliest_tsc == UINT64_MAX)
        return 0;
    return clock_map_to_ns(&data->clock, max_u64(earliest_tsc, last_wrapped_tsc));
}

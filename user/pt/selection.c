#include "pt/selection.h"

struct extent {
    uint64_t size_bytes;
    bool is_in_window;
};

static bool is_in_window(const struct pt_segment *segment, const struct clock_map *clock,
                         const struct pt_window *windows, size_t window_count)
{
    if (!segment->start_tsc)
        return true;
    const uint64_t end_ns =
        segment->end_tsc ? clock_map_to_ns(clock, segment->end_tsc) : UINT64_MAX;
    const size_t begun = count_keys_up_to(windows, window_count, sizeof(*windows),
                                          offsetof(struct pt_window, start_ns), end_ns);
    return begun && windows[begun - 1].end_ns >= clock_map_to_ns(clock, segment->start_tsc);
}

/* Whether a segment is within the margin, of which `left_bytes` remain. */
static bool is_near(const struct extent *extent, uint64_t margin_bytes, uint64_t *left_bytes)
{
    const bool near = extent->is_in_window || *left_bytes;
    *left_bytes =
        extent->is_in_window ? margin_bytes : sub_or_zero(*left_bytes, extent->size_bytes);
    return near;
}

void selection_narrow(struct selection *selection, const struct clock_map *clock,
                      const struct pt_window *windows, size_t window_count, uint64_t margin_bytes)
{
    struct segment_reader scout = {.snapshot = selection->reader.snapshot};
    vec_foreach(piece, &selection->reader.pieces)
        *vec_add(&scout.pieces) = *piece;
    VEC(struct extent) extents = {0};
    uint64_t left_bytes = 0;
    for (struct pt_segment segment; segment_reader_next(&scout, &segment);) {
        const struct extent extent = {segment.size_bytes,
                                      is_in_window(&segment, clock, windows, window_count)};
        *vec_add(&extents) = extent;
        *vec_add(&selection->is_wanted) = is_near(&extent, margin_bytes, &left_bytes);
    }
    left_bytes = 0;
    for (size_t i = extents.count; i--;)
        selection->is_wanted.items[i] |= is_near(&extents.items[i], margin_bytes, &left_bytes);
    vec_fini(&extents);
    segment_reader_fini(&scout);
}

static bool skips_next(const struct selection *selection)
{
    return selection->next_index < selection->is_wanted.count &&
           !selection->is_wanted.items[selection->next_index];
}

bool selection_next(struct selection *selection, struct pt_segment *segment)
{
    const bool skips = skips_next(selection);
    if (!segment_reader_next(&selection->reader, segment))
        return false;
    selection->next_index++;
    if (!skips)
        return true;
    selection->skipped_bytes += segment->size_bytes;
    for (struct pt_segment next; segment->end == SEGMENT_CONTINUED && skips_next(selection) &&
                                 segment_reader_next(&selection->reader, &next);) {
        selection->next_index++;
        selection->skipped_bytes += next.size_bytes;
        segment->end = next.end;
        segment->end_tsc = next.end_tsc;
    }
    segment->size_bytes = 0;
    segment->is_skipped = true;
    return true;
}

void selection_fini(struct selection *selection)
{
    segment_reader_fini(&selection->reader);
    vec_fini(&selection->is_wanted);
}

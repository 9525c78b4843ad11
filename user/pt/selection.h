/* A ring's segments, less those that are far from every wanted time. */
#pragma once

#include "pt/decode.h"
#include "pt/segment.h"

struct selection {
    struct segment_reader reader; /* its pieces are filled by the caller */
    VEC(bool) is_wanted;          /* by segment; empty if all are */
    size_t next_index;
    uint64_t skipped_bytes;
};

/* Call it before the first segment is read, or not at all. The windows are sorted and disjoint. */
void selection_narrow(struct selection *selection, const struct clock_map *clock,
                      const struct pt_window *windows, size_t window_count, uint64_t margin_bytes);
/* Like segment_reader_next. One skipped segment stands for as many as follow without a break. */
bool selection_next(struct selection *selection, struct pt_segment *segment);
void selection_fini(struct selection *selection);

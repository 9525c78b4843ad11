/* Lets libipt, which starts only at a PSB, start anywhere in a segment. */
#pragma once

#include "pt/packets.h"

/*
 * Gives a stream that ends where `copy` does: a PSB at `ip`, the `outcomes` that are left, and what
 * `packets` has yet to read. `copy` starts empty, and is reused for later restarts in the same
 * segment.
 */
const uint8_t *splice_segment(struct buffer *copy, const struct packets *packets, uint64_t ip,
                              uint64_t outcomes, bool in_transaction);

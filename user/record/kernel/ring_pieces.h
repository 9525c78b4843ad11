/*
 * The memory of the per-CPU rings. A kernel without preemption keeps the CPU for as long as it
 * takes to allocate and clear a map, so the rings are many small maps, mapped side by side.
 */
#pragma once

#include "base/util.h"
#include "bpf/abi/records.h"

struct bpf_map;

/* Zero-initialised is empty. */
struct ring_pieces {
    uint8_t *memory;
    size_t size_bytes;
};

/* Before the load: sizes `table`, the map of the pieces. */
void ring_pieces_size_table(struct bpf_map *table, uint32_t segment_count);
/* After the load: fills `table`. 0 or a negative errno; call ring_pieces_fini after either. */
int ring_pieces_init(struct ring_pieces *pieces, const struct bpf_map *table);
void ring_pieces_fini(struct ring_pieces *pieces);

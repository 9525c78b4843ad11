/* Reads a BPF ring buffer through a spool, so that the copier can empty it as well. */
#pragma once

#include "record/source/source.h"

struct bpf_map;
struct bpf_ring;

/* Its wake-ups reach the recorder. NULL, with errno set, if it cannot be mapped or watched. */
struct bpf_ring *bpf_ring_new(const struct source_context *context, const struct bpf_map *map);
void bpf_ring_free(struct bpf_ring *ring);

/* Passes on the records written until now. A busy writer cannot prolong that. */
void bpf_ring_drain(struct bpf_ring *ring, void (*take)(void *context, const void *record),
                    void *context);

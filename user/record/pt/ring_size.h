/* How large each CPU's PT ring is asked to be. Its pages stay pinned for the whole recording. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/*
 * `wanted_bytes` is --snapshot-size, or 0 for the default. All rings together may take an eighth of
 * `memory_bytes`: the default shrinks to fit, and a size that was asked for fails with -EINVAL.
 */
int pt_ring_size_choose(uint64_t wanted_bytes, uint64_t cpu_count, uint64_t memory_bytes,
                        const struct notifier *notifier, uint64_t *size_bytes, struct error *error);

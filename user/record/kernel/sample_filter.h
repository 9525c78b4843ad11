/*
 * Lets the samplers use one perf event for each CPU, where the kernel would not keep such an event
 * to the targets: a BPF program drops everybody else's samples before their stacks are copied.
 */
#pragma once

#include "record/source/source.h"

/*
 * Puts the filter into the context. NULL where it is not needed or cannot be had; the samplers then
 * open their events on threads.
 */
struct source *sample_filter_new(struct source_context *context);

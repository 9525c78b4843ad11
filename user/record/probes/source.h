/* The entries and exits of the functions that --probe names. Independent of --kernel. */
#pragma once

#include "record/probes/plan.h"
#include "record/source/source.h"

/*
 * Needs the sideband. `ring_bytes` is a power of two, or 0 for the default. -ENODEV if the kernel
 * cannot probe.
 */
int bpf_probes_new(const struct source_context *context, const struct probe_patterns *patterns,
                   uint64_t ring_bytes, bool kernel, struct source **out, struct error *error);

/* Whether --probe already records that function of a slow trigger's plan. */
bool bpf_probes_cover(struct source *source, const struct planned_function *function);

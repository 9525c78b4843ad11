/* The entries and exits of the functions that --probe names. Independent of --kernel. */
#pragma once

#include "record/probes/plan.h"
#include "record/source/source.h"

/*
 * Needs the sideband. `ring_bytes` is a power of two, or 0 for the default. -ENODEV if the kernel
 * cannot probe.
 */
int bpf_probes_new(const struct source_context *context, const struct probe_patterns *patterns,
                   uint64_t ring_bytes, struct source **out, struct error *error);

/* The ip to unwind from, for a thread that may have been passing a breakpoint at `time_ns`. */
uint64_t bpf_probes_true_ip(struct source *source, uint32_t pid, uint32_t tid, uint64_t time_ns,
                            const struct unwind_registers *registers);
/* Whether every call of that function, which is of another plan, gets a span here. */
bool bpf_probes_cover(struct source *source, const struct planned_function *function);

/*
 * The entries and exits of the functions that --probe names, and the requests that code bounds.
 * Independent of --kernel.
 */
#pragma once

#include "record/probes/plan.h"
#include "record/probes/request_spec.h"
#include "record/source/source.h"
#include "record/source/trigger_spec.h"

/* What they point to is borrowed. */
struct probe_options {
    const struct probe_patterns *patterns;
    const struct request_specs *requests;
    const struct trigger_specs *triggers; /* only those on requests matter */
    uint64_t ring_bytes;                  /* a power of two, or 0 for the default */
    bool kernel;
};

/* Needs the sideband. -ENODEV if the kernel cannot probe. */
int bpf_probes_new(const struct source_context *context, const struct probe_options *options,
                   struct source **out, struct error *error);

/* Whether --probe already records that function of a slow trigger's plan. */
bool bpf_probes_cover(struct source *source, const struct planned_function *function);

/* The triggers on the target's code: finds their sites, and chooses how to watch them. */
#pragma once

#include "record/source/source.h"
#include "record/source/trigger_spec.h"

struct code_trigger_options {
    const struct trigger_specs *specs; /* borrowed; those on the kernel's events are ignored */
    bool kernel;
    uint64_t window_ns;
};

/* Needs the sideband and the alarm. Refuses a trigger that could never fire. */
int code_triggers_new(const struct source_context *context,
                      const struct code_trigger_options *options, struct source **out,
                      struct error *error);

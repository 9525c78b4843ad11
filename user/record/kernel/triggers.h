/* The recorder's side of bpf/kernel/triggers.h. */
#pragma once

#include "record/kernel/loader.h"
#include "record/source/source.h"
#include "record/source/trigger_spec.h"

struct bpf_triggers;

/* Before loading. */
void bpf_triggers_configure(struct kernel_settings *settings, const struct trigger_specs *specs);

/* All is borrowed. */
int bpf_triggers_new(const struct source_context *context, struct loaded_bpf *loaded,
                     const struct trigger_specs *specs, uint64_t window_ns,
                     struct bpf_triggers **out, struct error *error);
void bpf_triggers_free(struct bpf_triggers *triggers);
void bpf_triggers_set_armed(struct bpf_triggers *triggers, bool armed);
void bpf_triggers_drain(struct bpf_triggers *triggers, uint64_t now_ns);

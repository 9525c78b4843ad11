/* The recorder's side of bpf/uprobe/code_triggers.bpf.c. */
#pragma once

#include "record/flight/trigger_sites.h"
#include "record/probes/plan.h"

/* What to watch by uprobe. All is borrowed. */
struct probed_triggers {
    struct probe_plan *plan;                /* of the slow triggers, with the files of all */
    const struct trigger_spec *const *slow; /* by the plan's patterns */
    const struct trigger_sites *sites;      /* or NULL */
    uint64_t window_ns;
    bool needs_file_wide; /* fail with -EBUSY if a new process would miss some of `sites` */
};

struct bpf_code_triggers;

/* Needs the sideband. They begin disarmed. */
int bpf_code_triggers_new(const struct source_context *context,
                          const struct probed_triggers *watched, struct bpf_code_triggers **out,
                          struct error *error);
/* Takes NULL. */
void bpf_code_triggers_free(struct bpf_code_triggers *triggers);

/* How many sites the plan may grow to. */
size_t bpf_code_triggers_room(const struct bpf_code_triggers *triggers);
/* Watches the sites that were added since, to the plan and to `sites`. */
int bpf_code_triggers_extend(struct bpf_code_triggers *triggers, struct error *error);
/* Tells the user of each slow trigger that never fired, and why. */
void bpf_code_triggers_tell_idle(const struct bpf_code_triggers *triggers);

/* These are the operations of source.h. */
void bpf_code_triggers_set_armed(struct bpf_code_triggers *triggers, bool armed);
void bpf_code_triggers_drain(struct bpf_code_triggers *triggers);
void bpf_code_triggers_retarget(struct bpf_code_triggers *triggers,
                                const struct target_change *change);

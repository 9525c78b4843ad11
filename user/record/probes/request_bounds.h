/* The recorder's side of bpf/uprobe/request_bounds.bpf.c, which the probes' source drives. */
#pragma once

#include "record/probes/request_spec.h"
#include "record/probes/uprobes.h"
#include "record/source/trigger_spec.h"

/* All is borrowed. */
struct bounds_setup {
    const struct source_context *context;
    const struct request_specs *specs; /* there may be none, and then nothing is done */
    const struct trigger_specs *triggers;
    struct uprobe_bpf *skeleton;
    struct uprobes *uprobes;
    struct probe_plan *plan;
    size_t first_pattern; /* of the plan: from there on they are the specs' functions, in order */
};

struct request_bounds;

/* Comes before the skeleton is loaded. */
struct request_bounds *request_bounds_new(const struct bounds_setup *setup);
/* Takes NULL. */
void request_bounds_free(struct request_bounds *bounds);

/* After the loading, with the plan's files still open. Refuses marks that none of them has. */
int request_bounds_start(struct request_bounds *bounds, struct error *error);
/* Watches the marks in a file that was loaded later, which is then used. */
int request_bounds_watch_marks(struct request_bounds *bounds, struct probe_file *file,
                               struct error *error);
/* Tells BPF of the plan's sites from `first` on. It must come before they are attached. */
int request_bounds_describe_sites(const struct request_bounds *bounds, size_t first,
                                  struct error *error);

/* Takes a hit that is no HIT_BREAKPOINT. */
void request_bounds_write(struct request_bounds *bounds, const struct probe_hit *hit);
/* Reports the trigger's hits to the alarm. */
void request_bounds_drain(struct request_bounds *bounds);
/* Tells the user of each spec that gave no request, or left some out. */
void request_bounds_tell_missed(const struct request_bounds *bounds);

/* Resolves function, address and line triggers to instructions in the target's files. */
#pragma once

#include "record/probes/files.h"
#include "record/source/stack_writer.h"
#include "record/source/trigger_spec.h"

enum indicator_form {
    INDICATOR_NONE,
    INDICATOR_PLAIN,
    INDICATOR_TAGGED, /* OCaml passes n as 2n + 1 */
};

struct trigger_site {
    const char *spec; /* for "?", the name that was chosen */
    const struct probe_file *file;
    uint64_t offset;
    bool takes_probe;
    enum indicator_form indicator;
};

/* Zero-initialised is empty. */
struct trigger_sites {
    VEC(struct trigger_site) list; /* no two are at one instruction */
    struct arena names;
};

/* Refuses a trigger that has no site. The results last as long as `files`, which may grow. */
int trigger_sites_find(struct trigger_sites *sites, struct probe_files *files,
                       const struct target *target, const struct trigger_specs *specs,
                       struct error *error);
void trigger_sites_fini(struct trigger_sites *sites);

/* Raises the alarm for a thread that hit the site, and writes its stack as a SAMPLE_MARK. */
void trigger_site_report(const struct trigger_site *site, struct stack_writer *stacks,
                         struct raw_stack *stack, uint64_t duration_ns);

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
    bool has_fired;
};

/* A trigger other than a slow one, and where it is. */
struct placed_trigger {
    const struct trigger_spec *spec;
    const char *text;
    const char *pattern;                    /* of a function; else NULL */
    VEC(const struct trigger_site *) sites; /* none while it is awaited */
};

/* Zero-initialised is empty. */
struct trigger_sites {
    VEC(struct placed_trigger) triggers;
    VEC(struct trigger_site *) list; /* no two are at one instruction */
    struct arena arena;
};

/* Refuses a trigger that can never have a site. The results last as long as `files`. */
int trigger_sites_find(struct trigger_sites *sites, struct probe_files *files,
                       const struct target *target, const struct trigger_specs *specs,
                       const struct notifier *notifier, struct error *error);
/* Appends the sites in a file that was loaded later. */
void trigger_sites_extend(struct trigger_sites *sites, struct probe_file *file,
                          const struct notifier *notifier);
bool trigger_sites_await(const struct trigger_sites *sites);
/* Tells the user of each trigger that had no site, or never fired. */
void trigger_sites_tell_idle(const struct trigger_sites *sites, const struct notifier *notifier);
void trigger_sites_fini(struct trigger_sites *sites);

/* Raises the alarm for a thread that hit the site, and writes its stack as a SAMPLE_MARK. */
void trigger_site_report(struct trigger_site *site, struct stack_writer *stacks,
                         struct raw_stack *stack, uint64_t duration_ns);

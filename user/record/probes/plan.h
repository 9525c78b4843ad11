/* From --probe's patterns to numbered breakpoints. */
#pragma once

#include "record/probes/sites.h"
#include "trace/location.h"

struct probe_patterns {
    VEC(const char *) patterns;
};

struct planned_function {
    struct probe_file *file;
    struct function_sites sites;
    enum probe_role role;
    size_t pattern;           /* the first that matched a ROLE_SPAN */
    struct location location; /* for the recorder to fill in */
};

struct planned_site {
    struct planned_function *function;
    const struct probe_site *site; /* its cookie holds its index in the plan */
    struct site_rules rules;
};

struct probe_plan {
    struct probe_files files;
    VEC(struct planned_function) functions;
    VEC(struct planned_site) sites;
    size_t span_function_count;
};

/*
 * Fills a plan that is zero but for its open `files`, and is to be freed either way. Fails unless
 * each pattern gives some probe.
 */
int probe_plan_make(struct probe_plan *plan, const struct target *target,
                    const struct probe_patterns *patterns, const struct notifier *notifier,
                    struct error *error);
void probe_plan_fini(struct probe_plan *plan);

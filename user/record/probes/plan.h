/* From --probe's patterns to numbered breakpoints. */
#pragma once

#include "record/probes/sites.h"
#include "trace/location.h"

#define MOST_PLANNED_SITES (1U << PROBE_SITE_BITS)

struct probe_patterns {
    VEC(const char *) patterns;
};

struct planned_function {
    struct probe_file *file;
    const struct symbol *symbol;
    struct function_sites sites;
    enum probe_role role;
    uint32_t index; /* in the plan */
    size_t pattern; /* the first that matched a ROLE_SPAN */
    bool is_late;   /* it was found while recording */
    /* For the recorder to fill in. */
    struct location location;
    bool was_hit;
};

struct planned_pattern {
    const char *text;
    VEC(const struct planned_function *) functions; /* none while it is awaited */
};

struct planned_site {
    struct planned_function *function;
    const struct probe_site *site; /* its cookie holds its index in the plan */
    struct site_rules rules;
};

struct probe_plan {
    struct probe_files files;
    VEC(struct planned_pattern) patterns;
    VEC(struct planned_function *) functions;
    VEC(struct planned_site) sites;
    size_t span_function_count;
};

/*
 * Fills a plan that is zero but for its open `files`, and is to be freed either way. Fails unless
 * each pattern gives some probe, or can be awaited.
 */
int probe_plan_make(struct probe_plan *plan, const struct target *target,
                    const struct probe_patterns *patterns, const struct notifier *notifier,
                    struct error *error);
/*
 * Adds the sites in a file that was loaded later, up to `most_sites` in all. Gives whether a
 * pattern matched there.
 */
bool probe_plan_extend(struct probe_plan *plan, struct probe_file *file, size_t most_sites,
                       const struct notifier *notifier);
bool probe_plan_awaits(const struct probe_plan *plan);
/* Tells the user if the pattern had no function, or none that was hit, and gives whether it did. */
bool probe_plan_tell_if_idle(const struct probe_plan *plan, size_t pattern, const char *option,
                             const char *argument, const struct notifier *notifier);
void probe_plan_fini(struct probe_plan *plan);

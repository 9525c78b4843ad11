#include "record/probes/plan.h"

#include "base/text.h"
#include "symbols/demangle.h"

#include <errno.h>

#define MAX_FUNCTIONS 10000
#define MAX_NAMED_REFUSALS 5
#define SHOWN_COLUMNS 100

static const struct runtime_function {
    const char *name;
    enum probe_role role;
} runtime_functions[] = {
    {"__cxa_begin_catch", ROLE_CATCH},
    {"siglongjmp", ROLE_LONGJMP}, /* longjmp and _longjmp are its aliases */
    {"__longjmp_chk", ROLE_LONGJMP},
};

/* NULL, or why it was left out. */
static const char *add_function(struct probe_plan *plan, const struct found_function *found,
                                enum probe_role role)
{
    struct planned_function function = {.file = found->file, .role = role};
    const char *problem = function_sites_find(found, &function.sites);
    if (problem) {
        function_sites_fini(&function.sites);
        return problem;
    }
    if (role != ROLE_SPAN)
        function.sites.sites.count = 1;
    if (role == ROLE_LONGJMP)
        function.sites.sites.items[0].cookie.value = PROBE_VALUE_LONGJMP_SP;
    plan->span_function_count += role == ROLE_SPAN;
    *vec_add(&plan->functions) = function;
    return NULL;
}

/* Adds the found functions from `first` on. False if there are some, and none can be probed. */
static bool add_matches(struct probe_plan *plan, const struct found_functions *found, size_t first,
                        const struct notifier *notifier)
{
    size_t refused_count = 0;
    for (size_t i = first; i < found->functions.count; i++) {
        const struct found_function *function = &found->functions.items[i];
        const char *problem = add_function(plan, function, ROLE_SPAN);
        if (!problem || refused_count++ >= MAX_NAMED_REFUSALS)
            continue;
        char *name = demangle(function->symbol->name);
        notify(notifier, "%s gets no probe, as %s", text_name(name, SHOWN_COLUMNS).text, problem);
        free(name);
    }
    if (refused_count > MAX_NAMED_REFUSALS)
        notify(notifier, "%zu more functions get no probe", refused_count - MAX_NAMED_REFUSALS);
    return !refused_count || refused_count < found->functions.count - first;
}

static int add_pattern(struct probe_plan *plan, const struct target *target, const char *pattern,
                       struct found_functions *found, const struct notifier *notifier,
                       struct error *error)
{
    const size_t first = found->functions.count;
    const int result = probe_files_find(&plan->files, target, pattern, found, error);
    if (result)
        return result;
    if (found->functions.count > MAX_FUNCTIONS)
        return error_set(error, E2BIG,
                         "with '%s', %zu functions match, and at most %d can be probed; narrow it, "
                         "or give PATH:GLOB",
                         pattern, found->functions.count, MAX_FUNCTIONS);
    if (!add_matches(plan, found, first, notifier))
        return error_set(error, ENOTSUP,
                         "nothing that '%s' matches can be probed safely; probe a caller", pattern);
    return 0;
}

static void add_runtime(struct probe_plan *plan, const struct runtime_function *runtime)
{
    struct found_functions found = {0};
    probe_files_find_exact(&plan->files, runtime->name, &found);
    vec_foreach(function, &found.functions)
        add_function(plan, function, runtime->role);
    vec_fini(&found.functions);
}

static int number_sites(struct probe_plan *plan, struct error *error)
{
    const uint32_t highest = (1U << PROBE_SITE_BITS) - 1;
    vec_foreach(function, &plan->functions) {
        vec_foreach(site, &function->sites.sites) {
            if (plan->sites.count > highest)
                return error_set(error, E2BIG, "these functions have too many exits; probe fewer");
            site->cookie.site = plan->sites.count & ((1U << PROBE_SITE_BITS) - 1);
            *vec_add(&plan->sites) = (struct planned_site){
                function, site, function_sites_rules(&function->sites, site, function->role)};
        }
    }
    return 0;
}

int probe_plan_make(struct probe_plan *plan, const struct target *target,
                    const struct probe_patterns *patterns, const struct notifier *notifier,
                    struct error *error)
{
    struct found_functions found = {0};
    int result = 0;
    for (size_t i = 0; !result && i < patterns->patterns.count; i++) {
        size_t added = plan->functions.count;
        result = add_pattern(plan, target, patterns->patterns.items[i], &found, notifier, error);
        for (; added < plan->functions.count; added++)
            plan->functions.items[added].pattern = i;
    }
    vec_fini(&found.functions);
    if (result)
        return result;
    for (size_t i = 0; i < ARRAY_SIZE(runtime_functions); i++)
        add_runtime(plan, &runtime_functions[i]);
    return number_sites(plan, error);
}

void probe_plan_fini(struct probe_plan *plan)
{
    vec_foreach(function, &plan->functions)
        function_sites_fini(&function->sites);
    vec_fini(&plan->functions);
    vec_fini(&plan->sites);
    probe_files_fini(&plan->files);
}

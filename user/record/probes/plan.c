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

/* One addition to a plan. */
struct planning {
    struct probe_plan *plan;
    const struct notifier *notifier;
    size_t most_sites;
    bool is_late;
    bool is_full;       /* a function was left out for want of room */
    struct map symbols; /* those already tried -> their function, or this structure if none */
};

static void number_sites(struct probe_plan *plan, struct planned_function *function)
{
    vec_foreach(site, &function->sites.sites) {
        site->cookie.site = plan->sites.count & (MOST_PLANNED_SITES - 1);
        *vec_add(&plan->sites) = (struct planned_site){
            function, site, function_sites_rules(&function->sites, site, function->role)};
    }
}

/* NULL, or why it was left out. It becomes the plan's last function. */
static const char *add_function(struct planning *planning, const struct found_function *found,
                                enum probe_role role, size_t pattern)
{
    struct probe_plan *plan = planning->plan;
    struct function_sites sites = {0};
    const char *problem = function_sites_find(found, &sites);
    if (!problem && role != ROLE_SPAN)
        sites.sites.count = 1;
    if (!problem && (plan->sites.count + sites.sites.count > planning->most_sites ||
                     (role == ROLE_SPAN && plan->span_function_count == MAX_FUNCTIONS))) {
        planning->is_full = true;
        problem = "there are too many breakpoints";
    }
    if (problem) {
        function_sites_fini(&sites);
        return problem;
    }
    if (role == ROLE_LONGJMP)
        sites.sites.items[0].cookie.value = PROBE_VALUE_LONGJMP_SP;
    struct planned_function *function = xmalloc(sizeof(*function));
    *function = (struct planned_function){.file = found->file,
                                          .symbol = found->symbol,
                                          .sites = sites,
                                          .role = role,
                                          .index = (uint32_t)plan->functions.count,
                                          .pattern = pattern,
                                          .is_late = planning->is_late};
    found->file->is_used = true;
    plan->span_function_count += role == ROLE_SPAN;
    *vec_add(&plan->functions) = function;
    number_sites(plan, function);
    return NULL;
}

static void add_matches(struct planning *planning, const struct found_functions *found,
                        size_t pattern)
{
    struct probe_plan *plan = planning->plan;
    size_t refused_count = 0;
    vec_foreach(function, &found->functions) {
        const uint64_t key = (uintptr_t)function->symbol;
        const char *problem = NULL;
        if (!map_get(&planning->symbols, key)) {
            problem = add_function(planning, function, ROLE_SPAN, pattern);
            map_set_pointer(&planning->symbols, key,
                            problem ? (void *)planning : *vec_last(&plan->functions));
        }
        const void *planned = map_get_pointer(&planning->symbols, key);
        if (planned != planning)
            *vec_add(&plan->patterns.items[pattern].functions) = planned;
        if (!problem || refused_count++ >= MAX_NAMED_REFUSALS)
            continue;
        char *name = demangle(function->symbol->name);
        notify(planning->notifier, "%s gets no probe, as %s", text_name(name, SHOWN_COLUMNS).text,
               problem);
        free(name);
    }
    if (refused_count > MAX_NAMED_REFUSALS)
        notify(planning->notifier, "%zu more functions get no probe",
               refused_count - MAX_NAMED_REFUSALS);
}

static int add_pattern(struct planning *planning, const struct target *target, const char *text,
                       struct error *error)
{
    struct probe_plan *plan = planning->plan;
    *vec_add(&plan->patterns) = (struct planned_pattern){.text = text};
    struct found_functions found = {0};
    int result = probe_files_find(&plan->files, target, text, &found, planning->notifier, error);
    size_t count = planning->symbols.count;
    vec_foreach(function, &found.functions)
        count += !map_get(&planning->symbols, (uintptr_t)function->symbol);
    if (!result && count > MAX_FUNCTIONS)
        result =
            error_set(error, E2BIG,
                      "with '%s', %zu functions match, and at most %d can be probed; narrow it, "
                      "or give PATH:GLOB",
                      text, count, MAX_FUNCTIONS);
    if (!result)
        add_matches(planning, &found, plan->patterns.count - 1);
    if (!result && found.functions.count && !vec_last(&plan->patterns)->functions.count)
        result = error_set(error, ENOTSUP,
                           "nothing that '%s' matches can be probed safely; probe a caller", text);
    vec_fini(&found.functions);
    return result;
}

static void add_runtimes(struct planning *planning, const struct probe_files *files)
{
    for (size_t i = 0; i < ARRAY_SIZE(runtime_functions); i++) {
        struct found_functions found = {0};
        probe_files_find_exact(files, runtime_functions[i].name, &found);
        vec_foreach(function, &found.functions)
            add_function(planning, function, runtime_functions[i].role, 0);
        vec_fini(&found.functions);
    }
}

int probe_plan_make(struct probe_plan *plan, const struct target *target,
                    const struct probe_patterns *patterns, const struct notifier *notifier,
                    struct error *error)
{
    struct planning planning = {
        .plan = plan, .notifier = notifier, .most_sites = MOST_PLANNED_SITES};
    int result = 0;
    for (size_t i = 0; !result && i < patterns->patterns.count; i++)
        result = add_pattern(&planning, target, patterns->patterns.items[i], error);
    if (!result && plan->patterns.count)
        add_runtimes(&planning, &plan->files);
    map_fini(&planning.symbols);
    if (!result && planning.is_full)
        return error_set(error, E2BIG, "these functions have too many exits; probe fewer");
    return result;
}

bool probe_plan_extend(struct probe_plan *plan, struct probe_file *file, size_t most_sites,
                       const struct notifier *notifier)
{
    struct planning planning = {
        .plan = plan, .notifier = notifier, .most_sites = most_sites, .is_late = true};
    const struct probe_files files = probe_files_only(&file);
    const size_t known_count = plan->span_function_count;
    for (size_t i = 0; i < plan->patterns.count; i++) {
        struct found_functions found = {0};
        probe_files_find_later(&files, plan->patterns.items[i].text, &found);
        add_matches(&planning, &found, i);
        vec_fini(&found.functions);
    }
    if (plan->patterns.count)
        add_runtimes(&planning, &files);
    map_fini(&planning.symbols);
    return plan->span_function_count > known_count;
}

bool probe_plan_awaits(const struct probe_plan *plan)
{
    vec_foreach(pattern, &plan->patterns)
        if (!pattern->functions.count)
            return true;
    return false;
}

bool probe_plan_tell_if_idle(const struct probe_plan *plan, size_t pattern, const char *option,
                             const char *argument, const struct notifier *notifier)
{
    const struct planned_pattern *planned = &plan->patterns.items[pattern];
    vec_foreach(function, &planned->functions)
        if ((*function)->was_hit)
            return false;
    if (planned->functions.count)
        notify(notifier, "%s %s was armed in %s, and never hit", option, argument,
               module_path(planned->functions.items[0]->file->module));
    else
        notify(notifier, "%s %s was never armed: no target loaded such a function", option,
               argument);
    return true;
}

void probe_plan_fini(struct probe_plan *plan)
{
    vec_foreach(function, &plan->functions) {
        function_sites_fini(&(*function)->sites);
        free(*function);
    }
    vec_foreach(pattern, &plan->patterns)
        vec_fini(&pattern->functions);
    vec_fini(&plan->patterns);
    vec_fini(&plan->functions);
    vec_fini(&plan->sites);
    probe_files_fini(&plan->files);
}

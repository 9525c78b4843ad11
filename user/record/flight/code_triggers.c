#include "record/flight/code_triggers.h"

#include "record/flight/breakpoints.h"
#include "record/flight/uprobe_triggers.h"
#include "record/kernel/loader.h"

#include <errno.h>

struct code_triggers {
    struct source source;
    const struct source_context *context;
    uint64_t window_ns;
    struct probe_plan plan; /* of the slow triggers; its files are those of `sites` too */
    VEC(const struct trigger_spec *) slow;
    struct trigger_sites sites;
    struct breakpoints *breakpoints;  /* or NULL */
    struct bpf_code_triggers *probed; /* or NULL */
};

static struct code_triggers *self(struct source *source)
{
    return CONTAINER_OF(source, struct code_triggers, source);
}

static int start(struct source *source, struct error *error)
{
    (void)source;
    (void)error;
    return 0;
}

static void launch(struct source *source)
{
    if (self(source)->breakpoints)
        breakpoints_launch(self(source)->breakpoints);
}

static void drain(struct source *source)
{
    if (self(source)->breakpoints)
        breakpoints_drain(self(source)->breakpoints);
    if (self(source)->probed)
        bpf_code_triggers_drain(self(source)->probed);
}

static void set_armed(struct source *source, bool armed)
{
    if (self(source)->breakpoints)
        breakpoints_set_armed(self(source)->breakpoints, armed);
    if (self(source)->probed)
        bpf_code_triggers_set_armed(self(source)->probed, armed);
}

static void stop(struct source *source)
{
    set_armed(source, false);
}

static void free_source(struct source *source)
{
    struct code_triggers *triggers = self(source);
    breakpoints_free(triggers->breakpoints);
    bpf_code_triggers_free(triggers->probed);
    trigger_sites_fini(&triggers->sites);
    probe_plan_fini(&triggers->plan);
    vec_fini(&triggers->slow);
    free(triggers);
}

static int compare_thresholds(const void *left, const void *right)
{
    return compare_u64((*(const struct trigger_spec *const *)left)->threshold_ns,
                       (*(const struct trigger_spec *const *)right)->threshold_ns);
}

/* Shortest first, as a function belongs to the first pattern that matches it. */
static int plan_slow(struct code_triggers *triggers, const struct trigger_specs *specs,
                     struct error *error)
{
    vec_foreach(spec, &specs->list)
        if (spec->kind == TRIGGER_SLOW)
            *vec_add(&triggers->slow) = spec;
    if (!triggers->slow.count)
        return 0;
    vec_sort(&triggers->slow, compare_thresholds);
    struct probe_patterns patterns = {0};
    vec_foreach(spec, &triggers->slow)
        *vec_add(&patterns.patterns) = (*spec)->subject;
    const int result = probe_plan_make(&triggers->plan, triggers->context->target, &patterns,
                                       triggers->context->notifier, error);
    vec_fini(&patterns.patterns);
    return result;
}

static int use_uprobes(struct code_triggers *triggers, bool with_sites, struct error *error)
{
    const struct probed_triggers watched = {.plan = &triggers->plan,
                                            .slow = triggers->slow.items,
                                            .sites = with_sites ? &triggers->sites : NULL,
                                            .window_ns = triggers->window_ns};
    return bpf_code_triggers_new(triggers->context, &watched, &triggers->probed, error);
}

/* The first site that no uprobe can take, or that is in a file which is not mapped yet. */
static const struct trigger_site *find_site(const struct trigger_sites *sites, bool is_late)
{
    vec_foreach(site, &sites->list)
        if (is_late ? site->file->is_late : !site->takes_probe)
            return site;
    return NULL;
}

static int use_breakpoints(struct code_triggers *triggers, struct error *error)
{
    const struct source_context *context = triggers->context;
    const size_t needed = breakpoints_needed(&triggers->sites, context->target);
    const struct trigger_site *unfit = find_site(&triggers->sites, false);
    if (needed > DEBUG_REGISTERS)
        return error_set(error, ENOSPC,
                         "the triggers are at %zu places, and the CPU has %d debug registers; set "
                         "fewer, or %s%s",
                         needed, DEBUG_REGISTERS,
                         unfit ? "leave out the one that no uprobe can take: "
                               : "run as root, which can use uprobes",
                         unfit ? unfit->spec : "");
    int result = breakpoints_new(context, &triggers->sites, &triggers->breakpoints, error);
    if (!result && triggers->slow.count)
        result = use_uprobes(triggers, false, error);
    const struct trigger_site *late = find_site(&triggers->sites, true);
    if (!result && late)
        notify(context->notifier,
               "a breakpoint in %s can be set only once that is loaded, so its first milliseconds "
               "are not watched; as root, uprobes miss nothing",
               module_path(late->file->module));
    return result;
}

/*
 * Debug registers leave the code alone, and cost nothing while disarmed. But they are few, they are
 * loaded at each switch, which --kernel otherwise avoids, and they need the code to be mapped.
 */
static int choose_means(struct code_triggers *triggers, bool kernel, struct error *error)
{
    if (!triggers->sites.list.count)
        return use_uprobes(triggers, false, error);
    struct error unused;
    const bool can_probe = !find_site(&triggers->sites, false) && !bpf_check_privileges(&unused);
    const bool prefers_probes = can_probe && (kernel || find_site(&triggers->sites, true));
    const int result =
        prefers_probes ? use_uprobes(triggers, true, error) : use_breakpoints(triggers, error);
    if (!result || !can_probe || triggers->breakpoints)
        return result;
    const int second =
        prefers_probes ? use_breakpoints(triggers, &unused) : use_uprobes(triggers, true, &unused);
    return second ? result : 0;
}

int code_triggers_new(const struct source_context *context,
                      const struct code_trigger_options *options, struct source **out,
                      struct error *error)
{
    static const struct source_ops ops = {.start = start,
                                          .drain = drain,
                                          .stop = stop,
                                          .finish = drain,
                                          .free = free_source,
                                          .set_armed = set_armed,
                                          .launch = launch};
    struct code_triggers *triggers = xmalloc(sizeof(*triggers));
    *triggers = (struct code_triggers){
        .source.ops = &ops, .context = context, .window_ns = options->window_ns};
    struct probe_files *files = &triggers->plan.files;
    probe_files_open(files, context->target);
    int result = plan_slow(triggers, options->specs, error);
    if (!result)
        result =
            trigger_sites_find(&triggers->sites, files, context->target, options->specs, error);
    probe_files_close_lines(files);
    if (!result)
        result = choose_means(triggers, options->kernel, error);
    if (result) {
        free_source(&triggers->source);
        return result;
    }
    *out = &triggers->source;
    return 0;
}

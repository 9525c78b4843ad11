#include "record/flight/code_triggers.h"

#include "record/flight/breakpoints.h"
#include "record/flight/uprobe_triggers.h"
#include "record/kernel/loader.h"
#include "record/probes/mapping_feed.h"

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
    struct mapping_feed feed;
    bool has_started;
};

static struct code_triggers *self(struct source *source)
{
    return CONTAINER_OF(source, struct code_triggers, source);
}

static int start(struct source *source, struct error *error)
{
    (void)error;
    self(source)->has_started = true;
    return 0;
}

static void launch(struct source *source)
{
    if (self(source)->breakpoints)
        breakpoints_launch(self(source)->breakpoints);
}

/* Gives whether a trigger has a place in it. */
static bool watch_new_file(struct code_triggers *triggers, struct probe_file *file)
{
    const struct notifier *notifier = triggers->context->notifier;
    const size_t site_count = triggers->sites.list.count;
    bool matches = triggers->slow.count &&
                   probe_plan_extend(&triggers->plan, file,
                                     bpf_code_triggers_room(triggers->probed), notifier);
    trigger_sites_extend(&triggers->sites, file, notifier);
    matches |= triggers->sites.list.count > site_count;
    struct error error;
    if (file->is_used && triggers->probed && bpf_code_triggers_extend(triggers->probed, &error))
        notify(notifier, "a trigger may miss hits: %s", error.message);
    probe_files_close_unused(&triggers->plan.files);
    return matches;
}

static void follow_mapping(void *context, struct code_mapping *mapping)
{
    struct code_triggers *triggers = context;
    struct probe_file *file = probe_files_add_mapped(&triggers->plan.files, mapping);
    const bool is_new = file && watch_new_file(triggers, file);
    if (triggers->breakpoints && breakpoints_follow(triggers->breakpoints, mapping))
        mapping_feed_tell_delay(&triggers->feed, mapping,
                                "a hardware breakpoint needs the address first");
    else if (is_new)
        mapping_feed_tell_delay(&triggers->feed, mapping,
                                "with PATH:FUNCTION they are set before it is loaded");
}

/* The first site that no uprobe can take, or that is in a file which is not mapped yet. */
static const struct trigger_site *find_site(const struct trigger_sites *sites, bool is_late)
{
    vec_foreach(site, &sites->list)
        if (is_late ? (*site)->file->is_late : !(*site)->takes_probe)
            return *site;
    return NULL;
}

/* Whether some mapping to come has to be acted on at once. */
static bool awaits_mapping(const struct code_triggers *triggers)
{
    return probe_plan_awaits(&triggers->plan) || trigger_sites_await(&triggers->sites) ||
           (triggers->breakpoints && find_site(&triggers->sites, true));
}

static void drain(struct source *source)
{
    struct code_triggers *triggers = self(source);
    if (triggers->probed)
        bpf_code_triggers_drain(triggers->probed);
    if (triggers->breakpoints)
        breakpoints_drain(triggers->breakpoints);
    mapping_feed_drain(&triggers->feed, follow_mapping, triggers);
    probe_files_end_batch(&triggers->plan.files);
    if (!awaits_mapping(triggers))
        mapping_feed_relax(&triggers->feed);
}

static void retarget(struct source *source, const struct target_change *change)
{
    struct code_triggers *triggers = self(source);
    if (triggers->breakpoints)
        breakpoints_retarget(triggers->breakpoints, change);
    if (triggers->probed)
        bpf_code_triggers_retarget(triggers->probed, change);
    mapping_feed_retarget(&triggers->feed, change);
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
    if (triggers->has_started)
        trigger_sites_tell_idle(&triggers->sites, triggers->context->notifier);
    if (triggers->has_started && triggers->slow.count)
        bpf_code_triggers_tell_idle(triggers->probed);
    mapping_feed_fini(&triggers->feed);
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

enum uprobe_use {
    UPROBES_FOR_SLOW,
    UPROBES_FOR_ALL,
    UPROBES_IF_FILE_WIDE, /* for all, or for none */
};

static int use_uprobes(struct code_triggers *triggers, enum uprobe_use use, struct error *error)
{
    const struct probed_triggers watched = {.plan = &triggers->plan,
                                            .slow = triggers->slow.items,
                                            .sites =
                                                use == UPROBES_FOR_SLOW ? NULL : &triggers->sites,
                                            .window_ns = triggers->window_ns,
                                            .needs_file_wide = use == UPROBES_IF_FILE_WIDE};
    return bpf_code_triggers_new(triggers->context, &watched, &triggers->probed, error);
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
        result = use_uprobes(triggers, UPROBES_FOR_SLOW, error);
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
 * A fork hands them down at once and an exec does not, so file-wide uprobes cover children better.
 */
static int choose_means(struct code_triggers *triggers, bool kernel, struct error *error)
{
    if (!triggers->sites.triggers.count)
        return use_uprobes(triggers, UPROBES_FOR_SLOW, error);
    struct error unused;
    const bool can_probe = !find_site(&triggers->sites, false) && !bpf_check_privileges(&unused);
    const struct target *target = triggers->context->target;
    const bool prefers_probes =
        can_probe && (kernel || target_has_entrants(target) || find_site(&triggers->sites, true) ||
                      trigger_sites_await(&triggers->sites));
    if (can_probe && !prefers_probes && target->scope == TARGET_TREES &&
        use_uprobes(triggers, UPROBES_IF_FILE_WIDE, &unused) == 0)
        return 0;
    const int result = prefers_probes ? use_uprobes(triggers, UPROBES_FOR_ALL, error)
                                      : use_breakpoints(triggers, error);
    if (!result || !can_probe || triggers->breakpoints)
        return result;
    const int second = prefers_probes ? use_breakpoints(triggers, &unused)
                                      : use_uprobes(triggers, UPROBES_FOR_ALL, &unused);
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
                                          .retarget = retarget,
                                          .set_armed = set_armed,
                                          .launch = launch};
    struct code_triggers *triggers = xmalloc(sizeof(*triggers));
    *triggers = (struct code_triggers){
        .source.ops = &ops, .context = context, .window_ns = options->window_ns};
    struct probe_files *files = &triggers->plan.files;
    probe_files_open(files, context->target);
    int result = plan_slow(triggers, options->specs, error);
    if (!result)
        result = trigger_sites_find(&triggers->sites, files, context->target, options->specs,
                                    context->notifier, error);
    probe_files_close_unused(files);
    if (!result)
        result = choose_means(triggers, options->kernel, error);
    if (result) {
        free_source(&triggers->source);
        return result;
    }
    mapping_feed_init(&triggers->feed, context);
    if (awaits_mapping(triggers))
        mapping_feed_hurry(&triggers->feed);
    *out = &triggers->source;
    return 0;
}

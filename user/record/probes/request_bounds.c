#include "record/probes/request_bounds.h"

#include "base/text.h"
#include "bpf/abi/messages.h"
#include "bpf/abi/probed_targets.h"
#include "bpf/abi/request_bounds.h"
#include "symbols/demangle.h"
#include "symbols/elf/go_table.h"
#include "symbols/elf/usdt_notes.h"
#include "symbols/search/name_match.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <uprobe.skel.h>

/* libbpf takes an entry for each mark in each process that is probed by itself. */
#define USDT_SPEC_ENTRIES 8192

struct request_bounds {
    struct bounds_setup in;
    const struct trigger_spec *trigger; /* the shortest on requests; or NULL */
    struct ring_buffer *slow_ring;
    uint64_t unsent_count;      /* that have been reported */
    VEC(char *) function_names; /* by their index in the plan; NULL until needed */
};

static bool has_source(const struct request_specs *specs, enum request_source source)
{
    vec_foreach(spec, &specs->in_code)
        if (spec->source == source)
            return true;
    return false;
}

static uint32_t number_of(const struct request_bounds *bounds, const struct request_spec *spec)
{
    return (uint32_t)(spec - bounds->in.specs->in_code.items);
}

struct request_bounds *request_bounds_new(const struct bounds_setup *setup)
{
    struct request_bounds *bounds = xmalloc(sizeof(*bounds));
    *bounds = (struct request_bounds){.in = *setup};
    if (!setup->specs->in_code.count)
        return bounds;
    vec_foreach(spec, &setup->triggers->list)
        if (spec->kind == TRIGGER_REQUEST &&
            (!bounds->trigger || spec->threshold_ns < bounds->trigger->threshold_ns))
            bounds->trigger = spec;
    struct uprobe_bpf *skeleton = setup->skeleton;
    skeleton->rodata->slow_request_ns = bounds->trigger ? bounds->trigger->threshold_ns : 0;
    bpf_map__set_autocreate(skeleton->maps.open_requests, true);
    bpf_map__set_autocreate(skeleton->maps.slow_requests, true);
    bpf_map__set_autocreate(skeleton->maps.request_sites,
                            has_source(setup->specs, REQUEST_FUNCTION));
    if (has_source(setup->specs, REQUEST_USDT)) {
        bpf_program__set_autoload(skeleton->progs.on_request_mark, true);
        bpf_map__set_autocreate(skeleton->maps.__bpf_usdt_ip_to_spec_id, true);
        bpf_map__set_autocreate(skeleton->maps.__bpf_usdt_specs, true);
        bpf_map__set_max_entries(skeleton->maps.__bpf_usdt_specs, USDT_SPEC_ENTRIES);
    }
    return bounds;
}

void request_bounds_free(struct request_bounds *bounds)
{
    if (!bounds)
        return;
    ring_buffer__free(bounds->slow_ring);
    vec_foreach(name, &bounds->function_names)
        free(*name);
    vec_fini(&bounds->function_names);
    free(bounds);
}

/* ---- USDT marks ---- */

/* `name` may be NULL for any. */
static bool has_mark(const struct usdt_names *names, const char *provider, const char *name)
{
    vec_foreach(known, &names->list)
        if (strcmp(known->provider, provider) == 0 && (!name || strcmp(known->name, name) == 0))
            return true;
    return false;
}

static int check_marks(const struct usdt_names *names, const struct request_spec *spec,
                       struct error *error)
{
    const char *absent = !has_mark(names, spec->provider, spec->start) ? spec->start
                         : !has_mark(names, spec->provider, spec->end) ? spec->end
                                                                       : NULL;
    if (!absent)
        return 0;
    const bool has_provider = has_mark(names, spec->provider, NULL);
    struct near_names near = {.wanted = has_provider ? absent : spec->provider};
    vec_foreach(known, &names->list)
        if (!has_provider || strcmp(known->provider, spec->provider) == 0)
            near_names_offer_as_is(&near, has_provider ? known->name : known->provider);
    char *list = near_names_finish(&near);
    error_format(error,
                 "--request %s: the targets' programs and libraries have no USDT %s '%s'%s%s. "
                 "`readelf -n FILE` lists a file's marks; for one that is loaded later, attach "
                 "with -p once it is",
                 spec->text, has_provider ? "mark" : "provider", near.wanted,
                 *list ? "; near matches: " : "", list);
    free(list);
    return -ENOENT;
}

int request_bounds_watch_marks(struct request_bounds *bounds, struct probe_file *file,
                               struct error *error)
{
    if (!has_source(bounds->in.specs, REQUEST_USDT))
        return 0;
    struct usdt_names names = {0};
    usdt_names_read(file->elf, &names);
    struct uprobe_sites sites = {.is_wanted = true};
    /* They are set one by one. With ends first, no request is seen to begin and not to end. */
    for (int pass = 0; pass < 2; pass++) {
        vec_foreach(spec, &bounds->in.specs->in_code) {
            const union mark_cookie cookie = {.spec = number_of(bounds, spec), .is_end = pass == 0};
            const char *name = cookie.is_end ? spec->end : spec->start;
            if (spec->source == REQUEST_USDT && has_mark(&names, spec->provider, name))
                *vec_add(&sites.marks) = (struct usdt_mark){spec->provider, name, cookie.word};
        }
    }
    vec_fini(&names.list);
    file->is_used |= sites.marks.count != 0;
    return uprobes_attach(bounds->in.uprobes, bounds->in.skeleton->progs.on_request_mark, file,
                          &sites, error);
}

static int watch_first_marks(struct request_bounds *bounds, struct error *error)
{
    const struct probe_files *files = &bounds->in.plan->files;
    struct usdt_names names = {0};
    vec_foreach(file, &files->files)
        usdt_names_read((*file)->elf, &names);
    int result = 0;
    vec_foreach(spec, &bounds->in.specs->in_code)
        if (!result && spec->source == REQUEST_USDT)
            result = check_marks(&names, spec, error);
    vec_fini(&names.list);
    vec_foreach(file, &files->files)
        if (!result)
            result = request_bounds_watch_marks(bounds, *file, error);
    return result;
}

/* ---- Functions ---- */

/* A function that several specs match belongs to the first. */
static int describe_function(const struct request_bounds *bounds,
                             const struct planned_function *function,
                             const struct request_spec *spec, size_t first, struct error *error)
{
    if (function->sites.sites.items[0].cookie.site < first)
        return 0;
    if (function->role == ROLE_SPAN &&
        unwind_table_go(module_unwind_table(function->file->module))->count == 0 &&
        elf_is_go(function->file->elf))
        return error_set(error, ENOTSUP,
                         "--request %s is in a program of a Go version whose goroutines cannot be "
                         "told apart; use --request sockets",
                         spec->text);
    const int fd = bpf_map__fd(bounds->in.skeleton->maps.request_sites);
    vec_foreach(site, &function->sites.sites) {
        const uint32_t index = site->cookie.site;
        const struct request_site described = {function->index + 1, number_of(bounds, spec),
                                               bounds->in.plan->sites.items[index].rules};
        if (bpf_map_update_elem(fd, &index, &described, BPF_NOEXIST) && errno != EEXIST)
            return error_set(error, errno,
                             "--request %s takes too many breakpoints (%s); narrow it", spec->text,
                             strerror(errno));
    }
    return 0;
}

int request_bounds_describe_sites(const struct request_bounds *bounds, size_t first,
                                  struct error *error)
{
    const struct probe_plan *plan = bounds->in.plan;
    size_t pattern = bounds->in.first_pattern;
    int result = 0;
    vec_foreach(spec, &bounds->in.specs->in_code) {
        if (spec->source != REQUEST_FUNCTION)
            continue;
        vec_foreach(function, &plan->patterns.items[pattern].functions)
            if (!result)
                result = describe_function(bounds, *function, spec, first, error);
        vec_foreach(function, &plan->functions)
            if (!result && (*function)->role != ROLE_SPAN)
                result = describe_function(bounds, *function, spec, first, error);
        pattern++;
    }
    return result;
}

static const char *name_of(struct request_bounds *bounds, const struct planned_function *function)
{
    while (bounds->function_names.count <= function->index)
        *vec_add(&bounds->function_names) = NULL;
    char **name = &bounds->function_names.items[function->index];
    if (!*name)
        *name = demangle(function->symbol->name);
    return *name;
}

/* ---- Recording ---- */

static int read_slow_request(void *context, void *data, size_t size_bytes)
{
    (void)size_bytes;
    const struct request_bounds *bounds = context;
    const struct trigger_message *message = data;
    const struct trigger_hit hit = {
        .spec = bounds->trigger->text,
        .time_ns = message->time_ns + (uint64_t)bounds->in.context->clock_offset_ns,
        .duration_ns = message->duration_ns,
        .tid = message->tid,
    };
    alarm_raise(bounds->in.context->alarm, &hit);
    return 0;
}

int request_bounds_start(struct request_bounds *bounds, struct error *error)
{
    if (bounds->trigger) {
        const int fd = bpf_map__fd(bounds->in.skeleton->maps.slow_requests);
        bounds->slow_ring = ring_buffer__new(fd, read_slow_request, bounds, NULL);
        const int result = bounds->slow_ring ? alarm_watch(bounds->in.context->alarm, fd) : -errno;
        if (result)
            return error_set(error, -result, "cannot set up --trigger %s (%s); raise `ulimit -n`",
                             bounds->trigger->text, strerror(-result));
    }
    return has_source(bounds->in.specs, REQUEST_USDT) ? watch_first_marks(bounds, error) : 0;
}

void request_bounds_write(struct request_bounds *bounds, const struct probe_hit *hit)
{
    const bool is_call = hit->kind == HIT_FUNCTION_REQUEST;
    const struct event event = {
        .time_ns = hit->time_ns,
        .tid = hit->tid,
        .cpu = hit->cpu,
        .kind = EVENT_REQUEST,
        .text = is_call ? name_of(bounds, bounds->in.plan->sites.items[hit->site].function)
                        : strchr(bounds->in.specs->in_code.items[hit->site].text, ':') + 1,
        .request = {.source = is_call ? REQUEST_FUNCTION : REQUEST_USDT,
                    .first_tid = hit->first_tid == hit->tid ? 0 : (uint32_t)hit->first_tid,
                    .age_ns = hit->value},
    };
    capture_add_event(bounds->in.context->capture, &event);
}

void request_bounds_drain(struct request_bounds *bounds)
{
    if (!bounds->slow_ring)
        return;
    ring_buffer__consume(bounds->slow_ring);
    const uint64_t unsent_count = bounds->in.skeleton->bss->unsent_slow_request_count;
    alarm_count_unlisted(bounds->in.context->alarm, unsent_count - bounds->unsent_count);
    bounds->unsent_count = unsent_count;
}

void request_bounds_tell_missed(const struct request_bounds *bounds)
{
    const struct notifier *notifier = bounds->in.context->notifier;
    size_t pattern = bounds->in.first_pattern;
    vec_foreach(spec, &bounds->in.specs->in_code) {
        const uint32_t number = number_of(bounds, spec);
        const uint64_t abandoned_count = bounds->in.skeleton->bss->abandoned_request_counts[number];
        if (spec->source == REQUEST_FUNCTION &&
            probe_plan_tell_if_idle(bounds->in.plan, pattern++, "--request", spec->text, notifier))
            continue;
        if (abandoned_count)
            notify(notifier,
                   "--request %s left out %s that began and never reached the end, as when one "
                   "fails or two overlap in a thread",
                   spec->text, text_count(abandoned_count).text);
        else if (!bounds->in.skeleton->bss->ended_request_counts[number])
            notify(notifier, "--request %s was armed, and no request both began and ended",
                   spec->text);
    }
}

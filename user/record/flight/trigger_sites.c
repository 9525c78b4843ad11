#include "record/flight/trigger_sites.h"

#include "record/code/process_files.h"
#include "record/probes/function_choice.h"
#include "record/probes/sites.h"
#include "symbols/search/source_search.h"

#include <errno.h>
#include <inttypes.h>

#define INDICATOR_NAME "magic_trace_stop_indicator"
#define OCAML_RUNTIME_NAME "caml_start_program"
#define MAX_TRIGGER_SITES 10000
#define FIRST_ARGUMENT 5 /* rdi and rsi, as DWARF counts */
#define SECOND_ARGUMENT 4

/* The search for one trigger. */
struct placing {
    struct trigger_sites *sites;
    struct probe_files *files;
    const struct target *target;
    const struct notifier *notifier;
    struct placed_trigger *trigger;
};

static void add_site(struct placing *placing, struct probe_file *file, uint64_t offset)
{
    struct trigger_site *site = NULL;
    vec_foreach(known, &placing->sites->list)
        if ((*known)->file == file && (*known)->offset == offset)
            site = *known;
    if (!site) {
        site = *vec_add(&placing->sites->list) = arena_alloc(&placing->sites->arena, sizeof(*site));
        *site = (struct trigger_site){
            .spec = placing->trigger->text,
            .file = file,
            .offset = offset,
            .takes_probe = site_kind_at(file, offset) == SITE_KIND_TAKES_PROBE,
        };
    }
    file->is_used = true;
    *vec_add(&placing->trigger->sites) = site;
}

/* `address` is as linked. */
static void add_linked(struct placing *placing, struct probe_file *file, uint64_t address)
{
    const struct code_segment *segment = elf_segment_at_address(file->elf, address);
    if (segment)
        add_site(placing, file, address - segment->address + segment->offset);
}

/* Searches aliases too: a linker may have folded the empty function into another. */
static void mark_indicators(const struct placing *placing)
{
    struct found_functions indicators = {0}, runtimes = {0};
    probe_files_find_exact(placing->files, INDICATOR_NAME, &indicators);
    if (indicators.functions.count)
        probe_files_find_exact(placing->files, OCAML_RUNTIME_NAME, &runtimes);
    vec_foreach(function, &indicators.functions)
        vec_foreach(site, &placing->sites->list)
            if ((*site)->file == function->file && (*site)->offset == function->symbol->start &&
                function->file->elf->is_64_bit)
                (*site)->indicator = runtimes.functions.count ? INDICATOR_TAGGED : INDICATOR_PLAIN;
    vec_fini(&indicators.functions);
    vec_fini(&runtimes.functions);
}

/* Where a uprobe cannot take the first instruction, one of the next that it leads to will do. */
static uint64_t entry_of(const struct found_function *function)
{
    struct function_sites own = {0};
    const uint64_t offset =
        function_sites_find(function, &own) ? function->symbol->start : own.sites.items[0].offset;
    function_sites_fini(&own);
    return offset;
}

static int add_functions(struct placing *placing, const struct found_functions *found,
                         struct error *error)
{
    if (placing->sites->list.count + found->functions.count > MAX_TRIGGER_SITES)
        return error_set(error, E2BIG,
                         "--trigger %s matches %zu functions, and at most %d can be watched; "
                         "narrow it",
                         placing->trigger->text, found->functions.count, MAX_TRIGGER_SITES);
    vec_foreach(function, &found->functions)
        if (!function->is_resolver)
            add_site(placing, function->file, entry_of(function));
    return 0;
}

static int resolve_function(struct placing *placing, const char *pattern, struct error *error)
{
    placing->trigger->pattern = pattern;
    struct found_functions found = {0};
    int result = probe_files_find(placing->files, placing->target, pattern, &found,
                                  placing->notifier, error);
    if (!result)
        result = add_functions(placing, &found, error);
    const bool is_awaited = !found.functions.count;
    vec_fini(&found.functions);
    if (result || is_awaited || placing->trigger->sites.count)
        return result;
    return error_set(error, ENOTSUP,
                     "--trigger %s names an indirect function, which only chooses among versions "
                     "for different CPUs; trigger on one of those, or on a caller",
                     placing->trigger->text);
}

static void add_indicators(struct placing *placing)
{
    struct found_functions found = {0};
    probe_files_find_exact(placing->files, INDICATOR_NAME, &found);
    vec_foreach(function, &found.functions)
        add_site(placing, function->file, function->symbol->start);
    vec_fini(&found.functions);
}

static int resolve_indicator(struct placing *placing)
{
    add_indicators(placing);
    if (!placing->trigger->sites.count)
        notify(placing->notifier,
               "--trigger . needs a function named " INDICATOR_NAME
               ", and no target has one; define an empty one that is neither inlined nor "
               "stripped, and call it. It is awaited in what the targets load later");
    return 0;
}

static int resolve_chosen(struct placing *placing, struct error *error)
{
    char *name = NULL;
    int result = function_choose(placing->files, &name, error);
    if (result)
        return result;
    placing->trigger->text = arena_printf(&placing->sites->arena, "%s", name);
    /* Try it as a literal name: operator*, for one, is no glob. */
    char *pattern = arena_alloc(&placing->sites->arena, 2 * strlen(name) + 1);
    char *end = pattern;
    for (const char *next = name; *next; *end++ = *next++)
        if (strchr("*?[\\./", *next))
            *end++ = '\\';
    result = resolve_function(placing, pattern, error);
    free(name);
    return result;
}

static void add_if_mapped(void *context, struct code_mapping *mapping)
{
    struct placing *placing = context;
    const uint64_t distance = placing->trigger->spec->number - mapping->address;
    if (distance >= mapping->size_bytes || !mapping->inode)
        return;
    vec_foreach(file, &placing->files->files)
        if (probe_file_is_mapped(*file, mapping) &&
            elf_segment_at_offset((*file)->elf, mapping->offset + distance))
            add_site(placing, *file, mapping->offset + distance);
}

static int resolve_address(struct placing *placing, struct error *error)
{
    const size_t first = placing->sites->list.count;
    vec_foreach(file, &placing->files->files)
        if ((*file)->is_program)
            add_linked(placing, *file, placing->trigger->spec->number);
    if (!placing->trigger->sites.count && !placing->target->launched)
        vec_foreach(pid, &placing->target->pids)
            if (target_has_entrants(placing->target) || target_names(placing->target, *pid))
                process_each_mapping(*pid, add_if_mapped, placing);
    if (target_has_entrants(placing->target) && placing->sites->list.count > first + 1)
        return error_set(error, EINVAL,
                         "--trigger %s is in the code of several programs; name a function or a "
                         "line, or give -p PID",
                         placing->trigger->text);
    if (!placing->trigger->sites.count)
        return error_set(error, ENOENT,
                         "--trigger %s is not in the program's code; give an address as nm or "
                         "objdump prints it%s",
                         placing->trigger->text,
                         placing->target->launched
                             ? ""
                             : ", or one in a file that the process has mapped as code");
    for (size_t i = first; i < placing->sites->list.count; i++) {
        const struct trigger_site *site = placing->sites->list.items[i];
        if (site_kind_at(site->file, site->offset) == SITE_KIND_WITHIN_INSTRUCTION)
            return error_set(error, EINVAL,
                             "--trigger %s is in the middle of an instruction of %s; `objdump -d` "
                             "shows where they start",
                             placing->trigger->text, module_path(site->file->module));
    }
    return 0;
}

static struct line_search add_lines(struct placing *placing)
{
    struct line_search search = {.file = placing->trigger->spec->subject,
                                 .line = (uint32_t)placing->trigger->spec->number};
    vec_foreach(file, &placing->files->files) {
        struct source_lines *lines = module_lines((*file)->module);
        if (lines)
            source_search_line(lines, &search);
        vec_foreach(address, &search.addresses)
            add_linked(placing, *file, *address);
        vec_fini(&search.addresses);
    }
    return search;
}

static int resolve_line(struct placing *placing, struct error *error)
{
    const struct line_search search = add_lines(placing);
    if (!search.has_file)
        notify(placing->notifier,
               "--trigger %s: no code of the targets' programs or libraries comes from %s; check "
               "the name, and that it was compiled with -g. It is awaited in what the targets "
               "load later",
               placing->trigger->text, search.file);
    if (placing->trigger->sites.count || !search.has_file)
        return 0;
    if (!search.next_line)
        return error_set(error, ENOENT,
                         "--trigger %s: %s has no code at or after line %u; check that it is the "
                         "version that was compiled",
                         placing->trigger->text, search.file, search.line);
    return error_set(error, ENOENT,
                     "--trigger %s: no statement starts at that line; the next one is line:%s:%u",
                     placing->trigger->text, search.file, search.next_line);
}

static int site(struct placing *placing, struct error *error)
{
    switch (placing->trigger->spec->kind) {
    case TRIGGER_FUNCTION:
        return resolve_function(placing, placing->trigger->spec->subject, error);
    case TRIGGER_INDICATOR:
        return resolve_indicator(placing);
    case TRIGGER_CHOSEN:
        return resolve_chosen(placing, error);
    case TRIGGER_ADDRESS:
        return resolve_address(placing, error);
    case TRIGGER_LINE:
        return resolve_line(placing, error);
    default:
        return 0;
    }
}

int trigger_sites_find(struct trigger_sites *sites, struct probe_files *files,
                       const struct target *target, const struct trigger_specs *specs,
                       const struct notifier *notifier, struct error *error)
{
    struct placing placing = {
        .sites = sites, .files = files, .target = target, .notifier = notifier};
    vec_foreach(spec, &specs->list) {
        if (trigger_needs_kernel(spec))
            continue;
        placing.trigger = vec_add(&sites->triggers);
        *placing.trigger = (struct placed_trigger){.spec = spec, .text = spec->text};
        const int result = site(&placing, error);
        if (result)
            return result;
    }
    mark_indicators(&placing);
    return 0;
}

void trigger_sites_extend(struct trigger_sites *sites, struct probe_file *file,
                          const struct notifier *notifier)
{
    struct probe_files files = probe_files_only(&file);
    struct placing placing = {.sites = sites, .files = &files};
    const size_t known_count = sites->list.count;
    vec_foreach(trigger, &sites->triggers) {
        placing.trigger = trigger;
        struct found_functions found = {0};
        struct error error;
        if (trigger->pattern)
            probe_files_find_later(&files, trigger->pattern, &found);
        if (add_functions(&placing, &found, &error))
            notify(notifier, "%s is not watched: %s", module_path(file->module), error.message);
        vec_fini(&found.functions);
        if (trigger->spec->kind == TRIGGER_INDICATOR)
            add_indicators(&placing);
        /* Reading the DWARF of every program that runs would be too slow to go on with. */
        if (trigger->spec->kind == TRIGGER_LINE && !trigger->sites.count)
            add_lines(&placing);
    }
    if (sites->list.count > known_count)
        mark_indicators(&placing);
}

bool trigger_sites_await(const struct trigger_sites *sites)
{
    vec_foreach(trigger, &sites->triggers)
        if (!trigger->sites.count)
            return true;
    return false;
}

void trigger_sites_tell_idle(const struct trigger_sites *sites, const struct notifier *notifier)
{
    vec_foreach(trigger, &sites->triggers) {
        bool has_fired = false;
        vec_foreach(site, &trigger->sites)
            has_fired |= (*site)->has_fired;
        if (!trigger->sites.count)
            notify(notifier, "--trigger %s was never armed: no target loaded such code",
                   trigger->text);
        else if (!has_fired)
            notify(notifier, "--trigger %s was armed in %s, and never fired", trigger->text,
                   module_path(trigger->sites.items[0]->file->module));
    }
}

void trigger_sites_fini(struct trigger_sites *sites)
{
    vec_foreach(trigger, &sites->triggers)
        vec_fini(&trigger->sites);
    vec_fini(&sites->triggers);
    vec_fini(&sites->list);
    arena_fini(&sites->arena);
}

void trigger_site_report(struct trigger_site *site, struct stack_writer *stacks,
                         struct raw_stack *stack, uint64_t duration_ns)
{
    struct trigger_hit hit = {.spec = site->spec,
                              .time_ns = stack->time_ns,
                              .duration_ns = duration_ns,
                              .tid = stack->tid,
                              .cpu = stack->cpu,
                              .has_cpu = true,
                              .has_indicator = site->indicator != INDICATOR_NONE};
    if (hit.has_indicator) {
        const uint64_t *registers = stack->user->registers.values;
        const int tag_bits = site->indicator == INDICATOR_TAGGED;
        hit.start_tsc = registers[FIRST_ARGUMENT] >> tag_bits;
        hit.value = (uint64_t)((int64_t)registers[SECOND_ARGUMENT] >> tag_bits);
    }
    site->has_fired = true;
    alarm_raise(stacks->context->alarm, &hit);
    stack->kind = SAMPLE_MARK;
    stack->event_name = "trigger";
    stack_writer_add(stacks, stack);
}

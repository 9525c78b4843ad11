#include "input/perf_text/names.h"

#include <inttypes.h>

struct known_name {
    struct text_span symbol;
    struct text_span dso;
    uint64_t address; /* only without a symbol */
    struct resolved_location location;
    bool is_cold_part;
};

static bool is_kernel_address(uint64_t address)
{
    return address >> 63;
}

/* What perf calls memory without a file. */
static bool may_be_jit(const struct text_location *location)
{
    return !is_kernel_address(location->address) &&
           (text_is_empty(location->dso) || text_find(location->dso, "/perf-") ||
            text_find(location->dso, "anon") || text_find(location->dso, "memfd:"));
}

static const char *module_of(const struct known_name *known)
{
    const char *slash = strrchr(known->dso.next, '/');
    return slash ? slash + 1 : known->dso.next;
}

static void name_unknown(struct text_names *names, const struct text_location *location,
                         struct known_name *known)
{
    if (names->perf_map && may_be_jit(location)) {
        const struct function_range range = module_function_at(names->perf_map, location->address);
        if (!(range.function->flags & FUNCTION_UNNAMED)) {
            known->location = (struct resolved_location){
                range.function, range.start_offset == location->address ? BRANCH_TO_ENTRY : 0};
            return;
        }
    }
    /* The text does not say where a module was mapped, so this is no offset. */
    const char *module = module_of(known);
    char *name = *module ? xasprintf("%s@0x%" PRIx64, module, location->address)
                         : xasprintf("[unknown]+0x%" PRIx64, location->address);
    const struct function wanted = {
        .name = name,
        .module = module,
        .flags = FUNCTION_UNNAMED | (is_kernel_address(location->address) ? FUNCTION_KERNEL : 0)};
    known->location =
        (struct resolved_location){function_table_add(names->functions, &wanted), BRANCH_UNBOUNDED};
    free(name);
}

/* "f.cold", "f.cold.3" and "f() [clone .cold]" are parts of f. */
static bool drop_cold_suffix(char *name)
{
    char *suffix = strstr(name, " [clone .cold");
    if (!suffix && (suffix = strstr(name, ".cold")) &&
        suffix[strlen(".cold") + strspn(suffix + strlen(".cold"), ".0123456789")])
        return false;
    if (!suffix || suffix == name)
        return false;
    *suffix = '\0';
    return true;
}

static void name_symbol(struct text_names *names, const struct text_location *location,
                        struct known_name *known)
{
    char *name = xstrdup(known->symbol.next);
    known->is_cold_part = drop_cold_suffix(name);
    const struct function wanted = {
        .name = name,
        .module = module_of(known),
        .flags = (is_kernel_address(location->address) ? FUNCTION_KERNEL : 0U) |
                 (strstr(name, "@plt") ? FUNCTION_PLT : 0U)};
    known->location.function = function_table_add(names->functions, &wanted);
    free(name);
}

static struct text_span keep(struct text_names *names, struct text_span text)
{
    names->text_bytes += text_length(text);
    const char *copy =
        text_is_empty(text) ? "" : arena_text(&names->names, text.next, text_length(text));
    return (struct text_span){copy, copy + text_length(text)};
}

static const struct known_name *look_up(struct text_names *names,
                                        const struct text_location *location)
{
    const bool has_symbol = !text_is_empty(location->symbol);
    const uint64_t address = has_symbol ? 0 : location->address;
    const uint64_t hash =
        hash_bytes(location->symbol.next, text_length(location->symbol)) +
        hash_keyed(hash_bytes(location->dso.next, text_length(location->dso)) ^ address);
    /* Different names with one hash take the following keys. */
    for (uint64_t key = hash;; key++) {
        struct known_name *known = map_get_pointer(&names->by_text, key);
        if (UNLIKELY(!known)) {
            known = arena_alloc(&names->names, sizeof(*known));
            known->symbol = keep(names, location->symbol);
            known->dso = keep(names, location->dso);
            known->address = address;
            (has_symbol ? name_symbol : name_unknown)(names, location, known);
            map_set_pointer(&names->by_text, key, known);
        }
        if (known->address == address && text_equals(known->symbol, location->symbol) &&
            text_equals(known->dso, location->dso))
            return known;
    }
}

struct resolved_location text_names_find(struct text_names *names,
                                         const struct text_location *location)
{
    const struct known_name *known = look_up(names, location);
    struct resolved_location named = known->location;
    if (location->at_entry && !known->is_cold_part)
        named.flags |= BRANCH_TO_ENTRY;
    return named;
}

void text_names_fini(struct text_names *names)
{
    map_fini(&names->by_text);
    arena_fini(&names->names);
}

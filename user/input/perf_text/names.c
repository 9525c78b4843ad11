#include "input/perf_text/names.h"

#include <inttypes.h>

struct known_name {
    struct text_span symbol;
    struct text_span dso;
    uint64_t address; /* only without a symbol */
    struct named_place place;
    bool is_cold_part;
};

static bool is_kernel_address(uint64_t address)
{
    return address >> 63;
}

/* What perf calls memory without a file. */
static bool may_be_jit(const struct text_place *place)
{
    return !is_kernel_address(place->address) &&
           (text_is_empty(place->dso) || text_find(place->dso, "/perf-") ||
            text_find(place->dso, "anon") || text_find(place->dso, "memfd:"));
}

static const char *module_of(const struct known_name *known)
{
    const char *slash = strrchr(known->dso.next, '/');
    return slash ? slash + 1 : known->dso.next;
}

static void name_unknown(struct text_names *names, const struct text_place *place,
                         struct known_name *known)
{
    if (names->perf_map && may_be_jit(place)) {
        const struct function_range range = module_function_at(names->perf_map, place->address);
        if (!(range.function->flags & FUNCTION_UNNAMED)) {
            known->place = (struct named_place){
                range.function, range.start_offset == place->address ? BRANCH_TO_ENTRY : 0};
            return;
        }
    }
    /* The text does not say where a module was mapped, so this is no offset. */
    const char *module = module_of(known);
    char *name = *module ? xasprintf("%s@0x%" PRIx64, module, place->address)
                         : xasprintf("[unknown]+0x%" PRIx64, place->address);
    const struct function wanted = {
        .name = name,
        .module = module,
        .flags = FUNCTION_UNNAMED | (is_kernel_address(place->address) ? FUNCTION_KERNEL : 0)};
    known->place =
        (struct named_place){function_table_add(names->functions, &wanted), BRANCH_UNBOUNDED};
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

static void name_symbol(struct text_names *names, const struct text_place *place,
                        struct known_name *known)
{
    char *name = xstrdup(known->symbol.next);
    known->is_cold_part = drop_cold_suffix(name);
    const struct function wanted = {.name = name,
                                    .module = module_of(known),
                                    .flags =
                                        (is_kernel_address(place->address) ? FUNCTION_KERNEL : 0U) |
                                        (strstr(name, "@plt") ? FUNCTION_PLT : 0U)};
    known->place.function = function_table_add(names->functions, &wanted);
    free(name);
}

static struct text_span keep(struct text_names *names, struct text_span text)
{
    names->text_bytes += text_length(text);
    const char *copy =
        text_is_empty(text) ? "" : arena_text(&names->names, text.next, text_length(text));
    return (struct text_span){copy, copy + text_length(text)};
}

static const struct known_name *look_up(struct text_names *names, const struct text_place *place)
{
    const bool has_symbol = !text_is_empty(place->symbol);
    const uint64_t address = has_symbol ? 0 : place->address;
    const uint64_t hash =
        hash_bytes(place->symbol.next, text_length(place->symbol)) +
        hash_keyed(hash_bytes(place->dso.next, text_length(place->dso)) ^ address);
    /* Different names with one hash take the following keys. */
    for (uint64_t key = hash;; key++) {
        struct known_name *known = map_get_pointer(&names->by_text, key);
        if (UNLIKELY(!known)) {
            known = arena_alloc(&names->names, sizeof(*known));
            known->symbol = keep(names, place->symbol);
            known->dso = keep(names, place->dso);
            known->address = address;
            (has_symbol ? name_symbol : name_unknown)(names, place, known);
            map_set_pointer(&names->by_text, key, known);
        }
        if (known->address == address && text_equals(known->symbol, place->symbol) &&
            text_equals(known->dso, place->dso))
            return known;
    }
}

struct named_place text_names_find(struct text_names *names, const struct text_place *place)
{
    const struct known_name *known = look_up(names, place);
    struct named_place named = known->place;
    if (place->at_entry && !known->is_cold_part)
        named.flags |= BRANCH_TO_ENTRY;
    return named;
}

void text_names_fini(struct text_names *names)
{
    map_fini(&names->by_text);
    arena_fini(&names->names);
}

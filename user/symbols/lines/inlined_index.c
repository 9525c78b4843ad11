/*
 * A function's entry holds a tree of its inlined calls, each with ranges of addresses. The tree is
 * flattened into one sorted list of ranges, since an interpreter's loop has thousands of calls and
 * is asked about as often. Only the calls that are found get their names read.
 */
#include "symbols/lines/inlined_index.h"

#include "symbols/lines/source_lines_private.h"

#include <dwarf.h>
#include <string.h>

/* Entries and ranges that are read for one function, or for one name. */
#define STEP_LIMIT (UINT32_C(1) << 20)
#define NESTING_LIMIT 256
#define REFERENCE_LIMIT 8
#define SCOPE_LIMIT 16
#define NAME_PART_BYTES 4096

struct inlined_entry {
    struct inlined_call call; /* its name is NULL until it is found */
    Dwarf_Die entry;
};

struct inlined_range {
    uint64_t start;
    uint64_t end;
    struct inlined_call *call;
    const struct inlined_range *enclosing;
};

struct inlined_ranges {
    VEC(struct inlined_range);
};

struct inlined_reader {
    struct inlined_index *index;
    struct inlined_ranges ranges;
    uint32_t steps;
};

/*
 * The attribute `artificial` asks tools to show a wrapper as its caller. Compilers also mark the
 * members that they write, and among those is a lambda's body.
 */
static bool is_transparent(Dwarf_Die *call)
{
    return dwarf_hasattr_integrate(call, DW_AT_artificial) &&
           !dwarf_hasattr_integrate(call, DW_AT_object_pointer);
}

static struct inlined_call *add_call(struct inlined_reader *reader, Dwarf_Die *entry,
                                     struct inlined_call *caller)
{
    struct inlined_entry *added = arena_alloc(&reader->index->memory, sizeof(*added));
    *added =
        (struct inlined_entry){{.caller = caller, .depth = caller ? caller->depth + 1 : 1}, *entry};
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; ++reader->steps < STEP_LIMIT &&
                             (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
        if (start < end)
            *vec_add(&reader->ranges) = (struct inlined_range){start, end, &added->call, NULL};
    return &added->call;
}

static void read_children(struct inlined_reader *reader, Dwarf_Die *parent,
                          struct inlined_call *caller, uint32_t nesting)
{
    Dwarf_Die child;
    if (nesting == NESTING_LIMIT || (caller && caller->depth == INLINED_DEPTH_LIMIT) ||
        dwarf_child(parent, &child))
        return;
    do {
        const int tag = dwarf_tag(&child);
        if (tag == DW_TAG_inlined_subroutine && !is_transparent(&child))
            read_children(reader, &child, add_call(reader, &child, caller), nesting + 1);
        else if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block)
            read_children(reader, &child, caller, nesting + 1);
    } while (++reader->steps < STEP_LIMIT && !dwarf_siblingof(&child, &child));
}

/* A range comes after those that enclose it. */
static int compare_ranges(const void *left, const void *right)
{
    const struct inlined_range *a = left, *b = right;
    if (a->start != b->start)
        return compare_u64(a->start, b->start);
    return a->call->depth != b->call->depth ? compare_u64(a->call->depth, b->call->depth)
                                            : compare_u64(b->end, a->end);
}

/* Among `range` and those that enclose it. */
static const struct inlined_range *innermost_at(const struct inlined_range *range, uint64_t address)
{
    while (range && range->end <= address)
        range = range->enclosing;
    return range;
}

static struct inlined_ranges *read_function(struct inlined_index *index, Dwarf_Die *function)
{
    struct inlined_reader reader = {.index = index};
    read_children(&reader, function, NULL, 0);
    struct inlined_ranges *ranges = arena_alloc(&index->memory, sizeof(*ranges));
    *ranges = reader.ranges;
    vec_sort(ranges, compare_ranges);
    for (size_t i = 1; i < ranges->count; i++)
        ranges->items[i].enclosing = innermost_at(&ranges->items[i - 1], ranges->items[i].start);
    return ranges;
}

static const char *text_of(Dwarf_Die *entry, unsigned int name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

/* The entry that stands in its class or namespace. */
static Dwarf_Die declaration_of(Dwarf_Die entry)
{
    Dwarf_Attribute attribute;
    Dwarf_Die next;
    for (int i = 0; i < REFERENCE_LIMIT &&
                    (dwarf_attr(&entry, DW_AT_abstract_origin, &attribute) ||
                     dwarf_attr(&entry, DW_AT_specification, &attribute)) &&
                    dwarf_formref_die(&attribute, &next);
         i++)
        entry = next;
    return entry;
}

/* Entries are stored parent first, so each level's last one before `wanted` leads to it. */
static bool find_scope(Dwarf_Die *wanted, Dwarf_Die *scope)
{
    Dwarf_Die at, next;
    bool has_scope = false;
    if (!dwarf_diecu(wanted, &at, NULL, NULL))
        return false;
    for (uint32_t steps = 0; ++steps < STEP_LIMIT && !dwarf_child(&at, &next);) {
        do
            at = next;
        while (++steps < STEP_LIMIT && at.addr < wanted->addr && !dwarf_siblingof(&at, &next) &&
               next.addr <= wanted->addr);
        if (at.addr >= wanted->addr)
            return has_scope && at.addr == wanted->addr;
        if (dwarf_tag(&at) != DW_TAG_lexical_block) {
            *scope = at;
            has_scope = true;
        }
    }
    return false;
}

static bool has_scopes(Dwarf_Die *entry)
{
    Dwarf_Die unit;
    const int language = dwarf_diecu(entry, &unit, NULL, NULL) ? dwarf_srclang(&unit) : DW_LANG_C;
    return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 &&
           language != DW_LANG_C11 && language != DW_LANG_Go;
}

/* With its namespaces and classes, as the demangler would write it. */
static const char *source_name(struct inlined_index *index, Dwarf_Die *entry, uint32_t depth)
{
    Dwarf_Die declaration = declaration_of(*entry), scope;
    const char *name = map_get_pointer(&index->names, (uintptr_t)declaration.addr);
    if (name)
        return name;
    name = text_of(entry, DW_AT_name);
    if (!name || !*name)
        name = dwarf_tag(&declaration) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
    if (depth < SCOPE_LIMIT && has_scopes(&declaration) && find_scope(&declaration, &scope)) {
        /* A lambda is a class without a name that has this operator. */
        const bool is_lambda = strncmp(name, "operator()", strlen("operator()")) == 0 &&
                               !dwarf_hasattr(&scope, DW_AT_name);
        const char *outer = source_name(index, &scope, depth + 1);
        const size_t kept = sub_or_zero(strlen(outer), is_lambda ? strlen("{unnamed}") : 0);
        name =
            arena_printf(&index->memory, "%.*s%s%.*s", (int)min_u64(kept, NAME_PART_BYTES), outer,
                         is_lambda ? "{lambda}" : "::", is_lambda ? 0 : NAME_PART_BYTES, name);
    }
    map_set_pointer(&index->names, (uintptr_t)declaration.addr, name);
    return name;
}

static void describe(struct inlined_index *index, struct inlined_entry *found, bool with_lines)
{
    struct inlined_call *call = &found->call;
    /* In C, a linker's name is an alias that the source does not use. */
    call->name = text_of(&found->entry, DW_AT_linkage_name);
    if (!call->name || call->name[0] != '_' || (call->name[1] != 'Z' && call->name[1] != 'R'))
        call->name = source_name(index, &found->entry, 0);
    int line = 0;
    if (with_lines && !dwarf_decl_line(&found->entry, &line))
        call->file = source_lines_declared_file(&found->entry);
    call->line = call->file ? (uint32_t)line : 0;
}

struct inlined_call *inlined_index_find(struct inlined_index *index, Dwarf_Die *function,
                                        uint64_t address, bool with_lines)
{
    struct inlined_ranges *ranges = map_get_pointer(&index->functions, (uintptr_t)function->addr);
    if (!ranges) {
        ranges = read_function(index, function);
        map_set_pointer(&index->functions, (uintptr_t)function->addr, ranges);
    }
    const size_t count = vec_count_up_to(ranges, start, address);
    const struct inlined_range *range =
        count ? innermost_at(&ranges->items[count - 1], address) : NULL;
    if (!range)
        return NULL;
    for (struct inlined_call *call = range->call; call && !call->name; call = call->caller)
        describe(index, CONTAINER_OF(call, struct inlined_entry, call), with_lines);
    return range->call;
}

void inlined_index_fini(struct inlined_index *index)
{
    for (size_t i = 0; i < index->functions.capacity; i++)
        if (index->functions.slots[i].value)
            free(((struct inlined_ranges *)(uintptr_t)index->functions.slots[i].value)->items);
    map_fini(&index->functions);
    map_fini(&index->names);
    arena_fini(&index->memory);
}

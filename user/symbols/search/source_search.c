#include "symbols/search/source_search.h"

#include "base/map.h"
#include "symbols/lines/source_lines_private.h"

#include <dwarf.h>
#include <string.h>

static bool ends_in_names(const char *path, const char *names)
{
    const size_t length = strlen(path), wanted = strlen(names);
    return length >= wanted && strcmp(path + length - wanted, names) == 0 &&
           (length == wanted || path[length - wanted - 1] == '/');
}

static const char *text_of(Dwarf_Die *entry, unsigned int name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static const char *without_dot(const char *path)
{
    return strncmp(path, "./", 2) == 0 ? path + 2 : path;
}

/* A relative path counts from the folder in which the unit was compiled. */
static bool is_file(Dwarf_Die *unit, const char *path, const char *wanted)
{
    const char *folder = text_of(unit, DW_AT_comp_dir);
    char *whole =
        *path == '/' || !folder ? xstrdup(path) : xasprintf("%s/%s", folder, without_dot(path));
    const bool result = ends_in_names(whole, without_dot(wanted));
    free(whole);
    return result;
}

/* The innermost function or inlined copy; the unit if none is described; 0 for dropped code. */
static Dwarf_Off copy_at(Dwarf_Die *unit, Dwarf_Addr address)
{
    if (dwarf_haspc(unit, address) != 1)
        return 0;
    Dwarf_Off copy = dwarf_dieoffset(unit);
    Dwarf_Die *scopes = NULL;
    for (int i = 0, count = dwarf_getscopes(unit, address, &scopes); i < count; i++) {
        const int tag = dwarf_tag(&scopes[i]);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
            copy = dwarf_dieoffset(&scopes[i]);
            break;
        }
    }
    free(scopes);
    return copy;
}

/* libdw sorts the rows by address. */
static void search_unit(Dwarf_Die *unit, struct line_search *search, struct map *copies)
{
    Dwarf_Lines *rows = NULL;
    size_t count = 0;
    if (dwarf_getsrclines(unit, &rows, &count) != 0)
        return;
    const char *last_path = NULL;
    bool is_wanted = false;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        const char *path = dwarf_linesrc(row, NULL, NULL);
        if (path != last_path)
            is_wanted = path && is_file(unit, path, search->file);
        last_path = path;
        bool is_statement = false, is_end = false;
        int line = 0;
        Dwarf_Addr address = 0;
        if (!is_wanted || dwarf_linebeginstatement(row, &is_statement) || !is_statement ||
            dwarf_lineendsequence(row, &is_end) || is_end || dwarf_lineno(row, &line) ||
            dwarf_lineaddr(row, &address))
            continue;
        search->has_file = true;
        if ((uint32_t)line > search->line &&
            (!search->next_line || (uint32_t)line < search->next_line))
            search->next_line = (uint32_t)line;
        const Dwarf_Off copy = (uint32_t)line == search->line ? copy_at(unit, address) : 0;
        if (copy && !map_get(copies, copy)) {
            map_set(copies, copy, 1);
            *vec_add(&search->addresses) = address;
        }
    }
}

void source_search_line(struct source_lines *lines, struct line_search *search)
{
    struct map copies = {0};
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL;
         !dwarf_get_units(source_lines_dwarf(lines), at, &at, NULL, NULL, &unit, NULL);)
        if (unit.addr)
            search_unit(&unit, search, &copies);
    map_fini(&copies);
}

struct inline_search {
    name_matcher *matches;
    const char *pattern;
    const char *last_name; /* of the pattern: a static C++ function has no linker's name */
    struct source_line start;
    bool found;
};

static int check_function(Dwarf_Die *function, void *context)
{
    struct inline_search *search = context;
    if (!dwarf_hasattr(function, DW_AT_inline))
        return DWARF_CB_OK;
    const char *linker_name = text_of(function, DW_AT_linkage_name);
    const char *name = text_of(function, DW_AT_name);
    if (linker_name ? !search->matches(search->pattern, linker_name)
                    : !name || strcmp(search->last_name, name) != 0)
        return DWARF_CB_OK;
    int line = 0;
    dwarf_decl_line(function, &line);
    search->start = (struct source_line){source_lines_declared_file(function), (uint32_t)line};
    search->found = true;
    return DWARF_CB_ABORT;
}

bool source_search_inlined(struct source_lines *lines, name_matcher *matches, const char *pattern,
                           struct source_line *start)
{
    const char *colon = strrchr(pattern, ':');
    struct inline_search search = {
        .matches = matches, .pattern = pattern, .last_name = colon ? colon + 1 : pattern};
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL; !search.found && !dwarf_get_units(source_lines_dwarf(lines), at, &at,
                                                                NULL, NULL, &unit, NULL);)
        if (unit.addr)
            dwarf_getfuncs(&unit, check_function, &search, 0);
    *start = search.start;
    return search.found;
}

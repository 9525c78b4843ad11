#include "symbols/lines/source_lines.h"

#include "base/map.h"
#include "symbols/lines/dwarf_image.h"
#include "symbols/lines/inlined_index.h"
#include "symbols/lines/source_lines_private.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

struct unit_range {
    uint64_t start;
    uint64_t end;
    Dwarf_Off unit;
};

struct source_lines {
    struct elf_file *inflated;
    Dwarf *dwarf;
    struct elf_file *shared_file;
    Dwarf *shared;
    VEC(struct unit_range) ranges; /* sorted; made here, as clang writes no .debug_aranges */
    struct map indexed_units;
    struct map functions; /* start of each range of a function -> offset of its entry */
    struct inlined_index inlined;
};

static int compare_ranges(const void *a, const void *b)
{
    return compare_u64(((const struct unit_range *)a)->start,
                       ((const struct unit_range *)b)->start);
}

static void index_units(struct source_lines *lines)
{
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL; !dwarf_get_units(lines->dwarf, at, &at, NULL, NULL, &unit, NULL);) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0;
             unit.addr && (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
            if (start) /* else the linker dropped the code */
                *vec_add(&lines->ranges) = (struct unit_range){start, end, dwarf_dieoffset(&unit)};
    }
    vec_sort(&lines->ranges, compare_ranges);
}

/*
 * A file without shared DWARF is set as its own alternate. Otherwise libdw would open whatever path
 * a link holds, and it knows that section by several names.
 */
static bool attach_shared_dwarf(struct source_lines *lines, const struct elf_file *file,
                                const struct search_roots *roots)
{
    dwarf_setalt(lines->dwarf, lines->dwarf);
    if (!elf_find_section(file, ".gnu_debugaltlink"))
        return true;
    lines->shared_file = find_shared_dwarf(roots, file);
    lines->shared = lines->shared_file ? dwarf_begin(lines->shared_file->fd, DWARF_C_READ) : NULL;
    if (!lines->shared)
        return false;
    dwarf_setalt(lines->shared, lines->shared);
    dwarf_setalt(lines->dwarf, lines->shared);
    return true;
}

struct source_lines *source_lines_open(const struct elf_file *file,
                                       const struct search_roots *roots)
{
    if (file->fd < 0)
        return NULL;
    struct source_lines *lines = xcalloc(1, sizeof(*lines));
    if (!dwarf_is_deflated(file))
        lines->dwarf = dwarf_begin(file->fd, DWARF_C_READ);
    else if ((lines->inflated = dwarf_image_inflate(file)))
        lines->dwarf = dwarf_begin_elf(lines->inflated->elf, DWARF_C_READ, NULL);
    if (!lines->dwarf || !attach_shared_dwarf(lines, file, roots)) {
        source_lines_close(lines);
        return NULL;
    }
    index_units(lines);
    return lines;
}

void source_lines_close(struct source_lines *lines)
{
    if (!lines)
        return;
    dwarf_end(lines->dwarf);
    dwarf_end(lines->shared);
    elf_file_close(lines->inflated);
    elf_file_close(lines->shared_file);
    vec_fini(&lines->ranges);
    map_fini(&lines->indexed_units);
    map_fini(&lines->functions);
    inlined_index_fini(&lines->inlined);
    free(lines);
}

Dwarf *source_lines_dwarf(const struct source_lines *lines)
{
    return lines->dwarf;
}

static int index_function(Dwarf_Die *function, void *context)
{
    struct source_lines *lines = context;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(function, next, &base, &start, &end)) > 0;)
        map_set(&lines->functions, start, dwarf_dieoffset(function));
    return DWARF_CB_OK;
}

/* dwarf_decl_file takes file 0 for "none", but since DWARF 5 it is the unit's own. */
const char *source_lines_declared_file(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Half version;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &attribute), &index) ||
        !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
        (index == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL))
        return NULL;
    return dwarf_filesrc(files, index, NULL, NULL);
}

/* Indexes the unit's functions too. */
static bool find_unit(struct source_lines *lines, uint64_t address, Dwarf_Die *unit)
{
    const size_t count = vec_count_up_to(&lines->ranges, start, address);
    const struct unit_range *range = count ? &lines->ranges.items[count - 1] : NULL;
    if (!range || address >= range->end || !dwarf_offdie(lines->dwarf, range->unit, unit))
        return false;
    if (!map_get(&lines->indexed_units, range->unit)) {
        map_set(&lines->indexed_units, range->unit, 1);
        dwarf_getfuncs(unit, index_function, lines, 0);
    }
    return true;
}

struct inlined_call *source_lines_inlined(struct source_lines *lines, uint64_t start,
                                          uint64_t address, bool with_lines)
{
    Dwarf_Die unit, function;
    const Dwarf_Off entry = find_unit(lines, start, &unit) ? map_get(&lines->functions, start) : 0;
    return entry && dwarf_offdie(lines->dwarf, entry, &function)
               ? inlined_index_find(&lines->inlined, &function, address, with_lines)
               : NULL;
}

struct source_line source_lines_find(struct source_lines *lines, uint64_t address)
{
    Dwarf_Die unit;
    if (!find_unit(lines, address, &unit))
        return (struct source_line){0};
    const Dwarf_Off entry = map_get(&lines->functions, address);
    Dwarf_Die function;
    const char *file = NULL;
    int line = 0;
    if (entry && dwarf_offdie(lines->dwarf, entry, &function) && !dwarf_decl_line(&function, &line))
        file = source_lines_declared_file(&function);
    if (!file) { /* assembly and split DWARF have only a line table */
        Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
        file = row && !dwarf_lineno(row, &line) ? dwarf_linesrc(row, NULL, NULL) : NULL;
    }
    return (struct source_line){file, file ? (uint32_t)line : 0};
}

#include "symbols/elf_symbols.h"

#include "base/map.h"
#include "symbols/elf/dynamic_symbols.h"
#include "symbols/elf/frame_sections.h"
#include "symbols/elf/go_table.h"
#include "symbols/unwind/inference.h"

#include <limits.h>

#define MEASURED_SYMBOL_LIMIT 256

/* A symbol section with its strings. */
struct symbol_section {
    Elf_Data *entries;
    const char *strings;
    size_t strings_bytes;
};

struct loader {
    const struct elf_file *file;
    struct symbol_table *table;
    struct map resolvers;  /* address -> name of the indirect function that it resolves */
    struct map slot_names; /* address of a GOT slot -> name of what it points to */
};

static struct symbol_section read_symbol_section(const struct elf_file *file, Elf_Scn *section)
{
    const struct elf_section entries = elf_read_section(section);
    const Elf_Data *strings =
        entries.data ? elf_read_section(elf_getscn(file->elf, entries.header.sh_link)).data : NULL;
    const char *last_nul = strings ? memrchr(strings->d_buf, 0, strings->d_size) : NULL;
    if (!last_nul)
        return (struct symbol_section){0};
    return (struct symbol_section){entries.data, strings->d_buf,
                                   (size_t)(last_nul - (const char *)strings->d_buf)};
}

/* NULL past the last one. */
static const char *read_symbol(const struct symbol_section *section, size_t index, GElf_Sym *symbol)
{
    if (!section->entries || index >= INT_MAX || !gelf_getsym(section->entries, (int)index, symbol))
        return NULL;
    return symbol->st_name < section->strings_bytes ? section->strings + symbol->st_name : "";
}

static void add_range(const struct elf_file *file, struct symbol_table *table, uint64_t address,
                      uint64_t size_bytes, const char *name, uint32_t flags)
{
    const struct code_segment *segment = elf_segment_at_address(file, address);
    if (!segment || !size_bytes)
        return;
    const uint64_t into = address - segment->address;
    const uint64_t start = segment->offset + into;
    *vec_add(&table->symbols) =
        (struct symbol){.start = start,
                        .end = start + min_u64(size_bytes, segment->size_bytes - into),
                        .name = name,
                        .flags = flags};
}

/* What is left of the symbol's section, if that holds code; else 0. */
static uint64_t code_bytes_after(const struct elf_file *source, const GElf_Sym *symbol)
{
    GElf_Shdr section;
    if (!gelf_getshdr(elf_getscn(source->elf, symbol->st_shndx), &section) ||
        !(section.sh_flags & SHF_EXECINSTR))
        return 0;
    return sub_or_zero(section.sh_addr + section.sh_size, symbol->st_value);
}

static void note_resolver(struct loader *loader, uint64_t address, const char *name)
{
    const char *known = map_get_pointer(&loader->resolvers, address);
    /* glibc lists the old BSD names, such as index and bcmp, as shorter aliases. */
    if (!known || (name[0] != '_' && (known[0] == '_' || strlen(name) > strlen(known))))
        map_set_pointer(&loader->resolvers, address, name);
}

/* Gives the size of the section; 0 if there is none. */
static size_t add_symbols(struct loader *loader, const struct elf_file *source, const char *which)
{
    const struct symbol_section section =
        read_symbol_section(source, elf_find_section(source, which));
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 0; (name = read_symbol(&section, i, &symbol)); i++) {
        const int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
            symbol.st_shndx == SHN_UNDEF || !symbol.st_name)
            continue;
        if (type == STT_GNU_IFUNC)
            note_resolver(loader, symbol.st_value, name);
        const uint32_t flags = (GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? SYMBOL_LOCAL : 0) |
                               (symbol.st_size ? 0 : SYMBOL_UNSIZED);
        add_range(loader->file, loader->table, symbol.st_value,
                  symbol.st_size ? symbol.st_size : code_bytes_after(source, &symbol), name, flags);
    }
    return section.entries ? section.entries->d_size : 0;
}

static void add_dynamic_symbols(struct loader *loader)
{
    const struct dynamic_symbols symbols = dynamic_symbols_read(loader->file, &loader->table->text);
    for (size_t i = 0; i < symbols.count; i++) {
        const Elf64_Sym *symbol = &symbols.entries[i];
        const int type = ELF64_ST_TYPE(symbol->st_info);
        if ((type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF &&
            symbol->st_name < symbols.strings_bytes)
            add_range(loader->file, loader->table, symbol->st_value, symbol->st_size,
                      symbols.strings + symbol->st_name, 0);
    }
}

/* In a stripped file, the functions that follow a symbol without a size may have lost their own. */
static void measure_unsized(const struct elf_file *file, struct symbol_table *table)
{
    size_t count = 0;
    vec_foreach(symbol, &table->symbols)
        if (symbol->flags & SYMBOL_UNSIZED && count++ < MEASURED_SYMBOL_LIMIT)
            symbol->end = code_reachable_end(file, symbol->start, symbol->end);
}

static bool read_relocation(const struct elf_section *section, int index, GElf_Rela *relocation)
{
    if (section->header.sh_type == SHT_RELA)
        return gelf_getrela(section->data, index, relocation) != NULL;
    GElf_Rel plain;
    if (!gelf_getrel(section->data, index, &plain))
        return false;
    *relocation = (GElf_Rela){.r_offset = plain.r_offset, .r_info = plain.r_info};
    return true;
}

static void name_slots(struct loader *loader, const char *which)
{
    const struct elf_file *file = loader->file;
    const struct elf_section section = elf_read_section(elf_find_section(file, which));
    if (!section.data)
        return;
    const struct symbol_section symbols =
        read_symbol_section(file, elf_getscn(file->elf, section.header.sh_link));
    GElf_Rela relocation;
    for (int i = 0; i < INT_MAX && read_relocation(&section, i, &relocation); i++) {
        const uint64_t type = GELF_R_TYPE(relocation.r_info);
        GElf_Sym symbol;
        const char *name = NULL;
        if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) /* i386 numbers them alike */
            name = read_symbol(&symbols, GELF_R_SYM(relocation.r_info), &symbol);
        else if (type == R_X86_64_IRELATIVE)
            name = map_get_pointer(&loader->resolvers, (uint64_t)relocation.r_addend);
        if (name)
            map_set_pointer(&loader->slot_names, relocation.r_offset, name);
    }
}

/*
 * The GOT slot that a stub jumps through, or 0. Linkers order and lay out their stubs in many
 * ways, so the jump itself is read.
 */
static uint64_t slot_of_stub(const struct elf_file *file, const uint8_t *stub, size_t size_bytes,
                             uint64_t address, uint64_t got_address)
{
    size_t at = memcmp(stub, "\xf3\x0f\x1e", 3) == 0 ? 4 : 0; /* endbr */
    if (stub[at] == 0x41 && stub[at + 1] == 0xbb)             /* mold's mov $index, %r11d */
        at += 6;
    if (at < size_bytes && stub[at] == 0xf2) /* bnd */
        at++;
    int32_t operand;
    if (at + 2 + sizeof(operand) > size_bytes || stub[at] != 0xff)
        return 0;
    memcpy(&operand, stub + at + 2, sizeof(operand));
    if (stub[at + 1] == 0xa3) /* jmp *operand(%ebx) */
        return got_address + (uint64_t)operand;
    if (stub[at + 1] != 0x25)
        return 0;
    return file->is_64_bit ? address + at + 6 + (uint64_t)operand : (uint32_t)operand;
}

static void add_stubs(struct loader *loader, const char *which, uint64_t got_address)
{
    const struct elf_section plt = elf_read_section(elf_find_section(loader->file, which));
    if (!plt.data)
        return;
    const uint8_t *bytes = plt.data->d_buf;
    const bool is_short = plt.data->d_size >= 8 && memcmp(bytes + 6, "\x66\x90", 2) == 0;
    const size_t step = is_short || plt.header.sh_entsize == 8 ? 8 : 16;
    for (size_t at = 0; at + step <= plt.data->d_size; at += step) {
        const uint64_t address = plt.header.sh_addr + at;
        const uint64_t slot = slot_of_stub(loader->file, bytes + at, step, address, got_address);
        const char *name = map_get_pointer(&loader->slot_names, slot);
        add_range(loader->file, loader->table, address, step, name ? name : "", SYMBOL_PLT);
    }
}

static void add_plt(struct loader *loader)
{
    const struct elf_file *file = loader->file;
    name_slots(loader, file->is_64_bit ? ".rela.plt" : ".rel.plt");
    if (elf_find_section(file, ".plt.got"))
        name_slots(loader, file->is_64_bit ? ".rela.dyn" : ".rel.dyn");
    GElf_Shdr got = {0};
    if (!gelf_getshdr(elf_find_section(file, ".got.plt"), &got))
        gelf_getshdr(elf_find_section(file, ".got"), &got);
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
        add_stubs(loader, sections[i], got.sh_addr);
}

static void add_unnamed(const struct elf_file *file, struct symbol_table *table)
{
    struct arena memory = {0};
    struct eh_frame_reader reader = elf_eh_frame(file, &memory);
    struct symbol_table ranges = {0};
    for (struct eh_frame_entry range; eh_frame_next(&reader, &range);)
        add_range(file, &ranges, range.address, range.size_bytes, "", 0);
    symbol_table_settle(&ranges);
    symbol_table_fill(table, &ranges);
    symbol_table_fini(&ranges);
    arena_fini(&memory);
}

/* Gives Go's functions their lines, and adds those that have no symbol. */
static void add_go_functions(const struct elf_file *file, struct symbol_table *table)
{
    struct go_table go;
    if (go_table_open(file, &go) != GO_TABLE_READ)
        return;
    struct symbol_table ranges = {0};
    for (size_t i = 0; i < go.count; i++) {
        struct go_function function;
        const size_t known_count = ranges.symbols.count;
        if (go_function_nth(&go, i, &function) && function.frame_sizes)
            add_range(file, &ranges, function.address, function.size_bytes, function.name, 0);
        if (ranges.symbols.count == known_count)
            continue;
        struct symbol *added = vec_last(&ranges.symbols);
        struct symbol *symbol = symbol_table_find(table, added->start);
        if (symbol || (known_count && added->start < added[-1].end))
            ranges.symbols.count--;
        if (!symbol || symbol->start == added->start) {
            symbol = symbol ? symbol : added;
            symbol->file = function.file;
            symbol->line = function.line;
        }
    }
    symbol_table_fill(table, &ranges);
    symbol_table_fini(&ranges);
}

void elf_load_symbols(const struct elf_file *file, const struct elf_file *debug,
                      struct symbol_table *table)
{
    struct loader loader = {.file = file, .table = table};
    size_t symtab_bytes = debug ? add_symbols(&loader, debug, ".symtab") : 0;
    if (!symtab_bytes)
        symtab_bytes = add_symbols(&loader, file, ".symtab");
    /* .symtab repeats all of .dynsym, unless it was cut down, as that in .gnu_debugdata is. */
    GElf_Shdr dynsym;
    if (!gelf_getshdr(elf_find_section(file, ".dynsym"), &dynsym))
        add_dynamic_symbols(&loader);
    else if (dynsym.sh_size > symtab_bytes || elf_find_section(file, ".gnu_debugdata"))
        add_symbols(&loader, file, ".dynsym");
    add_plt(&loader);
    map_fini(&loader.resolvers);
    map_fini(&loader.slot_names);
    symbol_table_settle(table);
    if (!symtab_bytes)
        measure_unsized(file, table);
    add_go_functions(file, table);
    add_unnamed(file, table);
}

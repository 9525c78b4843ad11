#include "symbols/unwind/table.h"

#include "base/map.h"
#include "symbols/unwind/frame_program.h"
#include "symbols/unwind/go_rules.h"

#include <dwarf.h>

#define CACHED_RULE_LIMIT 65536
/* The longest known, that of glibc's loader, makes its last call within this. */
#define ENTRY_CODE_BYTES 80
#define FRAMES_LIMIT_BYTES (256 * MIB)

struct indexed_entry {
    uint64_t address;
    const uint8_t *start;
};

struct unwind_table {
    const struct elf_file *file;
    bool is_indexed;
    struct eh_frame_reader frames;     /* at its beginning */
    uint8_t *own_frames;               /* what `frames` reads, unless that is libelf's */
    VEC(struct indexed_entry) entries; /* by address */
    struct map rules;                  /* by offset */
    struct arena memory;
    struct go_table go;
};

/* Cached where the file has no rule. */
static const struct frame_rule no_rule;

struct unwind_table *unwind_table_new(const struct elf_file *file)
{
    struct unwind_table *table = xcalloc(1, sizeof(*table));
    table->file = file;
    return table;
}

void unwind_table_free(struct unwind_table *table)
{
    if (!table)
        return;
    free(table->own_frames);
    vec_fini(&table->entries);
    map_fini(&table->rules);
    arena_fini(&table->memory);
    free(table);
}

/* As .eh_frame_hdr gives it, in the one encoding that linkers use; or 0. */
static uint64_t frames_address(const struct elf_file *file)
{
    struct {
        uint8_t version;
        uint8_t encodings[3];
        int32_t distance;
    } head;
    GElf_Phdr segment;
    for (int i = 0; elf_program_header(file, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME &&
            elf_file_read(file, segment.p_offset, &head, sizeof(head)) &&
            head.encodings[0] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
            return segment.p_vaddr + sizeof(head) - sizeof(head.distance) + (uint64_t)head.distance;
    return 0;
}

/* For a file without section headers: from there to the end of the segment. */
static void read_frames_of_segment(struct unwind_table *table)
{
    const struct elf_file *file = table->file;
    const uint64_t address = frames_address(file);
    GElf_Phdr segment;
    for (int i = 0; address && elf_program_header(file, i, &segment); i++) {
        const uint64_t into = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || into >= segment.p_filesz)
            continue;
        const size_t size_bytes =
            min_u64(segment.p_filesz - into, min_u64(file->size_bytes, FRAMES_LIMIT_BYTES));
        table->own_frames = xmalloc(size_bytes);
        if (elf_file_read(file, segment.p_offset + into, table->own_frames, size_bytes))
            table->frames = eh_frame_begin(table->own_frames, size_bytes, address, true);
        return;
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct indexed_entry *a = left, *b = right;
    return compare_u64(a->address, b->address);
}

static void index_entries(struct unwind_table *table)
{
    table->is_indexed = true;
    if (!table->file->is_64_bit || elf_file_changed(table->file))
        return;
    go_table_open(table->file, &table->go);
    const struct elf_section section = elf_read_section(elf_find_section(table->file, ".eh_frame"));
    if (section.data)
        table->frames =
            eh_frame_begin(section.data->d_buf, section.data->d_size, section.header.sh_addr, true);
    else
        read_frames_of_segment(table);
    struct eh_frame_reader reader = table->frames;
    for (struct eh_frame_entry entry; eh_frame_next(&reader, &entry);)
        if (entry.size_bytes)
            *vec_add(&table->entries) = (struct indexed_entry){entry.address, entry.start};
    vec_sort(&table->entries, compare_entries);
}

static const struct frame_rule *keep_row(struct unwind_table *table, struct frame_row *row,
                                         bool is_signal_frame)
{
    const struct frame_rule head = {.is_outermost = row->registers[UNWIND_IP].kind == VALUE_NONE,
                                    .is_signal_frame = is_signal_frame,
                                    .cfa = row->cfa};
    uint8_t count = 0;
    for (uint32_t target = 0; target < UNWIND_REGISTERS; target++) {
        row->registers[target].target = (uint8_t)target;
        if (row->registers[target].kind != VALUE_NONE)
            row->registers[count++] = row->registers[target];
    }
    const size_t size_bytes = count * sizeof(*row->registers);
    struct frame_rule *rule = arena_alloc(&table->memory, sizeof(*rule) + size_bytes);
    *rule = head;
    rule->count = count;
    memcpy(rule->registers, row->registers, size_bytes);
    return rule;
}

static const struct frame_rule *compile(struct unwind_table *table, uint64_t offset)
{
    if (!table->is_indexed)
        index_entries(table);
    uint64_t address;
    if (!elf_address_of(table->file, offset, &address))
        return &no_rule;
    struct frame_row row;
    const enum go_rule go = go_rule_at(&table->go, address, &row);
    if (go != GO_RULE_FOREIGN)
        return go == GO_RULE_NONE ? &no_rule : keep_row(table, &row, go == GO_RULE_INJECTED);
    const size_t count = vec_count_up_to(&table->entries, address, address);
    if (!count)
        return &no_rule;
    struct eh_frame_reader reader = table->frames;
    reader.rest.next = table->entries.items[count - 1].start;
    struct eh_frame_entry entry;
    if (!eh_frame_next(&reader, &entry) || address - entry.address >= entry.size_bytes ||
        !frame_program_run(&reader.common, &entry, address, &row))
        return &no_rule;
    return keep_row(table, &row, reader.common.is_signal_frame);
}

const struct frame_rule *unwind_table_rule(struct unwind_table *table, uint64_t offset)
{
    const struct frame_rule *rule = map_get_pointer(&table->rules, offset);
    if (UNLIKELY(!rule)) {
        if (table->rules.count >= CACHED_RULE_LIMIT) {
            map_clear(&table->rules);
            arena_fini(&table->memory);
        }
        rule = compile(table, offset);
        map_set_pointer(&table->rules, offset, rule);
    }
    return rule == &no_rule ? NULL : rule;
}

const struct go_table *unwind_table_go(struct unwind_table *table)
{
    if (!table->is_indexed)
        index_entries(table);
    return &table->go;
}

bool unwind_table_is_entry(const struct unwind_table *table, uint64_t offset)
{
    GElf_Ehdr header;
    uint64_t address;
    return gelf_getehdr(table->file->elf, &header) && header.e_entry &&
           elf_address_of(table->file, offset, &address) &&
           address - header.e_entry < ENTRY_CODE_BYTES;
}

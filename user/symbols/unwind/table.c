#include "symbols/unwind/table.h"

#include "base/map.h"
#include "symbols/elf/frame_sections.h"
#include "symbols/unwind/go_rules.h"

#define CACHED_RULE_LIMIT 65536
/* The longest known, that of glibc's loader, makes its last call within this. */
#define ENTRY_CODE_BYTES 80
/* Each takes about a millisecond, and a C library has only a few functions that need one. */
#define PROLOGUE_SEARCH_LIMIT 128

struct indexed_entry {
    uint64_t address;
    const uint8_t *start;
};

struct frame_index {
    bool is_read;
    struct eh_frame_reader frames;     /* at its beginning */
    VEC(struct indexed_entry) entries; /* by address */
};

struct unwind_table {
    const struct elf_file *file;
    bool is_usable; /* once `eh_frame` is read */
    struct frame_index eh_frame;
    struct frame_index debug_frame; /* read only for code that the other lacks */
    struct arena section_memory;
    struct map rules;                /* by offset */
    struct map inferred[INFERENCES]; /* likewise */
    struct map calls;                /* offset -> 1 + enum call_kind */
    size_t cached_count;
    uint32_t prologue_searches;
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

static void empty_caches(struct unwind_table *table)
{
    map_fini(&table->rules);
    for (size_t i = 0; i < INFERENCES; i++)
        map_fini(&table->inferred[i]);
    map_fini(&table->calls);
    arena_fini(&table->memory);
    table->cached_count = table->prologue_searches = 0;
}

static void make_room(struct unwind_table *table)
{
    if (table->cached_count++ >= CACHED_RULE_LIMIT)
        empty_caches(table);
}

void unwind_table_free(struct unwind_table *table)
{
    if (!table)
        return;
    empty_caches(table);
    vec_fini(&table->eh_frame.entries);
    vec_fini(&table->debug_frame.entries);
    arena_fini(&table->section_memory);
    free(table);
}

static int compare_entries(const void *left, const void *right)
{
    const struct indexed_entry *a = left, *b = right;
    return compare_u64(a->address, b->address);
}

static void index_entries(struct frame_index *index, struct eh_frame_reader reader)
{
    index->is_read = true;
    index->frames = reader;
    /* In .debug_frame, code that the linker dropped is at address 0. */
    for (struct eh_frame_entry entry; eh_frame_next(&reader, &entry);)
        if (entry.size_bytes && (entry.address || !reader.is_debug_frame))
            *vec_add(&index->entries) = (struct indexed_entry){entry.address, entry.start};
    vec_sort(&index->entries, compare_entries);
}

static bool is_usable(struct unwind_table *table)
{
    if (!table->eh_frame.is_read) {
        table->eh_frame.is_read = true;
        table->is_usable = table->file->is_64_bit && !elf_file_changed(table->file);
        if (table->is_usable) {
            go_table_open(table->file, &table->go);
            index_entries(&table->eh_frame, elf_eh_frame(table->file, &table->section_memory));
        }
    }
    return table->is_usable;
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

/* NULL if the section has no entry for the address. */
static const struct frame_rule *run_entry(struct unwind_table *table,
                                          const struct frame_index *index, uint64_t address)
{
    const size_t count = vec_count_up_to(&index->entries, address, address);
    if (!count)
        return NULL;
    struct eh_frame_reader reader = index->frames;
    reader.rest.next = index->entries.items[count - 1].start;
    struct eh_frame_entry entry;
    struct frame_row row;
    if (!eh_frame_next(&reader, &entry) || address - entry.address >= entry.size_bytes)
        return NULL;
    return frame_program_run(&reader.common, &entry, address, &row)
               ? keep_row(table, &row, reader.common.is_signal_frame)
               : &no_rule;
}

static const struct frame_rule *compile(struct unwind_table *table, uint64_t offset)
{
    uint64_t address;
    if (!is_usable(table) || !elf_address_of(table->file, offset, &address))
        return &no_rule;
    struct frame_row row;
    const enum go_rule go = go_rule_at(&table->go, address, &row);
    if (go != GO_RULE_FOREIGN)
        return go == GO_RULE_NONE ? &no_rule : keep_row(table, &row, go == GO_RULE_INJECTED);
    const struct frame_rule *rule = run_entry(table, &table->eh_frame, address);
    if (rule)
        return rule;
    /* A return address is looked up as the byte before it. */
    if (infer_signal_frame(table->file, offset + 1, &row) ||
        infer_signal_frame(table->file, offset, &row))
        return keep_row(table, &row, true);
    if (!table->debug_frame.is_read)
        index_entries(&table->debug_frame, elf_debug_frame(table->file));
    rule = run_entry(table, &table->debug_frame, address);
    return rule ? rule : &no_rule;
}

const struct frame_rule *unwind_table_rule(struct unwind_table *table, uint64_t offset)
{
    const struct frame_rule *rule = map_get_pointer(&table->rules, offset);
    if (UNLIKELY(!rule)) {
        make_room(table);
        rule = compile(table, offset);
        map_set_pointer(&table->rules, offset, rule);
    }
    return rule == &no_rule ? NULL : rule;
}

static bool infer(struct unwind_table *table, enum inference how, uint64_t offset,
                  struct frame_row *row)
{
    /* Those of Go's functions that have no rule switch stacks, which their code would not show. */
    uint64_t address;
    if (!is_usable(table) || unwind_table_is_entry(table, offset) ||
        !elf_address_of(table->file, offset, &address) ||
        go_rule_at(&table->go, address, row) != GO_RULE_FOREIGN)
        return false;
    if (how != INFER_FROM_PROLOGUE)
        return infer_from_epilogue(table->file, offset, how == INFER_AFTER_CALL, row);
    return table->prologue_searches++ < PROLOGUE_SEARCH_LIMIT &&
           infer_from_prologue(table->file, offset, row);
}

const struct frame_rule *unwind_table_infer(struct unwind_table *table, enum inference how,
                                            uint64_t offset)
{
    const struct frame_rule *rule = map_get_pointer(&table->inferred[how], offset);
    if (!rule) {
        make_room(table);
        struct frame_row row;
        rule = infer(table, how, offset, &row) ? keep_row(table, &row, false) : &no_rule;
        map_set_pointer(&table->inferred[how], offset, rule);
    }
    return rule == &no_rule ? NULL : rule;
}

enum call_kind unwind_table_call_before(struct unwind_table *table, uint64_t offset)
{
    uint64_t known = map_get(&table->calls, offset);
    if (!known) {
        make_room(table);
        known = 1 + (uint64_t)code_call_before(table->file, offset);
        map_set(&table->calls, offset, known);
    }
    return (enum call_kind)(known - 1);
}

const struct go_table *unwind_table_go(struct unwind_table *table)
{
    is_usable(table);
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

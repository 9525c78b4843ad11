#include "symbols/elf/go_table.h"

#include <limits.h>

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U
#define HEADER_BYTES 72
#define TEXT_IN_HEADER 24
#define TEXT_IN_MODULE 176 /* of runtime.moduledata */
#define FLAGS_1_18 37
#define FLAGS_1_20 41

/* Of the list that begins the functions. One more follows the last, and has its end. */
struct go_list_entry {
    uint32_t text_offset;
    uint32_t record_offset;
};

/* The start of a function's record. Those that name a table are offsets into `values`. */
struct go_record {
    uint32_t text_offset;
    uint32_t name;
    uint32_t unused[2];
    uint32_t frame_sizes;
    uint32_t files;
    uint32_t lines;
    uint32_t table_count;
    uint32_t unit;
};

bool elf_is_go(const struct elf_file *file)
{
    return elf_find_section(file, ".go.buildinfo") || elf_find_section(file, ".gopclntab");
}

static struct cursor from_offset(struct cursor bytes, uint64_t offset)
{
    cursor_bytes(&bytes, offset);
    return bytes;
}

/* Magic, two bytes of padding, the step of addresses, and the size of a pointer. */
static bool is_header(struct cursor bytes)
{
    const uint32_t magic = cursor_u32(&bytes);
    return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && cursor_u32(&bytes) == 0x08010000;
}

/* Some linkers leave a pointer 0 in the file, for the loader to fill in. */
static uint64_t relocated_pointer(const struct elf_file *file, uint64_t address)
{
    Elf_Data *data = elf_read_section(elf_find_section(file, ".rela.dyn")).data;
    GElf_Rela relocation;
    for (int i = 0; data && i < INT_MAX && gelf_getrela(data, i, &relocation); i++)
        if (relocation.r_offset == address && GELF_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
            return (uint64_t)relocation.r_addend;
    return 0;
}

static uint64_t pointer_in(const struct elf_file *file, const struct elf_section *section,
                           uint64_t offset)
{
    struct cursor bytes =
        from_offset(cursor_over(section->data->d_buf, section->data->d_size), offset);
    const uint64_t pointer = cursor_u64(&bytes);
    return pointer ? pointer : relocated_pointer(file, section->header.sh_addr + offset);
}

/* Strings are then safe to read from any offset within it. */
static struct cursor up_to_last_nul(struct cursor bytes)
{
    const uint8_t *last = memrchr(bytes.next, 0, cursor_left(&bytes));
    return cursor_over(bytes.next, last ? (size_t)(last - bytes.next) + 1 : 0);
}

static bool read_header(const struct elf_file *file, const struct elf_section *section,
                        size_t offset, struct go_table *table)
{
    const struct cursor whole =
        from_offset(cursor_over(section->data->d_buf, section->data->d_size), offset);
    struct {
        uint32_t magic, sizes;
        uint64_t count, file_count, text_address;
        uint64_t starts[5];
    } header;
    _Static_assert(sizeof(header) == HEADER_BYTES, "layout");
    struct cursor rest = whole;
    cursor_copy(&rest, &header, sizeof(header));
    struct cursor parts[ARRAY_SIZE(header.starts)];
    uint64_t end = cursor_left(&whole);
    for (size_t i = ARRAY_SIZE(parts); i--; end = header.starts[i]) {
        if (header.starts[i] > end || header.starts[i] < HEADER_BYTES)
            return false;
        parts[i] = cursor_over(whole.next + header.starts[i], end - header.starts[i]);
    }
    if (header.count >= cursor_left(&parts[4]) / sizeof(struct go_list_entry))
        return false;
    /* From 1.26 on only the module's own description has it. */
    const struct elf_section module = elf_read_section(elf_find_section(file, ".go.module"));
    const uint64_t text_address = module.data ? pointer_in(file, &module, TEXT_IN_MODULE)
                                              : pointer_in(file, section, offset + TEXT_IN_HEADER);
    if (!elf_segment_at_address(file, text_address))
        return false;
    *table = (struct go_table){.text_address = text_address,
                               .count = header.count,
                               .flags_offset = header.magic == MAGIC_1_18 ? FLAGS_1_18 : FLAGS_1_20,
                               .names = up_to_last_nul(parts[0]),
                               .units = parts[1],
                               .files = up_to_last_nul(parts[2]),
                               .values = parts[3],
                               .functions = parts[4]};
    return true;
}

enum go_table_status go_table_open(const struct elf_file *file, struct go_table *table)
{
    /* The system's linker merges the second into the third. */
    static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    static const uint32_t most_tries = 8;
    *table = (struct go_table){0};
    if (!file->is_64_bit || !elf_is_go(file))
        return GO_TABLE_ABSENT;
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        const struct elf_section section = elf_read_section(elf_find_section(file, sections[i]));
        if (!section.data)
            continue;
        const struct cursor bytes = cursor_over(section.data->d_buf, section.data->d_size);
        uint32_t tries = 0;
        for (size_t at = 0; at < cursor_left(&bytes) && tries < most_tries; at += sizeof(uint64_t))
            if (is_header(from_offset(bytes, at))) {
                if (read_header(file, &section, at, table))
                    return GO_TABLE_READ;
                tries++;
            }
    }
    return GO_TABLE_UNKNOWN;
}

/*
 * A table of values by address is pairs of varints: a zigzag-coded change of the value, which
 * starts at -1, and the bytes of code that have it. A later change of 0 ends it.
 */
static int32_t value_at(const struct go_table *table, uint32_t start, uint64_t into_function)
{
    struct cursor pairs = from_offset(table->values, start);
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0; start;) {
        const uint32_t change = (uint32_t)cursor_varint(&pairs);
        const uint32_t size_bytes = (uint32_t)cursor_varint(&pairs);
        if (pairs.failed || (!change && end) || !size_bytes)
            break;
        value += change >> 1 ^ -(change & 1);
        end += size_bytes;
        if (into_function < end)
            return (int32_t)value;
    }
    return -1;
}

static const char *string_at(struct cursor strings, uint32_t offset)
{
    return offset < cursor_left(&strings) ? (const char *)strings.next + offset : NULL;
}

static const char *file_of(const struct go_table *table, const struct go_record *record)
{
    const int32_t number = value_at(table, record->files, 0);
    struct cursor slot =
        from_offset(table->units, ((uint64_t)record->unit + (uint32_t)number) * sizeof(uint32_t));
    const uint32_t offset = cursor_u32(&slot);
    return number < 0 || slot.failed ? NULL : string_at(table->files, offset);
}

/* The header's check has made sure of one more than `count`. */
static struct go_list_entry list_entry(const struct go_table *table, size_t index)
{
    struct go_list_entry entry;
    memcpy(&entry, table->functions.next + index * sizeof(entry), sizeof(entry));
    return entry;
}

bool go_function_nth(const struct go_table *table, size_t index, struct go_function *function)
{
    if (index >= table->count)
        return false;
    const struct go_list_entry entry = list_entry(table, index),
                               next = list_entry(table, index + 1);
    struct cursor bytes = from_offset(table->functions, entry.record_offset);
    struct cursor flags = from_offset(bytes, table->flags_offset);
    struct go_record record;
    cursor_copy(&bytes, &record, sizeof(record));
    const int32_t line = value_at(table, record.lines, 0);
    *function = (struct go_function){.address = table->text_address + entry.text_offset,
                                     .size_bytes = sub_or_zero(next.text_offset, entry.text_offset),
                                     .name = string_at(table->names, record.name),
                                     .file = file_of(table, &record),
                                     .line = line > 0 ? (uint32_t)line : 0,
                                     .frame_sizes = record.frame_sizes,
                                     .flags = cursor_u8(&flags)};
    return !flags.failed && function->name && function->size_bytes &&
           record.text_offset == entry.text_offset;
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function)
{
    size_t after = 0;
    for (size_t end = table->count; after < end;) {
        const size_t middle = after + (end - after) / 2;
        if (table->text_address + list_entry(table, middle).text_offset <= address)
            after = middle + 1;
        else
            end = middle;
    }
    return after && go_function_nth(table, after - 1, function) &&
           address - function->address < function->size_bytes;
}

int32_t go_frame_bytes(const struct go_table *table, const struct go_function *function,
                       uint64_t address)
{
    return value_at(table, function->frame_sizes, address - function->address);
}

#include "symbols/elf/go_table.h"

#include <limits.h>

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U
#define HEADER_BYTES 72
#define TEXT_IN_HEADER 24
#define TEXT_IN_MODULE 176 /* of runtime.moduledata */
#define DATA_IN_MODULE_1_18 304
#define DATA_IN_MODULE_1_20 320
/* A record ends with its flags, two more bytes, and lists of tables and of data. */
#define CALL_NUMBERS_TABLE 2
#define CALLS_DATA 3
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

/* The module's description begins with the table's address, and had no section of its own once. */
static uint64_t find_data_address(const struct elf_file *file, uint64_t table_address,
                                  uint64_t field_offset)
{
    Elf_Scn *own = elf_find_section(file, ".go.module");
    const struct elf_section section =
        elf_read_section(own ? own : elf_find_section(file, ".noptrdata"));
    if (!section.data)
        return 0;
    const uint8_t *bytes = section.data->d_buf;
    const uint8_t *module =
        own ? bytes : memmem(bytes, section.data->d_size, &table_address, sizeof(table_address));
    return module ? pointer_in(file, &section, (uint64_t)(module - bytes) + field_offset) : 0;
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
    table->data_address =
        find_data_address(file, section->header.sh_addr + offset,
                          header.magic == MAGIC_1_18 ? DATA_IN_MODULE_1_18 : DATA_IN_MODULE_1_20);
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

static const char *file_of(const struct go_table *table, const struct go_record *record,
                           uint64_t into_function)
{
    const int32_t number = value_at(table, record->files, into_function);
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
                                     .file = file_of(table, &record, 0),
                                     .line = line > 0 ? (uint32_t)line : 0,
                                     .frame_sizes = record.frame_sizes,
                                     .record = entry.record_offset,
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

static bool read_at_address(const struct elf_file *file, uint64_t address, void *out,
                            size_t size_bytes)
{
    GElf_Phdr segment;
    for (int i = 0; elf_program_header(file, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return elf_file_read(file, segment.p_offset + address - segment.p_vaddr, out,
                                 size_bytes);
    return false;
}

static uint32_t nth_u32(struct cursor list, uint64_t index, uint32_t otherwise)
{
    list = from_offset(list, index * sizeof(uint32_t));
    const uint32_t value = cursor_u32(&list);
    return list.failed ? otherwise : value;
}

/* One table numbers the innermost call at each address. A call says where its caller made it. */
size_t go_inlined_at(const struct go_table *table, const struct elf_file *file, uint64_t address,
                     struct go_function *calls, size_t capacity)
{
    struct go_function function;
    if (!table->data_address || !go_function_at(table, address, &function))
        return 0;
    struct go_record record;
    struct cursor bytes = from_offset(table->functions, function.record);
    struct cursor lists = from_offset(bytes, table->flags_offset + 2);
    cursor_copy(&bytes, &record, sizeof(record));
    const uint8_t data_count = cursor_u8(&lists);
    const uint32_t list = nth_u32(lists, (uint64_t)record.table_count + CALLS_DATA, UINT32_MAX);
    if (record.table_count <= CALL_NUMBERS_TABLE || data_count <= CALLS_DATA || list == UINT32_MAX)
        return 0;
    const uint32_t numbers = nth_u32(lists, CALL_NUMBERS_TABLE, 0);
    const bool is_1_18 = table->flags_offset == FLAGS_1_18;
    size_t count = 0;
    uint64_t into = address - function.address;
    for (int32_t number; count < capacity && (number = value_at(table, numbers, into)) >= 0;) {
        uint32_t words[5];
        const size_t size_bytes = (is_1_18 ? 5 : 4) * sizeof(*words);
        if (!read_at_address(file, table->data_address + list + (uint64_t)number * size_bytes,
                             words, size_bytes))
            return 0;
        const uint32_t name_offset = words[is_1_18 ? 3 : 1], made_at = words[is_1_18 ? 4 : 2];
        const char *name = string_at(table->names, name_offset);
        /* Another version may keep the lists elsewhere. A caller has a lower number. */
        if (!name || (name_offset && name[-1]) || made_at >= function.size_bytes ||
            value_at(table, numbers, made_at) >= number)
            return 0;
        calls[count++] = (struct go_function){
            .name = name, .file = file_of(table, &record, into), .line = is_1_18 ? 0 : words[3]};
        into = made_at;
    }
    return count;
}

int32_t go_frame_bytes(const struct go_table *table, const struct go_function *function,
                       uint64_t address)
{
    return value_at(table, function->frame_sizes, address - function->address);
}

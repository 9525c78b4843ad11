#include "runtimes/jvm/layout.h"

#define ENTRY_LIMIT 2048
#define NAME_BYTES 48
#define SEGMENT_BITS_LIMIT 16
#define OBJECT_LIMIT_BYTES 4096
/* A compressed number has five bytes at most, and goes on after each of these. */
#define NUMBER_BYTES 5
#define FIRST_HIGH_BYTE 192

struct exported_field {
    uint64_t type_name;
    uint64_t name;
    uint64_t own_type_name;
    int32_t is_static;
    uint64_t offset;
    uint64_t address;
};

struct exported_type {
    uint64_t name;
    uint64_t superclass_name;
    int32_t traits[3];
    uint64_t size_bytes;
};

static const struct {
    const char *type;
    const char *member;
    uint32_t first_version;
    uint32_t last_version;
} wanted[JVM_FIELDS] = {
#define FIELD(tag, type, member, first_version, last_version) \
    {type, member, first_version, last_version},
#include "runtimes/jvm/fields.inc"
#undef FIELD
};

static bool is_wanted_type(const char *type)
{
    for (size_t i = 0; i < JVM_FIELDS; i++)
        if (strcmp(wanted[i].type, type) == 0)
            return true;
    return false;
}

static void read_fields(const struct target_memory *memory, uint64_t table,
                        struct jvm_layout *layout, bool found[JVM_FIELDS])
{
    char type[NAME_BYTES] = "", member[NAME_BYTES];
    uint64_t type_address = 0;
    struct exported_field entry;
    for (size_t i = 0;
         i < ENTRY_LIMIT && target_read(memory, table + i * sizeof(entry), &entry, sizeof(entry)) &&
         entry.type_name;
         i++) {
        if (entry.type_name != type_address)
            target_string(memory, type_address = entry.type_name, type, sizeof(type));
        if (!is_wanted_type(type) || !target_string(memory, entry.name, member, sizeof(member)))
            continue;
        for (size_t field = 0; field < JVM_FIELDS; field++) {
            if (strcmp(wanted[field].type, type) != 0 || strcmp(wanted[field].member, member) != 0)
                continue;
            layout->at[field] = entry.is_static ? entry.address : entry.offset;
            found[field] = true;
        }
    }
}

static bool read_sizes(const struct target_memory *memory, uint64_t table,
                       struct jvm_layout *layout)
{
    struct exported_type entry;
    for (size_t i = 0;
         i < ENTRY_LIMIT && target_read(memory, table + i * sizeof(entry), &entry, sizeof(entry)) &&
         entry.name;
         i++) {
        char name[NAME_BYTES];
        if (entry.size_bytes > OBJECT_LIMIT_BYTES ||
            !target_string(memory, entry.name, name, sizeof(name)))
            continue;
        if (strcmp(name, "HeapBlock") == 0)
            layout->heap_block_bytes = entry.size_bytes;
        else if (strcmp(name, "ConstMethod") == 0)
            layout->constant_part_bytes = entry.size_bytes;
        else if (strcmp(name, "ConstantPool") == 0)
            layout->pool_bytes = entry.size_bytes;
        if (layout->heap_block_bytes && layout->constant_part_bytes && layout->pool_bytes)
            return true;
    }
    return false;
}

static bool read_heaps(const struct target_memory *memory, struct jvm_layout *layout)
{
    const uint64_t *at = layout->at;
    const uint64_t array = target_u64(memory, at[JVM_HEAPS]);
    const uint64_t items = target_u64(memory, array + at[JVM_ARRAY_DATA]);
    layout->heap_count = min_u64(target_u32(memory, array + at[JVM_ARRAY_LENGTH]), JVM_HEAP_LIMIT);
    for (size_t i = 0; i < layout->heap_count; i++) {
        const uint64_t heap = target_u64(memory, items + i * sizeof(heap));
        layout->heaps[i] = (struct jvm_heap){
            .start = target_u64(memory, heap + at[JVM_HEAP_MEMORY] + at[JVM_SPACE_LOW]),
            .end = target_u64(memory, heap + at[JVM_HEAP_MEMORY] + at[JVM_SPACE_HIGH]),
            .segment_map = target_u64(memory, heap + at[JVM_HEAP_SEGMENT_MAP] + at[JVM_SPACE_LOW]),
            .segment_bits = target_u32(memory, heap + at[JVM_HEAP_SEGMENT_BITS])};
        if (!layout->heaps[i].start || layout->heaps[i].segment_bits > SEGMENT_BITS_LIMIT)
            return false;
    }
    return layout->heap_count;
}

static bool has_all(const struct jvm_layout *layout, const bool found[JVM_FIELDS])
{
    for (size_t i = 0; i < JVM_FIELDS; i++)
        if (!found[i] && layout->version >= wanted[i].first_version &&
            layout->version <= wanted[i].last_version)
            return false;
    return true;
}

enum attach_result jvm_layout_read(const struct target_memory *memory, struct jvm_tables tables,
                                   struct jvm_layout *layout, struct error *why)
{
    *layout = (struct jvm_layout){0};
    bool found[JVM_FIELDS] = {false};
    read_fields(memory, target_u64(memory, tables.fields), layout, found);
    /* The tables are filled as the library is loaded, and the interpreter is made much later. */
    const uint64_t *at = layout->at;
    const uint64_t interpreter = target_u64(memory, at[JVM_INTERPRETER]);
    layout->interpreter_start = target_u64(memory, interpreter + at[JVM_QUEUE_START]);
    layout->interpreter_end =
        layout->interpreter_start + target_u32(memory, interpreter + at[JVM_QUEUE_LIMIT]);
    if (!layout->interpreter_start)
        return ATTACH_LATER;

    /* Until Java 8, which had one code heap, HotSpot had version numbers of its own. */
    layout->version = found[JVM_HEAPS] ? target_u32(memory, at[JVM_VERSION]) : 8;
    if (layout->version != 17 && layout->version != 21 && layout->version != 25) {
        error_format(why, "Java %u is not one of the known versions 17, 21 and 25",
                     layout->version);
        return ATTACH_DECLINED;
    }
    layout->call_stub_return = target_u64(memory, at[JVM_CALL_STUB_RETURN]);
    if (has_all(layout, found) && read_sizes(memory, target_u64(memory, tables.types), layout) &&
        read_heaps(memory, layout))
        return ATTACH_DONE;
    if (!target_u64(memory, tables.fields)) /* it has exited meanwhile */
        return ATTACH_LATER;
    error_format(why, "this build of Java %u does not describe its code as others do",
                 layout->version);
    return ATTACH_DECLINED;
}

const struct jvm_heap *jvm_heap_at(const struct jvm_layout *layout, uint64_t address)
{
    for (size_t i = 0; i < layout->heap_count; i++)
        if (address >= layout->heaps[i].start && address < layout->heaps[i].end)
            return &layout->heaps[i];
    return NULL;
}

/* Digits in base 64, lowest first. After Java 17 each is stored plus 1, so that no byte is 0. */
uint32_t jvm_next_number(const struct jvm_layout *layout, struct cursor *bytes)
{
    const uint32_t excess = layout->version > 17;
    uint32_t number = 0;
    for (uint32_t i = 0; i < NUMBER_BYTES; i++) {
        const uint32_t byte = cursor_u8(bytes);
        number += (byte - excess) << 6 * i;
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return number;
}

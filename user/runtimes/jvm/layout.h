/* Where a HotSpot keeps things, from the tables that it exports for debuggers. */
#pragma once

#include "runtimes/reader.h"

#define JVM_HEAP_LIMIT 8

enum jvm_field {
#define FIELD(tag, type, member, first_version, last_version) JVM_##tag,
#include "runtimes/jvm/fields.inc"
#undef FIELD
    JVM_FIELDS
};

/* The addresses of the variables gHotSpotVMStructs and gHotSpotVMTypes. */
struct jvm_tables {
    uint64_t fields;
    uint64_t types;
};

/* A part of the code cache. Its map has a byte for each segment, which leads to the block's first.
 */
struct jvm_heap {
    uint64_t start;
    uint64_t end;
    uint64_t segment_map;
    uint32_t segment_bits;
};

struct jvm_layout {
    uint32_t version;
    uint64_t at[JVM_FIELDS]; /* a member's offset, or a static one's address */
    uint64_t heap_block_bytes;
    uint64_t constant_part_bytes; /* of a ConstMethod, which its bytecodes follow */
    uint64_t pool_bytes;          /* of a ConstantPool, which its entries follow */

    struct jvm_heap heaps[JVM_HEAP_LIMIT];
    size_t heap_count;
    uint64_t interpreter_start;
    uint64_t interpreter_end;
    uint64_t call_stub_return; /* where Java code returns to when native code called it */
};

enum attach_result jvm_layout_read(const struct target_memory *memory, struct jvm_tables tables,
                                   struct jvm_layout *layout, struct error *why);
/* NULL for an address outside the code cache. */
const struct jvm_heap *jvm_heap_at(const struct jvm_layout *layout, uint64_t address);

static inline bool jvm_is_in_interpreter(const struct jvm_layout *layout, uint64_t address)
{
    return address >= layout->interpreter_start && address < layout->interpreter_end;
}

/* The next of HotSpot's compressed numbers. The cursor fails if it ends first. */
uint32_t jvm_next_number(const struct jvm_layout *layout, struct cursor *bytes);

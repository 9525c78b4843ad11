#include "runtimes/v8/heap.h"

#define PAGE_BYTES 4096
/* The maps of lower types last as long as the process. Those of JavaScript objects do not. */
#define FIRST_JS_TYPE 1024
#define MAX_KNOWN_MAPS 4096
#define MAX_STRING_DEPTH 32

/* A string's type is made of these. */
enum string_type {
    STRING_SEQUENTIAL = 0,
    STRING_CONS = 1,
    STRING_EXTERNAL = 2,
    STRING_SLICED = 3,
    STRING_THIN = 5,
    STRING_REPRESENTATION = 7,
    STRING_ONE_BYTE = 1 << 3,
    STRING_UNCACHED = 1 << 4, /* only a virtual call finds its external characters */
};

void v8_heap_fini(struct v8_heap *heap)
{
    map_fini(&heap->type_by_map);
}

bool v8_read(struct v8_heap *heap, uint64_t address, void *out, size_t size_bytes)
{
    heap->budget = sub_or_zero(heap->budget, 1 + size_bytes / KIB);
    return heap->budget && (!size_bytes || heap->read(heap->context, address, out, size_bytes));
}

uint64_t v8_read_field(struct v8_heap *heap, uint64_t pointer, uint64_t offset)
{
    uint64_t word;
    return v8_is_pointer(pointer) && v8_read(heap, pointer - 1 + offset, &word, sizeof(word)) ? word
                                                                                              : 0;
}

static bool read_map(struct v8_heap *heap, uint64_t map, uint64_t *its_map, uint16_t *type)
{
    uint8_t bytes[V8_MAP_INSTANCE_TYPE + sizeof(*type)];
    if (!v8_is_pointer(map) || !v8_read(heap, map - 1, bytes, sizeof(bytes)))
        return false;
    memcpy(its_map, bytes, sizeof(*its_map));
    memcpy(type, bytes + V8_MAP_INSTANCE_TYPE, sizeof(*type));
    return true;
}

bool v8_read_type(struct v8_heap *heap, uint64_t map, uint16_t *type)
{
    const uint64_t known = map_get(&heap->type_by_map, map);
    if (known) {
        *type = (uint16_t)(known - 1);
        return true;
    }
    uint64_t meta_map, last_map;
    uint16_t meta_type;
    if (!read_map(heap, map, &meta_map, type) || !read_map(heap, meta_map, &last_map, &meta_type) ||
        meta_type != heap->layout.types.map)
        return false;
    if (*type < FIRST_JS_TYPE && heap->type_by_map.count < MAX_KNOWN_MAPS)
        map_set(&heap->type_by_map, map, *type + 1U);
    return true;
}

bool v8_read_object(struct v8_heap *heap, uint64_t pointer, struct v8_object *object)
{
    if (!v8_is_pointer(pointer))
        return false;
    const uint64_t address = pointer - 1;
    if (!v8_read(heap, address, object->bytes, V8_HEAD_BYTES)) {
        /* A small object may be the last of its mapping. */
        const size_t rest_bytes = PAGE_BYTES - address % PAGE_BYTES;
        memset(object->bytes, 0, V8_HEAD_BYTES);
        if (rest_bytes >= V8_HEAD_BYTES || !v8_read(heap, address, object->bytes, rest_bytes))
            return false;
    }
    object->pointer = pointer;
    return v8_read_type(heap, v8_word(object, 0), &object->type);
}

bool v8_read_typed(struct v8_heap *heap, uint64_t pointer, uint16_t type, struct v8_object *object)
{
    return v8_read_object(heap, pointer, object) && object->type == type;
}

bool v8_read_array_length(struct v8_heap *heap, uint64_t pointer, uint32_t *length)
{
    struct v8_object array;
    return v8_read_object(heap, pointer, &array) && !v8_is_string(&array) &&
           v8_count(v8_word(&array, V8_ARRAY_LENGTH), length);
}

static bool read_string_length(struct v8_heap *heap, uint64_t pointer, uint32_t *length)
{
    struct v8_object string;
    if (!v8_read_object(heap, pointer, &string) || !v8_is_string(&string))
        return false;
    *length = v8_u32(&string, V8_STRING_LENGTH);
    return *length <= INT32_MAX;
}

struct piece {
    uint64_t first;
    uint64_t count;
    uint16_t *units;
};

static bool read_characters(struct v8_heap *heap, const struct v8_object *string, uint64_t address,
                            struct piece piece)
{
    const size_t width = string->type & STRING_ONE_BYTE ? 1 : 2;
    uint64_t head[2];
    /* If its head is still the same afterwards, the string was not collected meanwhile. */
    if (!v8_read(heap, address + piece.first * width, piece.units, piece.count * width) ||
        !v8_read(heap, string->pointer - 1, head, sizeof(head)) || head[0] != v8_word(string, 0) ||
        head[1] >> 32 != v8_u32(string, V8_STRING_LENGTH))
        return false;
    for (size_t i = piece.count; width == 1 && i--;)
        piece.units[i] = ((const uint8_t *)piece.units)[i];
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as MAX_STRING_DEPTH */
static bool read_piece(struct v8_heap *heap, uint64_t pointer, struct piece piece, uint32_t depth)
{
    struct v8_object string;
    if (!piece.count)
        return true;
    if (depth == MAX_STRING_DEPTH || !v8_read_object(heap, pointer, &string) ||
        !v8_is_string(&string) || piece.first + piece.count > v8_u32(&string, V8_STRING_LENGTH))
        return false;
    const uint64_t first = v8_word(&string, V8_STRING_FIRST);
    const uint64_t second = v8_word(&string, V8_STRING_SECOND);
    uint32_t split;
    switch (string.type & STRING_REPRESENTATION) {
    case STRING_SEQUENTIAL:
        return read_characters(heap, &string, pointer - 1 + V8_STRING_FIRST, piece);
    case STRING_EXTERNAL:
        return !(string.type & STRING_UNCACHED) && read_characters(heap, &string, second, piece);
    case STRING_THIN:
        return read_piece(heap, first, piece, depth + 1);
    case STRING_SLICED:
        return v8_count(second, &split) &&
               read_piece(heap, first,
                          (struct piece){piece.first + split, piece.count, piece.units}, depth + 1);
    case STRING_CONS: {
        if (!read_string_length(heap, first, &split))
            return false;
        const uint64_t left = min_u64(piece.count, sub_or_zero(split, piece.first));
        const struct piece right = {sub_or_zero(piece.first, split), piece.count - left,
                                    piece.units + left};
        return read_piece(heap, first, (struct piece){piece.first, left, piece.units}, depth + 1) &&
               read_piece(heap, second, right, depth + 1);
    }
    default:
        return false;
    }
}

bool v8_read_string(struct v8_heap *heap, uint64_t pointer, uint32_t first, uint32_t count,
                    uint16_t *units)
{
    return read_piece(heap, pointer, (struct piece){first, count, units}, 0);
}

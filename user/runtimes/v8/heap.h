/*
 * Reads objects from a running V8. Any pointer may be stale or made up, so each object's type is
 * checked, and all reading draws on a budget. Pointers are tagged, as V8 stores them.
 */
#pragma once

#include "base/map.h"
#include "runtimes/v8/layout.h"

#include <string.h>

#define V8_HEAD_BYTES 80

struct v8_heap {
    struct v8_layout layout;
    bool (*read)(void *context, uint64_t address, void *out, size_t size_bytes);
    void *context;
    uint64_t budget;        /* a read takes 1, and 1 more for each KiB */
    struct map type_by_map; /* plus 1 */
};

/* The start of an object. */
struct v8_object {
    uint64_t pointer;
    uint16_t type;
    uint8_t bytes[V8_HEAD_BYTES];
};

static inline bool v8_is_pointer(uint64_t word)
{
    return (word & 7) == 1 && word > UINT16_MAX && !(word >> 47);
}

static inline bool v8_is_string(const struct v8_object *object)
{
    return object->type < V8_FIRST_NONSTRING_TYPE;
}

static inline uint64_t v8_word(const struct v8_object *object, size_t offset)
{
    uint64_t word;
    memcpy(&word, object->bytes + offset, sizeof(word));
    return word;
}

static inline uint32_t v8_u32(const struct v8_object *object, size_t offset)
{
    uint32_t value;
    memcpy(&value, object->bytes + offset, sizeof(value));
    return value;
}

/* The small integer in a tagged word, if it is one and not negative. */
static inline bool v8_count(uint64_t word, uint32_t *count)
{
    *count = (uint32_t)(word >> 32);
    return !(uint32_t)word && *count <= INT32_MAX;
}

void v8_heap_fini(struct v8_heap *heap);

bool v8_read(struct v8_heap *heap, uint64_t address, void *out, size_t size_bytes);
/* A word of an object whose type is not checked. 0 if it cannot be read. */
uint64_t v8_read_field(struct v8_heap *heap, uint64_t pointer, uint64_t offset);
/* The type of the objects that start with this word. */
bool v8_read_type(struct v8_heap *heap, uint64_t map, uint16_t *type);
bool v8_read_object(struct v8_heap *heap, uint64_t pointer, struct v8_object *object);
bool v8_read_typed(struct v8_heap *heap, uint64_t pointer, uint16_t type, struct v8_object *object);
/* The length of an array of any kind, in its elements. */
bool v8_read_array_length(struct v8_heap *heap, uint64_t pointer, uint32_t *length);

/* Exactly `count` UTF-16 units of a string, from `first` on. */
bool v8_read_string(struct v8_heap *heap, uint64_t pointer, uint32_t first, uint32_t count,
                    uint16_t *units);

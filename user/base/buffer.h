/* Growable little-endian bytes: what a cursor reads. Zero-initialised is empty. */
#pragma once

#include "base/vec.h"

#include <string.h>

#define VARINT_MAX_BYTES 10

struct buffer {
    uint8_t *items;
    size_t count;
    size_t capacity;
};

/* Room for that many more bytes, which the caller fills and adds to `count`. */
static inline uint8_t *buffer_room(struct buffer *buffer, size_t size_bytes)
{
    vec_reserve(buffer, buffer->count + size_bytes);
    return buffer->items + buffer->count;
}

static inline void buffer_bytes(struct buffer *buffer, const void *bytes, size_t size_bytes)
{
    if (size_bytes)
        memcpy(buffer_room(buffer, size_bytes), bytes, size_bytes);
    buffer->count += size_bytes;
}

#define BUFFER_WRITER(bits)                                                        \
    static inline void buffer_u##bits(struct buffer *buffer, uint##bits##_t value) \
    {                                                                              \
        buffer_bytes(buffer, &value, sizeof(value));                               \
    }
BUFFER_WRITER(8)
BUFFER_WRITER(16)
BUFFER_WRITER(32)
BUFFER_WRITER(64)
#undef BUFFER_WRITER

/* Writes unsigned LEB128 and points past it. */
static inline uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline void buffer_varint(struct buffer *buffer, uint64_t value)
{
    const uint8_t *end = put_varint(buffer_room(buffer, VARINT_MAX_BYTES), value);
    buffer->count = (size_t)(end - buffer->items);
}

/* Text, with a NUL after it that `count` leaves out. */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Likewise `before`, and a path as one word of a command: quoted if a shell needs that. */
void buffer_shell_path(struct buffer *buffer, const char *before, const char *path);

/* With its NUL. */
static inline void buffer_string(struct buffer *buffer, const char *text)
{
    buffer_bytes(buffer, text, strlen(text) + 1);
}

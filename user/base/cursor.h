/*
 * Bounds-checked reading of untrusted little-endian bytes. Reading past the end gives zeros and
 * sets `failed`, which stays set, so a parser can check once after a group of reads.
 */
#pragma once

#include "base/util.h"

#include <string.h>

struct cursor {
    const uint8_t *next;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size_bytes)
{
    const uint8_t *start = bytes ? bytes : "";
    return (struct cursor){.next = start, .end = start + (bytes ? size_bytes : 0)};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->next);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->next = cursor->end;
    cursor->failed = true;
}

/* Steps over the bytes and points to them; NULL if there are too few. */
static inline const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size_bytes)
{
    if (UNLIKELY(size_bytes > cursor_left(cursor))) {
        cursor_fail(cursor);
        return NULL;
    }
    const uint8_t *bytes = cursor->next;
    cursor->next += size_bytes;
    return bytes;
}

/* Steps over the bytes and gives a cursor on them alone. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size_bytes)
{
    struct cursor part = cursor_over(cursor_bytes(cursor, size_bytes), size_bytes);
    part.failed = cursor->failed;
    return part;
}

static inline void cursor_copy(struct cursor *cursor, void *out, size_t size_bytes)
{
    const uint8_t *bytes = cursor_bytes(cursor, size_bytes);
    if (LIKELY(bytes))
        memcpy(out, bytes, size_bytes);
    else
        memset(out, 0, size_bytes);
}

#define CURSOR_READER(bits)                                            \
    static inline uint##bits##_t cursor_u##bits(struct cursor *cursor) \
    {                                                                  \
        uint##bits##_t value;                                          \
        cursor_copy(cursor, &value, sizeof(value));                    \
        return value;                                                  \
    }
CURSOR_READER(8)
CURSOR_READER(16)
CURSOR_READER(32)
CURSOR_READER(64)
#undef CURSOR_READER

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (uint32_t shift = 0; shift < 64 && cursor->next < cursor->end; shift += 7) {
        const uint8_t byte = *cursor->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

/* Signed LEB128, in two's complement. */
static inline uint64_t cursor_signed_varint(struct cursor *cursor)
{
    const uint8_t *start = cursor->next;
    const uint64_t value = cursor_varint(cursor);
    const size_t bits = cursor->failed ? 0 : 7 * (size_t)(cursor->next - start);
    return bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

/* A NUL-terminated string in place; "" if the NUL is missing. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const char *text = (const char *)cursor->next;
    return cursor_bytes(cursor, strnlen(text, cursor_left(cursor)) + 1) ? text : "";
}

/* Perfetto's protobuf, which the file's blobs hold together: fields, and whole packets. */
#pragma once

#include "base/buffer.h"
#include "output/fxt/fxt.h"

/* Field numbers of TracePacket. */
enum packet_field {
    PACKET_FTRACE_EVENTS = 1,
    PACKET_TIME = 8,
    PACKET_SEQUENCE = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_SYSTEM_INFO = 45,
    PACKET_TRACK = 60,
    PACKET_PROCESS_TREE = 122,
};

/* Zero-initialised but for `fxt` and `id`. */
struct packet_sequence {
    struct fxt *fxt;
    uint32_t id;
    bool has_begun;
    struct buffer pending; /* whole packets, so that those of other sequences may come between */
};

/* Each writes a field, or the start of one, and points past it. */
static inline uint8_t *put_int(uint8_t *out, uint32_t field, int64_t value)
{
    return put_varint(put_varint(out, field << 3), (uint64_t)value);
}

static inline uint8_t *put_length(uint8_t *out, uint32_t field, size_t size_bytes)
{
    return put_varint(put_varint(out, field << 3 | 2), size_bytes);
}

static inline uint8_t *put_bytes(uint8_t *out, uint32_t field, const void *bytes, size_t size_bytes)
{
    return mempcpy(put_length(out, field, size_bytes), bytes, size_bytes);
}

static inline uint8_t *put_text(uint8_t *out, uint32_t field, const char *text)
{
    return put_bytes(out, field, text, strlen(text));
}

static inline uint8_t *put_fixed64(uint8_t *out, uint32_t field, uint64_t value)
{
    return mempcpy(put_varint(out, field << 3 | 1), &value, sizeof(value));
}

/* Begins a field of under 128 bytes, and points to its content. */
static inline uint8_t *open_field(uint8_t *out, uint32_t field)
{
    return put_length(out, field, 0);
}

static inline void close_field(uint8_t *content, const uint8_t *end)
{
    content[-1] = (uint8_t)(end - content);
}

/* A packet with this content in `field`. Only tracks and their events take `time_ns`. */
void packet_add(struct packet_sequence *sequence, enum packet_field field, uint64_t time_ns,
                const uint8_t *content, size_t size_bytes);
/* Writes what is pending, and frees. */
void packet_sequence_finish(struct packet_sequence *sequence);

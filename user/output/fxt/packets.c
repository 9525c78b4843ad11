#include "output/fxt/packets.h"

#define TRACE_PACKET 1
#define SEQUENCE_BEGINS 1
#define PENDING_BYTES (16 * KIB)

static void flush(struct packet_sequence *sequence)
{
    fxt_perfetto_bytes(sequence->fxt, sequence->pending.items, sequence->pending.count);
    sequence->pending.count = 0;
}

void packet_add(struct packet_sequence *sequence, enum packet_field field, uint64_t time_ns,
                const uint8_t *content, size_t size_bytes)
{
    uint8_t head[8 * VARINT_MAX_BYTES];
    uint8_t *out = put_int(head, PACKET_SEQUENCE, sequence->id);
    if (!sequence->has_begun)
        out = put_int(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_BEGINS);
    sequence->has_begun = true;
    if (field == PACKET_TRACK || field == PACKET_TRACK_EVENT)
        out = put_int(out, PACKET_TIME, (int64_t)time_ns);
    const size_t head_bytes = (size_t)(put_length(out, field, size_bytes) - head);

    struct buffer *pending = &sequence->pending;
    out = buffer_room(pending, 2 * VARINT_MAX_BYTES + head_bytes + size_bytes);
    out = mempcpy(put_length(out, TRACE_PACKET, head_bytes + size_bytes), head, head_bytes);
    out = mempcpy(out, content, size_bytes);
    pending->count = (size_t)(out - pending->items);
    if (pending->count >= PENDING_BYTES)
        flush(sequence);
}

void packet_sequence_finish(struct packet_sequence *sequence)
{
    flush(sequence);
    vec_fini(&sequence->pending);
}

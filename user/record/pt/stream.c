#include "record/pt/stream.h"

#include "arch/x86_64/tsc.h"

#include <string.h>

/* Twice the longest PSB period that CPUs offer. */
#define LEAD_IN_LIMIT_BYTES (128 * KIB)
#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PSB_BYTES (sizeof(PSB) - 1)

void pt_stream_fini(struct pt_stream *stream)
{
    vec_fini(&stream->lead_in);
    vec_fini(&stream->losses);
}

static void pass_part(struct pt_stream *stream, struct cursor part, bool lost_after,
                      const struct pt_sink *sink)
{
    /* A loss just after bytes that have been passed on needs an empty piece to carry it. */
    if (!cursor_left(&part) && !(lost_after && stream->continues))
        return;
    const struct pt_piece piece = {
        .bytes = part.next,
        .size_bytes = cursor_left(&part),
        .reference_tsc = clock_pair_now().tsc,
        .cpu = stream->cpu,
        .flags = (uint16_t)((stream->continues ? 0 : PT_PIECE_FRESH) |
                            (lost_after ? PT_PIECE_LOST_AFTER : 0)),
    };
    sink->take(sink->context, &piece);
    stream->continues = !lost_after;
}

static void pass(struct pt_stream *stream, struct aux_bytes bytes, bool lost_after,
                 const struct pt_sink *sink)
{
    const bool wraps = cursor_left(&bytes.parts[1]) > 0;
    pass_part(stream, bytes.parts[0], lost_after && !wraps, sink);
    if (wraps)
        pass_part(stream, bytes.parts[1], lost_after, sink);
}

void pt_stream_lose(struct pt_stream *stream, uint64_t position)
{
    if (!stream->losses.count || position > *vec_last(&stream->losses))
        *vec_add(&stream->losses) = position;
}

void pt_stream_read(struct pt_stream *stream, struct aux_ring *aux, uint64_t head,
                    const struct pt_sink *sink)
{
    size_t kept = 0;
    vec_foreach(loss, &stream->losses) {
        if (*loss > head) {
            stream->losses.items[kept++] = *loss;
            continue;
        }
        const uint64_t end = max_u64(*loss, aux->tail);
        pass(stream, aux_ring_peek(aux, end), true, sink);
        aux_ring_consume(aux, end);
    }
    stream->losses.count = kept;
    pass(stream, aux_ring_peek(aux, head), false, sink);
    aux_ring_consume(aux, head);
}

static void extend_lead_in(struct buffer *lead_in, struct cursor part)
{
    const size_t size_bytes = min_u64(cursor_left(&part), LEAD_IN_LIMIT_BYTES);
    if (size_bytes < cursor_left(&part))
        lead_in->count = 0;
    buffer_bytes(lead_in, part.next + (cursor_left(&part) - size_bytes), size_bytes);
}

static void cut_to_last_psb(struct buffer *lead_in)
{
    size_t end = lead_in->count;
    while (end >= PSB_BYTES && memcmp(lead_in->items + end - PSB_BYTES, PSB, PSB_BYTES) != 0)
        end--;
    const size_t kept_bytes = end < PSB_BYTES ? 0 : lead_in->count - end + PSB_BYTES;
    if (kept_bytes)
        memmove(lead_in->items, lead_in->items + end - PSB_BYTES, kept_bytes);
    lead_in->count = kept_bytes;
}

void pt_stream_snapshot(struct pt_stream *stream, struct aux_ring *aux, const struct pt_sink *sink)
{
    const struct aux_bytes fresh = aux_ring_snapshot(aux);
    const uint64_t fresh_bytes = cursor_left(&fresh.parts[0]) + cursor_left(&fresh.parts[1]);
    struct buffer *lead_in = &stream->lead_in;
    if (!fresh_bytes)
        return;
    if (fresh_bytes == aux->size_bytes) /* the ring has gone round, so nothing joins up */
        lead_in->count = 0;
    stream->continues = false;
    pass_part(stream, cursor_over(lead_in->items, lead_in->count), false, sink);
    pass(stream, fresh, false, sink);
    extend_lead_in(lead_in, fresh.parts[0]);
    extend_lead_in(lead_in, fresh.parts[1]);
    cut_to_last_psb(lead_in);
}

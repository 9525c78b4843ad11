#include "pt/segment.h"

#include <intel-pt.h>

/* More than a PSB and its status packets take, with padding. */
#define HEADER_BYTES 512
#define READ_BYTES (16 * KIB)
#define PAGE_BYTES 4096
#define NOT_FOUND SIZE_MAX

static const char PSB[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

struct header {
    uint64_t tsc;
    uint64_t ip;
};

/* Adds bytes to the window, unless they would not continue it. */
static bool read_more(struct segment_reader *reader)
{
    const struct pt_piece *piece = reader->pieces.items[reader->next_piece];
    while (reader->piece_offset == piece->size_bytes) {
        if (piece->flags & PT_PIECE_LOST_AFTER || reader->next_piece + 1 == reader->pieces.count ||
            reader->pieces.items[reader->next_piece + 1]->flags & PT_PIECE_FRESH)
            return false;
        piece = reader->pieces.items[++reader->next_piece];
        reader->piece_offset = 0;
    }
    const size_t size_bytes = min_u64(piece->size_bytes - reader->piece_offset, READ_BYTES);
    buffer_bytes(&reader->window, piece->bytes + reader->piece_offset, size_bytes);
    reader->piece_offset += size_bytes;
    reader->read_bytes += size_bytes;
    reader->reference_tsc = piece->reference_tsc;
    return true;
}

static bool read_up_to(struct segment_reader *reader, size_t size_bytes)
{
    while (reader->window.count < size_bytes)
        if (!read_more(reader))
            return false;
    return true;
}

static size_t find_psb(struct segment_reader *reader, size_t from)
{
    const struct buffer *window = &reader->window;
    while (read_up_to(reader, from + PSB_BYTES)) {
        const uint8_t *found = memmem(window->items + from, window->count - from, PSB, PSB_BYTES);
        if (!found) {
            from = window->count - PSB_BYTES + 1;
            continue;
        }
        /* The packet before may end in the same two bytes, so a PSB is the end of their run. */
        size_t at = (size_t)(found - window->items);
        while (read_up_to(reader, at + PSB_BYTES + 2) &&
               !memcmp(window->items + at + PSB_BYTES, PSB, 2))
            at += 2;
        return at;
    }
    return NOT_FOUND;
}

/* A PSB resets the last IP, so only the sign extension is left of the compression. */
static uint64_t header_ip(const struct pt_packet_ip *packet)
{
    if (packet->ipc == pt_ipc_sext_48)
        return (uint64_t)((int64_t)(packet->ip << 16) >> 16);
    return packet->ipc == pt_ipc_suppressed ? 0 : packet->ip;
}

static struct header read_header(struct segment_reader *reader, size_t at)
{
    read_up_to(reader, at + HEADER_BYTES);
    const struct pt_config config = {.size = sizeof(config),
                                     .begin = reader->window.items + at,
                                     .end = reader->window.items + reader->window.count};
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
    if (!decoder)
        out_of_memory();
    struct header header = {0};
    struct pt_packet packet;
    int status = pt_pkt_sync_set(decoder, 0);
    while (status >= 0 && (status = pt_pkt_next(decoder, &packet, sizeof(packet))) >= 0 &&
           packet.type != ppt_psbend && packet.type != ppt_ovf) {
        if (packet.type == ppt_tsc)
            header.tsc = tsc_extend(packet.payload.tsc.tsc, reader->reference_tsc);
        else if (packet.type == ppt_fup)
            header.ip = header_ip(&packet.payload.ip);
    }
    pt_pkt_free_decoder(decoder);
    return header;
}

static void drop_front(struct buffer *window, size_t size_bytes)
{
    if (!size_bytes)
        return;
    window->count -= size_bytes;
    memmove(window->items, window->items + size_bytes, window->count);
}

/*
 * Skips from the end of consecutive data to the next PSB, and says why data is missing there.
 * A ring cannot be cleared, so a snapshot may repeat segments from `after_tsc` and before.
 */
static enum segment_end cross_break(struct segment_reader *reader, uint64_t after_tsc)
{
    bool lost = false;
    for (;;) {
        lost |= reader->pieces.items[reader->next_piece]->flags & PT_PIECE_LOST_AFTER;
        reader->window.count = 0;
        reader->window_offset = NOT_FOUND;
        if (reader->next_piece + 1 == reader->pieces.count)
            return lost ? SEGMENT_LOST : SEGMENT_LAST;
        reader->next_piece++;
        reader->piece_offset = 0;
        size_t at = find_psb(reader, 0);
        while (at != NOT_FOUND && reader->snapshot && after_tsc &&
               read_header(reader, at).tsc <= after_tsc)
            at = find_psb(reader, at + PSB_BYTES);
        if (at != NOT_FOUND) {
            reader->window_offset = at;
            return lost ? SEGMENT_LOST : SEGMENT_OVERWRITTEN;
        }
    }
}

static bool all_padding(const uint8_t *bytes, size_t size_bytes)
{
    return !size_bytes || (!bytes[0] && !memcmp(bytes, bytes + 1, size_bytes - 1));
}

/* A trace starts with a PSB; a ring that has wrapped starts anywhere, and is read whole. */
static bool start(struct segment_reader *reader)
{
    const size_t first_bytes = reader->pieces.items[0]->size_bytes;
    reader->started = true;
    reader->window_offset = find_psb(reader, 0);
    return !all_padding(reader->window.items,
                        min_u64(reader->window_offset, reader->window.count)) ||
           (reader->snapshot && first_bytes && first_bytes % PAGE_BYTES == 0);
}

static void end_at_break(struct segment_reader *reader, struct pt_segment *segment)
{
    const struct buffer spare = reader->last_bytes;
    reader->last_bytes = reader->window;
    reader->window = spare;
    segment->end = cross_break(reader, segment->start_tsc);
    if (reader->window_offset != NOT_FOUND)
        segment->end_tsc = read_header(reader, reader->window_offset).tsc;
}

bool segment_reader_next(struct segment_reader *reader, struct pt_segment *segment)
{
    const struct pt_piece *first = reader->pieces.items[0];
    *segment = (struct pt_segment){.tid = first->tid, .cpu = first->cpu};
    if (!reader->started) {
        segment->after_overwritten = start(reader);
        if (reader->window_offset == NOT_FOUND) {
            end_at_break(reader, segment);
            return true;
        }
    }
    if (reader->window_offset == NOT_FOUND)
        return false;

    drop_front(&reader->window, reader->window_offset);
    const struct header own = read_header(reader, 0);
    segment->start_tsc = own.tsc;
    segment->start_ip = own.ip;
    segment->reference_tsc = reader->reference_tsc;
    reader->window_offset = find_psb(reader, PSB_BYTES);
    if (reader->window_offset == NOT_FOUND) {
        segment->bytes = reader->window.items;
        segment->size_bytes = reader->window.count;
        end_at_break(reader, segment);
        return true;
    }
    const struct header next = read_header(reader, reader->window_offset);
    segment->bytes = reader->window.items;
    segment->size_bytes = reader->window_offset;
    segment->end_tsc = next.tsc;
    segment->stop_ip = next.ip;
    return true;
}

void segment_reader_fini(struct segment_reader *reader)
{
    vec_fini(&reader->pieces);
    vec_fini(&reader->window);
    vec_fini(&reader->last_bytes);
}

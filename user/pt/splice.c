#include "pt/splice.h"

#include <intel-pt.h>

/* More than the packets that are made up. */
#define ROOM_BYTES 64
#define OPCODE_MASK 0x1f

static void put_header(struct buffer *out, enum code_mode mode, uint64_t ip, uint64_t outcomes,
                       bool in_transaction)
{
    const uint8_t count = (uint8_t)(63 - __builtin_ctzll(outcomes));
    const struct pt_packet packets[] = {
        {.type = ppt_psb},
        {ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec = {.csl = mode == MODE_64_BIT,
                                                               .csd = mode == MODE_32_BIT}}},
        {ppt_mode, .payload.mode = {pt_mol_tsx, .bits.tsx.intx = in_transaction}},
        {ppt_fup, .payload.ip = {pt_ipc_full, ip}},
        {.type = ppt_psbend},
        {count ? ppt_tnt_64 : ppt_pad, .payload.tnt = {count, outcomes >> 1 >> (63 - count)}},
    };
    uint8_t *room = buffer_room(out, ROOM_BYTES);
    const struct pt_config config = {
        .size = sizeof(config), .begin = room, .end = room + ROOM_BYTES};
    struct pt_encoder *encoder = pt_alloc_encoder(&config);
    if (!encoder)
        out_of_memory();
    for (size_t i = 0; i < ARRAY_SIZE(packets); i++)
        out->count += (size_t)pt_enc_next(encoder, &packets[i]);
    pt_free_encoder(encoder);
}

/*
 * The next address may be compressed against one that libipt has not seen. Copies the packets up
 * to it, writes it whole, and gives what follows.
 */
static const uint8_t *put_next_address(struct buffer *out, struct packets packets)
{
    const uint8_t *from = packets.next;
    for (;;) {
        const struct packet packet = packets_next(&packets);
        if (packet.kind == PACKET_OVERFLOW || packet.kind >= PACKET_BAD)
            return from;
        if (packet.kind >= PACKET_TARGET && packet.kind <= PACKET_BOUND_IP && packet.value) {
            buffer_bytes(out, from, (size_t)(packets.last - from));
            buffer_u8(out, (uint8_t)((*packets.last & OPCODE_MASK) | pt_ipc_full << 5));
            buffer_u64(out, packet.value);
            return packets.next;
        }
    }
}

const uint8_t *splice_segment(struct buffer *copy, const struct packets *packets, uint64_t ip,
                              uint64_t outcomes, bool in_transaction)
{
    if (!copy->count) {
        buffer_room(copy, ROOM_BYTES);
        copy->count = ROOM_BYTES;
        buffer_bytes(copy, packets->next, (size_t)(packets->end - packets->next));
    }
    struct buffer front = {0};
    put_header(&front, packets->mode, ip, outcomes, in_transaction);
    const uint8_t *rest = put_next_address(&front, *packets);
    uint8_t *begin = copy->items + copy->count - (packets->end - rest) - front.count;
    memcpy(begin, front.items, front.count);
    vec_fini(&front);
    return begin;
}

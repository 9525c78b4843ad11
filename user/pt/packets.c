/* The encodings are those of Intel's manual, volume 3, "Packet Definitions". */
#include "pt/packets.h"

#include <intel-pt.h>

enum extended_opcode {
    EXTENDED_CBR = 0x03,
    EXTENDED_PTW_4 = 0x12,
    EXTENDED_PWRE = 0x22,
    EXTENDED_PSBEND = 0x23,
    EXTENDED_PTW_8 = 0x32,
    EXTENDED_PIP = 0x43,
    EXTENDED_EXSTOP = 0x62,
    EXTENDED_TMA = 0x73,
    EXTENDED_STOP = 0x83,
    EXTENDED_PTW_4_IP = 0x92,
    EXTENDED_PWRX = 0xa2,
    EXTENDED_TNT = 0xa3,
    EXTENDED_PTW_8_IP = 0xb2,
    EXTENDED_MWAIT = 0xc2,
    EXTENDED_MNT = 0xc3,
    EXTENDED_VMCS = 0xc8,
    EXTENDED_EXSTOP_IP = 0xe2,
    EXTENDED_OVF = 0xf3,
};

enum compression {
    COMPRESSION_SUPPRESSED = 0,
    COMPRESSION_SIGN_EXTENDED = 3,
    COMPRESSION_NONE = 6,
};

#define CYC_MAX_BYTES 9
#define TMA_FAST_BITS 9

/* 0 for an encoding that does not exist. */
static const uint8_t ADDRESS_PACKET_BYTES[8] = {1, 3, 5, 7, 7, 0, 9, 0};
static const uint8_t EXTENDED_PACKET_BYTES[256] = {
    [EXTENDED_CBR] = 4,      [EXTENDED_PTW_4] = 6,     [EXTENDED_PWRE] = 4,
    [EXTENDED_PSBEND] = 2,   [EXTENDED_PTW_8] = 10,    [EXTENDED_PIP] = 8,
    [EXTENDED_EXSTOP] = 2,   [EXTENDED_TMA] = 7,       [EXTENDED_STOP] = 2,
    [EXTENDED_PTW_4_IP] = 6, [EXTENDED_PWRX] = 7,      [EXTENDED_TNT] = 8,
    [EXTENDED_MWAIT] = 10,   [EXTENDED_PTW_8_IP] = 10, [EXTENDED_MNT] = 11,
    [EXTENDED_VMCS] = 7,     [EXTENDED_EXSTOP_IP] = 2, [EXTENDED_OVF] = 2,
};

/* What the functions below give for a packet that the reader keeps to itself. */
static const struct packet KEPT = {PACKET_END, 0};
static const struct packet BAD = {PACKET_BAD, 0};

struct packets packets_of(const struct pt_segment *segment, const struct pt_setup *setup,
                          const struct pt_errata *errata)
{
    return (struct packets){.next = segment->bytes + PSB_BYTES,
                            .end = segment->bytes + segment->size_bytes,
                            .last = segment->bytes,
                            .timing.setup = setup,
                            .mode = MODE_UNKNOWN,
                            .in_header = true,
                            .splits_overflow = errata->skd007};
}

static uint64_t little_endian(const uint8_t *bytes, size_t size_bytes)
{
    uint64_t value = 0;
    while (size_bytes--)
        value = value << 8 | bytes[size_bytes];
    return value;
}

static bool has_address(uint8_t byte)
{
    const uint8_t opcode = byte & 0x1f;
    return opcode == OPCODE_TIP || opcode == OPCODE_FUP || opcode == OPCODE_TIP_PGE ||
           opcode == OPCODE_TIP_PGD;
}

static size_t cyc_bytes(const uint8_t *at, size_t room_bytes)
{
    size_t size_bytes = 1;
    for (bool more = *at & 4; more; more = at[size_bytes++] & 1)
        if (size_bytes == room_bytes)
            return size_bytes + 1;
    return size_bytes <= CYC_MAX_BYTES ? size_bytes : 0;
}

/* 0 if there is no such packet. May be more than there is room for. */
static size_t packet_bytes(const uint8_t *at, size_t room_bytes)
{
    if (is_cyc(*at))
        return cyc_bytes(at, room_bytes);
    if (has_address(*at))
        return ADDRESS_PACKET_BYTES[*at >> 5];
    switch (*at) {
    case OPCODE_EXTENDED:
        return room_bytes > 1 ? EXTENDED_PACKET_BYTES[at[1]] : 2;
    case OPCODE_TSC:
        return 8;
    case OPCODE_MTC:
    case OPCODE_MODE:
        return 2;
    default:
        return *at & 1 ? 0 : 1;
    }
}

static void read_cyc(struct packets *packets, const uint8_t *at)
{
    /* An overflow may take the place of a CYC packet's second byte. */
    if (packets->splits_overflow && packets->next == at + 2 && at[1] == OPCODE_EXTENDED &&
        packets->next < packets->end && at[2] == EXTENDED_OVF) {
        packets->next--;
        return;
    }
    uint64_t cycles = 0;
    for (const uint8_t *byte = packets->next - 1; byte > at; byte--)
        cycles = cycles << 7 | *byte >> 1;
    timing_cyc(&packets->timing, cycles << 5 | *at >> 3);
}

static struct packet read_address(struct packets *packets, const uint8_t *at)
{
    const size_t size_bytes = (size_t)(packets->next - at) - 1;
    const uint64_t payload = little_endian(at + 1, size_bytes);
    if (*at >> 5 == COMPRESSION_SIGN_EXTENDED)
        packets->last_ip = (uint64_t)((int64_t)(payload << 16) >> 16);
    else if (*at >> 5 == COMPRESSION_NONE)
        packets->last_ip = payload;
    else
        packets->last_ip = packets->last_ip >> size_bytes * 8 << size_bytes * 8 | payload;

    const uint64_t ip = *at >> 5 == COMPRESSION_SUPPRESSED ? 0 : packets->last_ip;
    switch (*at & 0x1f) {
    case OPCODE_TIP:
        return (struct packet){PACKET_TARGET, ip};
    case OPCODE_TIP_PGE:
        return (struct packet){PACKET_ENABLE, ip};
    case OPCODE_TIP_PGD:
        return (struct packet){PACKET_DISABLE, ip};
    default:
        return (struct packet){packets->bound_until && packets->last <= packets->bound_until
                                   ? PACKET_BOUND_IP
                                   : PACKET_SOURCE,
                               ip};
    }
}

static struct packet read_mode(struct packets *packets, const uint8_t *at)
{
    const uint8_t bits = at[1] & 3;
    if (at[1] >> 5 == 0) {
        packets->mode = bits;
        return KEPT;
    }
    if (at[1] >> 5 != 1)
        return BAD;
    if (!(bits & TRANSACTION_ABORTED) && !packets->in_header)
        packets->bound_until = at;
    return (struct packet){PACKET_TRANSACTION, bits};
}

static struct packet read_ratio(struct packets *packets, const uint8_t *at)
{
    if (!at[2])
        return BAD;
    if (!packets->in_header)
        timing_forget_rate(&packets->timing);
    timing_cbr(&packets->timing, at[2]);
    if (packets->bound_until && packets->last <= packets->bound_until)
        packets->bound_until = at;
    return (struct packet){PACKET_RATIO, at[2]};
}

static struct packet read_extended(struct packets *packets, const uint8_t *at)
{
    const uint64_t payload = little_endian(at + 2, min_u64((size_t)(packets->next - at) - 2, 8));
    switch (at[1]) {
    case EXTENDED_TNT:
        return payload > 1 ? (struct packet){PACKET_OUTCOMES, outcomes_of(payload)} : BAD;
    case EXTENDED_CBR:
        return read_ratio(packets, at);
    case EXTENDED_TMA:
        if (at[4] || payload >> (24 + TMA_FAST_BITS) ||
            !timing_tma(&packets->timing, (uint16_t)payload, (uint32_t)(payload >> 24)))
            return BAD;
        return KEPT;
    case EXTENDED_PSBEND:
        packets->in_header = false;
        return (struct packet){PACKET_HEADER_END, 0};
    case EXTENDED_OVF:
        timing_forget_rate(&packets->timing);
        packets->in_header = false;
        packets->last_ip = 0;
        packets->bound_until = at;
        return (struct packet){PACKET_OVERFLOW, 0};
    case EXTENDED_PTW_4_IP:
    case EXTENDED_PTW_8_IP:
        packets->bound_until = at;
        return (struct packet){PACKET_WRITE, payload};
    case EXTENDED_PTW_4:
    case EXTENDED_PTW_8:
        return (struct packet){PACKET_WRITE, payload};
    case EXTENDED_EXSTOP_IP:
    case EXTENDED_MWAIT:
        packets->bound_until = at;
        return KEPT;
    default:
        return KEPT;
    }
}

/* The packet lies from `at` to packets->next. */
static struct packet read_packet(struct packets *packets, const uint8_t *at)
{
    if (is_cyc(*at)) {
        read_cyc(packets, at);
        return KEPT;
    }
    if (has_address(*at))
        return read_address(packets, at);
    switch (*at) {
    case OPCODE_PAD:
        return KEPT;
    case OPCODE_EXTENDED:
        return read_extended(packets, at);
    case OPCODE_MODE:
        return read_mode(packets, at);
    case OPCODE_TSC:
        timing_tsc(&packets->timing, little_endian(at + 1, 7));
        break;
    case OPCODE_MTC:
        timing_mtc(&packets->timing, at[1]);
        break;
    default:
        return (struct packet){PACKET_OUTCOMES, outcomes_of(*at >> 1)};
    }
    return KEPT;
}

struct packet packets_next_slowly(struct packets *packets)
{
    while (packets->next < packets->end) {
        const uint8_t *at = packets->next;
        const size_t room_bytes = (size_t)(packets->end - at);
        const size_t size_bytes = packet_bytes(at, room_bytes);
        if (size_bytes > room_bytes) {
            packets->last = packets->next = packets->end;
            return (struct packet){PACKET_CUT, 0};
        }
        packets->next = at + size_bytes;
        const struct packet packet = size_bytes ? read_packet(packets, at) : BAD;
        if (packet.kind == KEPT.kind)
            continue;
        if (packet.kind == PACKET_BAD)
            packets->next = at;
        packets->last = at;
        return packet;
    }
    packets->last = packets->end;
    return (struct packet){PACKET_END, 0};
}

void packets_find_whole_address(struct packets *packets)
{
    const uint8_t *at = packets->next + 1;
    while (at < packets->end && !(has_address(*at) && (*at >> 5 == COMPRESSION_SIGN_EXTENDED ||
                                                       *at >> 5 == COMPRESSION_NONE)))
        at++;
    packets->next = at;
    packets->in_header = false;
}

bool packets_bound_ip_is_past(const struct packets *packets)
{
    const uint8_t *bound = packets->bound_until;
    return bound[0] == OPCODE_EXTENDED && bound[1] != EXTENDED_OVF && bound[1] != EXTENDED_CBR;
}

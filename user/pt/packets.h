/*
 * Reads a segment's packets. It keeps the time, the mode and the last address itself, and gives out
 * only the packets that bear on control flow.
 */
#pragma once

#include "pt/segment.h"
#include "pt/timing.h"

enum packet_kind {
    PACKET_OUTCOMES,   /* TNT: the value holds them from its top bit down, and then a 1 */
    PACKET_TARGET,     /* TIP; here and in the next four the value is the address, or 0 */
    PACKET_ENABLE,     /* TIP.PGE */
    PACKET_DISABLE,    /* TIP.PGD */
    PACKET_SOURCE,     /* the FUP of an interrupt or an abort */
    PACKET_BOUND_IP,   /* a FUP that gives the address for the packet before it */
    PACKET_HEADER_END, /* PSBEND */
    PACKET_OVERFLOW,
    PACKET_TRANSACTION, /* MODE.TSX: enum transaction_bits */
    PACKET_RATIO,       /* CBR */
    PACKET_WRITE,       /* PTW */
    PACKET_BAD,         /* is not read past */
    PACKET_CUT,         /* the segment ends within it */
    PACKET_END,
};

enum transaction_bits {
    TRANSACTION_OPEN = 1 << 0,
    TRANSACTION_ABORTED = 1 << 1,
};

/* The payload of MODE.Exec. */
enum code_mode {
    MODE_16_BIT,
    MODE_64_BIT,
    MODE_32_BIT,
    MODE_UNKNOWN,
};

struct packet {
    enum packet_kind kind;
    uint64_t value;
};

#define NO_OUTCOMES (UINT64_C(1) << 63)

/* May be copied, to look ahead or to come back. */
struct packets {
    const uint8_t *next;
    const uint8_t *end;
    const uint8_t *last;        /* the packet that was given out last */
    const uint8_t *bound_until; /* a FUP belongs to the packet before, unless `last` is past this */
    uint64_t last_ip;
    struct timing timing;
    enum code_mode mode;
    bool in_header;
    bool splits_overflow; /* erratum SKD007 */
};

struct pt_errata;

/* Starts after the segment's PSB, within its header. */
struct packets packets_of(const struct pt_segment *segment, const struct pt_setup *setup,
                          const struct pt_errata *errata);

/* After PACKET_BAD: goes on to a packet with a whole address, or else to the end. */
void packets_find_whole_address(struct packets *packets);

/* After PACKET_BOUND_IP: whether its instruction has run already, as that of a PTW packet has. */
bool packets_bound_ip_is_past(const struct packets *packets);

/* Gives the last packet again; PACKET_BOUND_IP comes back as PACKET_SOURCE. */
static inline void packets_unread(struct packets *packets)
{
    packets->next = packets->last;
}

/* Internal to the function below. */
struct packet packets_next_slowly(struct packets *packets);

enum opcode {
    OPCODE_PAD = 0x00,
    OPCODE_EXTENDED = 0x02,
    OPCODE_TSC = 0x19,
    OPCODE_MTC = 0x59,
    OPCODE_MODE = 0x99,
    /* These are the low five bits; the others say how the address is compressed. */
    OPCODE_TIP_PGD = 0x01,
    OPCODE_TIP = 0x0d,
    OPCODE_TIP_PGE = 0x11,
    OPCODE_FUP = 0x1d,
};

static inline bool is_cyc(uint8_t byte)
{
    return (byte & 3) == 3;
}

static inline bool is_short_tnt(uint8_t byte)
{
    /* Even and above 2, in one comparison. */
    return (uint8_t)((byte >> 1 | byte << 7) - 2) < 126;
}

static inline uint64_t outcomes_of(uint64_t marked_bits)
{
    return (marked_bits << 1 | 1) << __builtin_clzll(marked_bits);
}

/* Counting the leading zeros is slow on AMD's CPUs, without an instruction that not all CPUs have.
 */
static inline uint64_t outcomes_of_short_tnt(uint8_t byte)
{
    static const uint8_t SHIFTS[] = {[1] = 62,        [2 ... 3] = 61,   [4 ... 7] = 60,
                                     [8 ... 15] = 59, [16 ... 31] = 58, [32 ... 63] = 57};
    return (uint64_t)(byte | 1) << SHIFTS[byte >> 2];
}

/* These two give the size of a packet that they have read, else 0. Neither branches on the size. */
static ALWAYS_INLINE size_t read_short_cyc(struct packets *packets, const uint8_t *at)
{
    const uint32_t is_long = at[0] >> 2 & 1;
    const uint32_t high = at[1] & -is_long;
    /* A third byte, or the start of an overflow in place of the second. */
    if (UNLIKELY(high & 1 || (high == 2 && packets->splits_overflow)))
        return 0;
    timing_cyc(&packets->timing, at[0] >> 3 | high << 4);
    return 1 + is_long;
}

static ALWAYS_INLINE size_t read_short_tip(struct packets *packets, const uint8_t *at)
{
    static const uint64_t KEPT_BITS[] = {UINT64_MAX << 16, UINT64_MAX << 32, 0};
    const size_t form = (size_t)(at[0] >> 5) - 1;
    if ((at[0] & 0x1f) != OPCODE_TIP || form >= ARRAY_SIZE(KEPT_BITS))
        return 0;
    uint64_t word;
    memcpy(&word, at, sizeof(word));
    const uint64_t sign_extended = (uint64_t)((int64_t)(word << 8) >> 16);
    packets->last_ip = (packets->last_ip & KEPT_BITS[form]) | (sign_extended & ~KEPT_BITS[form]);
    return 3 + 2 * form;
}

/* Nearly all packets are short TNTs, TIPs, and the CYCs and MTCs before them. */
static ALWAYS_INLINE struct packet packets_next(struct packets *packets)
{
    const uint8_t *at = packets->next;
    for (size_t size_bytes; LIKELY(packets->end - at >= 2 + (ptrdiff_t)sizeof(uint64_t));) {
        if (is_cyc(*at))
            at += read_short_cyc(packets, at);
        if (is_short_tnt(*at)) {
            packets->last = at;
            packets->next = at + 1;
            return (struct packet){PACKET_OUTCOMES, outcomes_of_short_tnt(*at)};
        }
        if ((size_bytes = read_short_tip(packets, at))) {
            packets->last = at;
            packets->next = at + size_bytes;
            return (struct packet){PACKET_TARGET, packets->last_ip};
        }
        if (*at == OPCODE_MTC) {
            timing_mtc(&packets->timing, at[1]);
            at += 2;
        } else if (*at == OPCODE_PAD) {
            at++;
        } else {
            break;
        }
    }
    packets->next = at;
    return packets_next_slowly(packets);
}

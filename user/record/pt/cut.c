#include "record/pt/cut.h"

#include "pt/cpu_config.h"
#include "pt/packets.h"

#define NOT_FOUND SIZE_MAX
/* More than a PSB and its status packets take. */
#define HEADER_BYTES 256
/* Longer runs of timing packets, as of an idle CPU, are replaced with the time at their end. */
#define LONGEST_PAUSE_BYTES 512
#define CONFIG_CYC (1 << 1)
#define TSC_BYTES 7

static const char PSB[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
static const char PSBEND[] = "\x02\x23";
static const char TMA[] = "\x02\x73";
static const char CBR[] = "\x02\x03";

/* What a decoder knows at a place in the stream. */
struct position {
    struct packets packets;
    uint8_t ratio; /* of the last CBR packet, or 0 */
};

/* Of a segment that several tasks have run in. */
struct split {
    const uint8_t *copied_end; /* the output ends with the input up to here; or NULL */
    bool has_header;
    bool is_open;            /* in a stretch, which began at: */
    struct position opening; /* just after its first address */
    bool opened_in_header;
};

void pt_cut_fini(struct pt_cut *cut)
{
    vec_fini(&cut->pending);
    vec_fini(&cut->out);
}

static void pass_on(struct pt_cut *cut, bool lost_after)
{
    if (!cut->out.count && !lost_after)
        return;
    /* A decoder takes a first piece of whole pages for a ring that has wrapped. */
    if (!cut->continues && !lost_after && cut->out.count % PERF_PAGE_BYTES == 0)
        buffer_u8(&cut->out, OPCODE_PAD);
    const struct pt_piece piece = {
        .bytes = cut->out.items,
        .size_bytes = cut->out.count,
        .reference_tsc = cut->reference_tsc,
        .cpu = cut->cpu,
        .flags = (uint16_t)((cut->continues ? 0 : PT_PIECE_FRESH) |
                            (lost_after ? PT_PIECE_LOST_AFTER : 0)),
    };
    cut->sink.take(cut->sink.context, &piece);
    cut->out.count = 0;
    cut->continues = !lost_after;
}

static void put(struct pt_cut *cut, const void *bytes, size_t size_bytes)
{
    buffer_bytes(&cut->out, bytes, size_bytes);
    cut->has_output = true;
}

/* A gap is a break between two pieces. With no piece before it, it is bytes ahead of the first PSB.
 */
static void begin_gap(struct pt_cut *cut)
{
    if (cut->is_in_gap)
        return;
    cut->is_in_gap = true;
    if (!cut->has_output) {
        put(cut, PSBEND, strlen(PSBEND));
        return;
    }
    pass_on(cut, false);
    cut->continues = false;
}

static void put_cycles(struct pt_cut *cut, uint64_t cycles)
{
    if (!(cut->setup->config & CONFIG_CYC))
        return;
    buffer_u8(&cut->out, (uint8_t)(cycles << 3 | (cycles >> 5 ? 4 : 0) | 3));
    for (cycles >>= 5; cycles; cycles >>= 7)
        buffer_u8(&cut->out, (uint8_t)(cycles << 1 | (cycles >> 7 ? 1 : 0)));
}

/* That of the last MTC packet, which the next one counts from. perf needs the first CYC. */
static void put_time(struct pt_cut *cut, const struct position *at)
{
    const struct timing *timing = &at->packets.timing;
    put_cycles(cut, 0);
    buffer_u8(&cut->out, OPCODE_TSC);
    put(cut, &timing->base_tsc, TSC_BYTES);
    if (timing->has_tma) {
        put(cut, TMA, strlen(TMA));
        buffer_u16(&cut->out, (uint16_t)timing->crystal);
        put(cut, (const uint8_t[3]){0}, 3);
    }
    if (at->ratio) {
        put(cut, CBR, strlen(CBR));
        buffer_u16(&cut->out, at->ratio);
    }
}

static void put_header(struct pt_cut *cut, const struct position *at)
{
    put(cut, PSB, PSB_BYTES);
    put_time(cut, at);
    put(cut, PSBEND, strlen(PSBEND));
    cut->is_in_gap = false;
}

static void put_opening(struct pt_cut *cut, const struct position *at)
{
    const struct packets *packets = &at->packets;
    if (cut->setup->max_nonturbo_ratio)
        put_cycles(cut, packets->timing.fast_ticks * at->ratio / cut->setup->max_nonturbo_ratio);
    if (packets->mode != MODE_UNKNOWN)
        put(cut, (const uint8_t[]){OPCODE_MODE, (uint8_t)packets->mode}, 2);
    buffer_u8(&cut->out, OPCODE_TIP_PGE | pt_ipc_full << 5);
    buffer_u64(&cut->out, packets->last_ip);
}

static uint64_t tsc_at(const struct pt_cut *cut, const struct position *at)
{
    return tsc_extend(at->packets.timing.tsc, cut->reference_tsc);
}

/* Time moves on at least at each MTC packet. */
static uint64_t lag_ticks(const struct pt_setup *setup)
{
    return ((uint64_t)setup->tsc_art_numerator << mtc_period_of(setup)) /
           setup->tsc_art_denominator;
}

static void keep_stretch(struct pt_cut *cut, struct split *split, const uint8_t *end)
{
    const uint8_t *from = split->opening.packets.next;
    if (split->copied_end &&
        (split->opened_in_header || from - split->copied_end < LONGEST_PAUSE_BYTES)) {
        from = split->copied_end;
    } else {
        (split->has_header ? put_time : put_header)(cut, &split->opening);
        put_opening(cut, &split->opening);
    }
    put(cut, from, (size_t)(end - from));
    split->copied_end = end;
    split->has_header = true;
    cut->is_in_gap = false;
}

static void close_stretch(struct pt_cut *cut, struct split *split, const struct position *at)
{
    if (!split->is_open)
        return;
    split->is_open = false;
    const uint32_t kinds = cpu_owners_of_stretch(cut->owners, tsc_at(cut, &split->opening),
                                                 tsc_at(cut, at), lag_ticks(cut->setup));
    if (kinds == OWNER_TARGET) {
        keep_stretch(cut, split, at->packets.next);
        return;
    }
    split->copied_end = NULL;
    if (kinds != OWNER_OTHER) {
        begin_gap(cut);
        split->has_header = false;
    } else if (cut->is_in_gap) {
        put_header(cut, &split->opening);
        split->has_header = true;
    }
}

static void open_stretch(struct split *split, const struct position *at, bool in_header)
{
    split->is_open = true;
    split->opening = *at;
    split->opened_in_header = in_header;
}

/* `at` is just after the header, in which tracing `is_on` or not. */
static void split_segment(struct pt_cut *cut, const uint8_t *bytes, struct position at, bool is_on)
{
    struct split split = {.copied_end = bytes};
    if (is_on)
        open_stretch(&split, &at, true);
    for (;;) {
        const struct packet packet = packets_next(&at.packets);
        if (packet.kind == PACKET_RATIO) {
            at.ratio = (uint8_t)packet.value;
        } else if (packet.kind == PACKET_DISABLE && split.is_open) {
            close_stretch(cut, &split, &at);
        } else if (packet.kind == PACKET_OVERFLOW || packet.kind >= PACKET_BAD) {
            close_stretch(cut, &split, &at);
            /* Timing packets may have been lost with the others, so no later time can be trusted.
             */
            if (packet.kind == PACKET_OVERFLOW || packet.kind == PACKET_BAD)
                begin_gap(cut);
            return;
        } else if (!split.is_open && packet.kind == PACKET_ENABLE && packet.value) {
            open_stretch(&split, &at, false);
        } else if (!split.is_open) { /* belongs to no stretch, and so to no one that we know */
            split.copied_end = NULL;
        }
    }
}

/* Gives whether tracing is on. Without a TSC packet, the time stays 0. */
static bool read_header(const struct pt_cut *cut, size_t start, size_t end, struct position *at)
{
    const struct pt_config config = cpu_config(cut->setup);
    const struct pt_segment segment = {.bytes = cut->pending.items + start,
                                       .size_bytes = end - start};
    *at = (struct position){packets_of(&segment, cut->setup, &config.errata), 0};
    bool is_on = false;
    while (at->packets.in_header) {
        const struct packet packet = packets_next(&at->packets);
        if (packet.kind == PACKET_RATIO) {
            at->ratio = (uint8_t)packet.value;
        } else if (packet.kind == PACKET_SOURCE) {
            is_on = true;
        } else if (packet.kind != PACKET_HEADER_END && packet.kind != PACKET_TRANSACTION) {
            packets_unread(&at->packets);
            at->packets.in_header = false;
        }
    }
    return is_on;
}

/* `end_tsc` is 0 if the segment is not followed by a time. */
static void cut_segment(struct pt_cut *cut, size_t start, size_t end, uint64_t end_tsc)
{
    struct position at;
    const bool is_on = read_header(cut, start, end, &at);
    if (!at.packets.timing.tsc) {
        begin_gap(cut);
        return;
    }
    const uint64_t start_tsc = tsc_at(cut, &at);
    end_tsc = max_u64(end_tsc ? end_tsc : cut->owners->known_tsc, start_tsc);
    const uint32_t kinds = cpu_owners_between(cut->owners, start_tsc, end_tsc);
    if (kinds == OWNER_TARGET) {
        put(cut, cut->pending.items + start, end - start);
        cut->is_in_gap = false;
    } else if (!(kinds & (OWNER_TARGET | OWNER_UNKNOWN))) {
        if (cut->is_in_gap)
            put_header(cut, &at);
    } else if (cut->can_split && kinds & ~(uint32_t)OWNER_UNKNOWN && at.packets.timing.has_tma) {
        split_segment(cut, cut->pending.items + start, at, is_on);
    } else {
        begin_gap(cut);
    }
}

/* The next one whose header is whole, or all that there will be of it. */
static size_t find_psb(struct pt_cut *cut, bool is_last)
{
    const uint8_t *bytes = cut->pending.items;
    const size_t count = cut->pending.count;
    if (count < cut->searched_bytes + PSB_BYTES)
        return NOT_FOUND;
    const uint8_t *found =
        memmem(bytes + cut->searched_bytes, count - cut->searched_bytes, PSB, PSB_BYTES);
    if (!found) {
        cut->searched_bytes = count - PSB_BYTES + 1;
        return NOT_FOUND;
    }
    /* The packet before may end in the same two bytes, so a PSB is the end of their run. */
    size_t at = cut->searched_bytes = (size_t)(found - bytes);
    while (at + PSB_BYTES + 2 <= count && !memcmp(bytes + at + PSB_BYTES, PSB, 2))
        at += 2;
    if (!is_last && count - at < HEADER_BYTES)
        return NOT_FOUND;
    cut->searched_bytes = at + PSB_BYTES;
    return at;
}

/* What lies before the first PSB has no time, and so no owner. */
static void drop_lead(struct pt_cut *cut, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes && !cut->is_in_gap; i++)
        if (cut->pending.items[i] != OPCODE_PAD)
            begin_gap(cut);
}

static void cut_pending(struct pt_cut *cut, bool is_last)
{
    size_t start = 0;
    for (size_t next; (next = find_psb(cut, is_last)) != NOT_FOUND; start = next) {
        struct position at;
        read_header(cut, next, cut->pending.count, &at);
        if (cut->has_psb)
            cut_segment(cut, start, next, at.packets.timing.tsc ? tsc_at(cut, &at) : 0);
        else
            drop_lead(cut, next);
        cut->has_psb = true;
    }
    if (is_last) {
        if (cut->has_psb)
            cut_segment(cut, start, cut->pending.count, 0);
        else
            drop_lead(cut, cut->pending.count);
        cut->pending.count = cut->searched_bytes = 0;
        cut->has_psb = false;
    } else if (start) {
        cut->pending.count -= start;
        cut->searched_bytes -= start;
        memmove(cut->pending.items, cut->pending.items + start, cut->pending.count);
    }
}

static void end_gap_at(struct pt_cut *cut, uint64_t tsc)
{
    if (cut->is_in_gap)
        put_header(cut, &(struct position){.packets.timing.base_tsc = tsc});
    pass_on(cut, false);
}

void pt_cut_flush(struct pt_cut *cut)
{
    cut_pending(cut, true);
    end_gap_at(cut, cut->owners->known_tsc);
}

void pt_cut_add_gap(struct pt_cut *cut, uint64_t until_tsc)
{
    cut->reference_tsc = until_tsc;
    begin_gap(cut);
    end_gap_at(cut, until_tsc);
}

void pt_cut_take(void *context, const struct pt_piece *piece)
{
    struct pt_cut *cut = context;
    if (piece->flags & PT_PIECE_FRESH) {
        cut_pending(cut, true);
        pass_on(cut, false);
        cut->continues = cut->has_output = false;
    }
    cut->reference_tsc = piece->reference_tsc;
    buffer_bytes(&cut->pending, piece->bytes, piece->size_bytes);
    const bool lost_after = piece->flags & PT_PIECE_LOST_AFTER;
    cut_pending(cut, lost_after);
    pass_on(cut, lost_after);
    cut->is_in_gap |= lost_after;
}

#include "codec.h"

#include <assert.h>
#include <intel-pt.h>

struct encoder {
    struct trace_unit unit;
    struct pt_encoder *libipt;
    uint8_t packet_bytes[32];
    struct buffer *out;
};

static struct pt_packet ip_packet(enum pt_packet_type type, struct packet packet)
{
    static const enum pt_ip_compression by_words[] = {pt_ipc_suppressed, pt_ipc_update_16,
                                                      pt_ipc_update_32, pt_ipc_sext_48};
    return (struct pt_packet){type, .payload.ip = {by_words[packet.width / 2], packet.payload}};
}

static struct pt_packet to_libipt(struct packet packet)
{
    const uint64_t value = packet.payload;

    switch (packet.kind) {
    case PACKET_PSB:
        return (struct pt_packet){.type = ppt_psb};
    case PACKET_PSBEND:
        return (struct pt_packet){.type = ppt_psbend};
    case PACKET_MODE_64_BIT:
        return (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}};
    case PACKET_TNT:
        return (struct pt_packet){ppt_tnt_8, .payload.tnt = {packet.width, value}};
    case PACKET_TIP:
        return ip_packet(ppt_tip, packet);
    case PACKET_TIP_PGE:
        return ip_packet(ppt_tip_pge, packet);
    case PACKET_TIP_PGD:
        return ip_packet(ppt_tip_pgd, packet);
    case PACKET_FUP:
        return ip_packet(ppt_fup, packet);
    case PACKET_TSC:
        return (struct pt_packet){ppt_tsc, .payload.tsc = {value}};
    case PACKET_TMA:
        return (struct pt_packet){ppt_tma,
                                  .payload.tma = {(uint16_t)value, (uint16_t)(value >> 16)}};
    case PACKET_MTC:
        return (struct pt_packet){ppt_mtc, .payload.mtc = {(uint8_t)value}};
    case PACKET_CYC:
        return (struct pt_packet){ppt_cyc, .payload.cyc = {value}};
    case PACKET_CBR:
        return (struct pt_packet){ppt_cbr, .payload.cbr = {(uint8_t)value}};
    }
    return (struct pt_packet){.type = ppt_invalid};
}

static uint32_t write_packet(struct trace_unit *unit, struct packet packet)
{
    struct encoder *encoder = CONTAINER_OF(unit, struct encoder, unit);
    const struct pt_packet converted = to_libipt(packet);

    pt_enc_sync_set(encoder->libipt, 0);
    const int size_bytes = pt_enc_next(encoder->libipt, &converted);
    assert(size_bytes > 0);
    buffer_bytes(encoder->out, encoder->packet_bytes, (size_t)size_bytes);
    return (uint32_t)size_bytes;
}

/* A return leads into the middle of a function, which no decoder takes for a signal handler. */
static const struct branch *first_return(const struct step_log *log, uint32_t tid)
{
    vec_foreach(branch, &log->branches)
        if (branch->tid == tid && branch->kind == BRANCH_RETURN)
            return branch;
    return NULL;
}

static uint64_t repeat(struct encoder *encoder, const struct step_log *log,
                       const struct branch *first, uint64_t min_bytes, uint64_t tsc)
{
    const struct branch resume = {.kind = BRANCH_RESUME, .to = first->to};
    tsc += branch_duration_tsc(&resume);
    trace_unit_forget_calls(&encoder->unit);
    trace_unit_branch(&encoder->unit, &resume, tsc);
    for (const struct branch *branch = first + 1; branch <= vec_last(&log->branches); branch++) {
        if (branch->tid != first->tid)
            continue;
        tsc += branch_duration_tsc(branch);
        trace_unit_branch(&encoder->unit, branch, tsc);
        if (encoder->out->count >= min_bytes && branch->kind == BRANCH_RETURN) {
            const struct branch stop = {.kind = BRANCH_INTERRUPT, .from = branch->to};
            trace_unit_branch(&encoder->unit, &stop, tsc);
            break;
        }
    }
    return tsc;
}

struct thread_stream encode_thread(const struct step_log *log, uint32_t tid,
                                   const struct encoding *encoding)
{
    struct thread_stream stream = {0};
    struct encoder encoder = {.unit.write = write_packet, .out = &stream.bytes};
    const struct pt_config area = {.size = sizeof(area),
                                   .begin = encoder.packet_bytes,
                                   .end = encoder.packet_bytes + sizeof(encoder.packet_bytes)};
    uint64_t tsc = encoding->start_tsc;

    encoder.libipt = pt_alloc_encoder(&area);
    if (!encoder.libipt)
        out_of_memory();
    trace_unit_start(&encoder.unit, &encoding->config, tsc);
    vec_foreach(branch, &log->branches) {
        tsc += branch_duration_tsc(branch);
        if (branch->tid == tid)
            trace_unit_branch(&encoder.unit, branch, tsc);
    }
    const struct branch *first = first_return(log, tid);
    while (first && stream.bytes.count < encoding->min_bytes) {
        *vec_add(&stream.laps_tsc) = tsc;
        tsc = repeat(&encoder, log, first, encoding->min_bytes, tsc);
    }
    pt_free_encoder(encoder.libipt);
    stream.end_tsc = tsc;
    return stream;
}

void thread_stream_fini(struct thread_stream *stream)
{
    vec_fini(&stream->bytes);
    vec_fini(&stream->laps_tsc);
}

#include "pt/redact.h"

#include "base/alloc.h"

#include <intel-pt.h>
#include <string.h>

#define OPCODE_BYTES 2
/* Any byte but padding before the first PSB still tells a decoder that the ring has wrapped. */
#define REMNANT 0xff

struct redaction {
    struct pt_packet_decoder *decoder;
    const uint8_t *original;
    uint8_t *kept;
    size_t size_bytes;
    uint64_t code_start;
    uint64_t code_bytes;
};

static uint64_t expand_ip(uint64_t last_ip, const struct pt_packet_ip *packet)
{
    static const uint64_t KEPT_BITS[pt_ipc_full + 1] = {[pt_ipc_update_16] = UINT64_MAX << 16,
                                                        [pt_ipc_update_32] = UINT64_MAX << 32,
                                                        [pt_ipc_update_48] = UINT64_MAX << 48};
    if (packet->ipc == pt_ipc_sext_48)
        return (uint64_t)((int64_t)(packet->ip << 16) >> 16);
    return (last_ip & KEPT_BITS[packet->ipc]) | packet->ip;
}

static bool has_ip(const struct pt_packet *packet)
{
    return (packet->type == ppt_tip || packet->type == ppt_tip_pge || packet->type == ppt_tip_pgd ||
            packet->type == ppt_fup) &&
           packet->payload.ip.ipc != pt_ipc_suppressed;
}

/* Copies packets from a PSB on. True if it stops at a foreign address. */
static bool keep_packets(const struct redaction *redaction)
{
    for (uint64_t last_ip = 0, offset = 0;;) {
        struct pt_packet packet;
        pt_pkt_get_offset(redaction->decoder, &offset);
        const int size_bytes = pt_pkt_next(redaction->decoder, &packet, sizeof(packet));
        if (size_bytes < 0) {
            if (size_bytes != -pte_eos)
                memcpy(redaction->kept + offset, redaction->original + offset,
                       min_u64(OPCODE_BYTES, redaction->size_bytes - offset));
            return false;
        }
        if (packet.type == ppt_psb)
            last_ip = 0;
        if (has_ip(&packet)) {
            last_ip = expand_ip(last_ip, &packet.payload.ip);
            if (last_ip - redaction->code_start >= redaction->code_bytes)
                return true;
        }
        if (packet.type != ppt_pip && packet.type != ppt_vmcs)
            memcpy(redaction->kept + offset, redaction->original + offset, (size_t)size_bytes);
    }
}

uint64_t pt_redact(uint8_t *bytes, size_t size_bytes, uint64_t code_start, uint64_t code_bytes)
{
    if (!size_bytes)
        return 0;
    const struct pt_config config = {
        .size = sizeof(config), .begin = bytes, .end = bytes + size_bytes};
    const struct redaction redaction = {pt_pkt_alloc_decoder(&config),
                                        bytes,
                                        xcalloc(size_bytes, 1),
                                        size_bytes,
                                        code_start,
                                        code_bytes};
    if (!redaction.decoder)
        out_of_memory();
    int status = pt_pkt_sync_forward(redaction.decoder);
    uint64_t first_psb = size_bytes;
    if (status >= 0)
        pt_pkt_get_offset(redaction.decoder, &first_psb);
    for (uint64_t i = 0; i < first_psb; i++)
        if (bytes[i])
            redaction.kept[0] = REMNANT;
    uint64_t foreign_addresses = 0;
    for (; status >= 0; status = pt_pkt_sync_forward(redaction.decoder))
        foreign_addresses += keep_packets(&redaction);
    pt_pkt_free_decoder(redaction.decoder);
    memcpy(bytes, redaction.kept, size_bytes);
    free(redaction.kept);
    return foreign_addresses;
}

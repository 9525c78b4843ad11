// SPDX-License-Identifier: MIT OR GPL-2.0-only
#include "output.h"

#include "faults.h"

#include <linux/slab.h>

#define PACKET_MAX_BYTES 16

struct ring {
    void **pages; /* perf's, for as long as the ring lives */
    unsigned long size_bytes;
    bool overwrite;
};

void *output_setup_ring(struct perf_event *event, void **pages, int page_count, bool overwrite)
{
    struct ring *ring = kmalloc(sizeof(*ring), GFP_KERNEL);

    if (ring)
        *ring = (struct ring){pages, page_count * PAGE_SIZE, overwrite};
    return ring;
}

static uint32_t compose(uint8_t *out, uint16_t opcode, uint32_t opcode_bytes, uint64_t payload,
                        uint32_t payload_bytes)
{
    memcpy(out, &opcode, opcode_bytes);
    memcpy(out + opcode_bytes, &payload, payload_bytes);
    return opcode_bytes + payload_bytes;
}

static uint32_t compose_ip(uint8_t *out, uint8_t opcode, struct packet packet)
{
    return compose(out, opcode | (packet.width / 2) << 5, 1, packet.payload, packet.width);
}

/* Five bits, then seven a byte; each byte has a flag for "more follow". */
static uint32_t compose_cyc(uint8_t *out, uint64_t cycles)
{
    uint32_t size_bytes = 0;

    out[size_bytes++] = (cycles & 0x1f) << 3 | (cycles >> 5 ? 4 : 0) | 3;
    for (cycles >>= 5; cycles; cycles >>= 7)
        out[size_bytes++] = (cycles & 0x7f) << 1 | (cycles >> 7 ? 1 : 0);
    return size_bytes;
}

static uint32_t serialise(uint8_t *out, struct packet packet)
{
    const uint64_t value = packet.payload;

    switch (packet.kind) {
    case PACKET_PSB:
        for (uint32_t i = 0; i < PACKET_MAX_BYTES; i++)
            out[i] = i % 2 ? 0x82 : 0x02;
        return PACKET_MAX_BYTES;
    case PACKET_PSBEND:
        return compose(out, 0x2302, 2, 0, 0);
    case PACKET_MODE_64_BIT:
        return compose(out, 0x99, 1, 1, 1);
    case PACKET_TNT:
        return compose(out, (1 << packet.width | value) << 1, 1, 0, 0);
    case PACKET_TIP:
        return compose_ip(out, 0x0d, packet);
    case PACKET_TIP_PGE:
        return compose_ip(out, 0x11, packet);
    case PACKET_TIP_PGD:
        return compose_ip(out, 0x01, packet);
    case PACKET_FUP:
        return compose_ip(out, 0x1d, packet);
    case PACKET_TSC:
        return compose(out, 0x19, 1, value, 7);
    case PACKET_TMA:
        return compose(out, 0x7302, 2, (value & 0xffff) | (value >> 16) << 24, 5);
    case PACKET_MTC:
        return compose(out, 0x59, 1, value, 1);
    case PACKET_CYC:
        return compose_cyc(out, value);
    case PACKET_CBR:
        return compose(out, 0x0302, 2, value, 2);
    }
    return 0;
}

static unsigned long ring_offset(const struct output *output, const struct ring *ring)
{
    return (output->handle.head + output->written_bytes) & (ring->size_bytes - 1);
}

/* What the real driver does at a PT interrupt: publish the data, and go on if there is room. */
static void publish(struct output *output)
{
    struct perf_event *event = output->handle.event;

    output_end(output);
    if (!output_begin(output, event))
        event->hw.state = PERF_HES_STOPPED;
}

/* As with the hardware, a full ring cuts the stream in the middle of a packet. */
static uint32_t write_packet(struct trace_unit *unit, struct packet packet)
{
    struct output *output = container_of(unit, struct output, unit);
    struct perf_output_handle *handle = &output->handle;
    const struct ring *ring = perf_get_aux(handle);
    uint8_t bytes[PACKET_MAX_BYTES];
    const bool is_kept =
        ring && fault_spares(&packet, ring->size_bytes - ring_offset(output, ring));
    const uint32_t size_bytes = serialise(bytes, packet);

    if (!is_kept)
        return size_bytes;
    for (uint32_t i = 0; i < size_bytes; i++) {
        const unsigned long offset = ring_offset(output, ring);

        if (!ring->overwrite && output->written_bytes == handle->size) {
            perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
            publish(output);
            return size_bytes;
        }
        ((uint8_t *)ring->pages[offset / PAGE_SIZE])[offset % PAGE_SIZE] = bytes[i];
        output->written_bytes++;
    }
    if (!ring->overwrite && handle->head + output->written_bytes >= handle->wakeup)
        publish(output);
    return size_bytes;
}

bool output_begin(struct output *output, struct perf_event *event)
{
    output->unit.write = write_packet;
    output->written_bytes = 0;
    return perf_aux_output_begin(&output->handle, event);
}

void output_end(struct output *output)
{
    const struct ring *ring = perf_get_aux(&output->handle);

    if (!ring)
        return;
    if (ring->overwrite)
        output->handle.head = ring_offset(output, ring);
    perf_aux_output_end(&output->handle,
                        ring->overwrite ? ring->size_bytes : output->written_bytes);
}

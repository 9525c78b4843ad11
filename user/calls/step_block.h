/*
 * Timed steps on their way from a call builder to a call buffer, which may be on another core and
 * may hold millions. Moving memory costs more than all else that is done to a call, so a plain step
 * is one word: 48 bits of pointer, 4 of kind, and 12 for the nanoseconds since the step before.
 */
#pragma once

#include "base/buffer.h"
#include "calls/step.h"

#define WORD_DELAY_BITS 12
#define WORD_DELAY_MAX_NS ((1U << WORD_DELAY_BITS) - 1)
#define WORD_PAYLOAD_SHIFT 16
#define BLOCK_WORDS 1024

/* Any step. If it is plain, the plain steps that closely follow it are words. */
struct step_block {
    struct step head;
    uint64_t last_ns; /* of the last word */
    size_t count;
    uint64_t words[];
};

static inline uint64_t word_of(uint64_t kind, uint64_t payload, uint64_t delay_ns)
{
    return payload << WORD_PAYLOAD_SHIFT | kind << WORD_DELAY_BITS | delay_ns;
}

static inline uint8_t word_kind(uint64_t word)
{
    return (uint8_t)((uint16_t)word >> WORD_DELAY_BITS);
}

/* Appends them as blocks. */
void step_blocks_add(struct buffer *blocks, const struct step *steps, size_t count);

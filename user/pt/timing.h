/* The TSC as a segment's timing packets give it, to the tick that libipt arrives at. */
#pragma once

#include "trace/pt_data.h"

#define CYCLE_FRACTION_BITS 8

struct timing {
    uint64_t tsc;         /* 0 until a TSC packet */
    uint64_t base_tsc;    /* at the last MTC or TSC packet */
    uint64_t fast_ticks;  /* TSC ticks since `base_tsc`, by the CYC packets */
    uint64_t cycle_ticks; /* with CYCLE_FRACTION_BITS; 0 while nothing says how long a cycle is */
    uint64_t measured_cycles; /* since `measured_crystal` */
    uint32_t measured_crystal;
    uint32_t crystal;     /* the low bits of the crystal clock at `base_tsc` */
    uint32_t cyc_crystal; /* the same, for the MTC period in which the next CYC began to count */
    bool has_tsc;
    bool has_tma;
    bool has_crystal; /* `crystal` has all the bits that an MTC packet has */
    bool is_measuring;
    bool dropped_cyc;
    const struct pt_setup *setup;
};

static inline unsigned mtc_period_of(const struct pt_setup *setup)
{
    return (setup->config >> 14) & 0xf;
}

void timing_tsc(struct timing *timing, uint64_t tsc);
/* False unless it follows a TSC packet. */
bool timing_tma(struct timing *timing, uint32_t crystal, uint32_t fast_ticks);
void timing_mtc(struct timing *timing, uint8_t payload);
/* The core's clock changed, or packets were lost: its rate has to be measured anew. */
void timing_forget_rate(struct timing *timing);
/* `ratio` is not 0. */
void timing_cbr(struct timing *timing, uint8_t ratio);

/* Internal to the function below. */
uint64_t timing_cycles_in_period(const struct timing *timing, uint64_t cycles);

static inline void timing_cyc(struct timing *timing, uint64_t cycles)
{
    timing->measured_cycles += cycles;
    if (UNLIKELY(!timing->cycle_ticks)) {
        timing->dropped_cyc = true;
        return;
    }
    if (!timing->fast_ticks && timing->crystal != timing->cyc_crystal)
        cycles = timing_cycles_in_period(timing, cycles);
    timing->fast_ticks += (cycles * timing->cycle_ticks) >> CYCLE_FRACTION_BITS;
    timing->tsc = timing->has_tsc ? timing->base_tsc + timing->fast_ticks : 0;
}

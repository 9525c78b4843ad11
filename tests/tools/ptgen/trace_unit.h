/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A model of one CPU's PT hardware tracing 64-bit user mode: it decides which packets a series of
 * branches gives. ptgen and the stand-in PMU share it, and each turns the packets into bytes.
 * The core runs at the TSC's rate. Times must not decrease.
 */
#pragma once

#include "branch.h"

#define TRACE_UNIT_CORE_RATIO 26   /* both the CBR and the nominal ratio */
#define TRACE_UNIT_TSC_PER_CTC 256 /* TSC ticks in one of the crystal clock */
#define TRACE_UNIT_RETURN_DEPTH 64

enum packet_kind {
    PACKET_PSB,
    PACKET_PSBEND,
    PACKET_MODE_64_BIT,
    PACKET_TNT, /* `width` outcomes, the oldest in the highest bit */
    PACKET_TIP, /* these four hold the low `width` bytes of an address: 0, 2, 4 or 6 */
    PACKET_TIP_PGE,
    PACKET_TIP_PGD,
    PACKET_FUP,
    PACKET_TSC,
    PACKET_TMA, /* the crystal clock in bits 0-15, the fast counter above */
    PACKET_MTC,
    PACKET_CYC,
    PACKET_CBR,
};

struct packet {
    enum packet_kind kind;
    uint8_t width;
    uint64_t payload;
};

/* What a return that misses the latest call, as after longjmp, does to the calls that are kept. */
enum missed_return {
    MISSED_RETURN_FORGETS, /* all of them, which gives a stream that any decoder follows */
    MISSED_RETURN_POPS,    /* the latest, as perf expects */
    MISSED_RETURN_KEEPS,   /* nothing, as libipt 2.0 expects */
};

/* But for the last two, named and scaled as the intel_pt PMU's format fields are. */
struct trace_config {
    bool tsc;
    bool mtc;
    bool cyc;
    bool noretcomp;
    uint8_t mtc_period;
    uint8_t cyc_thresh;
    uint8_t psb_period;
    enum missed_return missed_return;
    bool sparse_time; /* as on a real CPU, no TSC packet at a change of mode */
};

struct trace_unit {
    /* Set by the owner. Returns the packet's size in bytes. */
    uint32_t (*write)(struct trace_unit *unit, struct packet packet);

    struct trace_config config;
    bool in_user_mode;
    uint64_t bytes_since_psb; /* 0 asks for a PSB at the next start */
    uint64_t last_ip;         /* 0 if the next address must be sent whole */
    uint64_t cyc_tsc;         /* the time that CYC packets have accounted for */
    uint64_t mtc_tick;
    struct packet outcomes; /* a TNT packet being filled */
    uint64_t returns[TRACE_UNIT_RETURN_DEPTH];
    uint32_t return_top;
    uint32_t return_count;
};

/* Turns tracing on, from kernel mode. */
void trace_unit_start(struct trace_unit *unit, const struct trace_config *config, uint64_t tsc);
/* Nothing is held back after a branch out of user mode. */
void trace_unit_branch(struct trace_unit *unit, const struct branch *branch, uint64_t tsc);
/* No return from a call made so far will be compressed. */
void trace_unit_forget_calls(struct trace_unit *unit);

// SPDX-License-Identifier: MIT OR GPL-2.0-only
#include "trace_unit.h"

#define TNT_MAX_OUTCOMES 6
/* MTC holds 8 bits, so a longer silence needs a TSC packet. */
#define MTC_MAX_SKIP 128

static void flush_outcomes(struct trace_unit *unit)
{
    if (unit->outcomes.width)
        unit->bytes_since_psb += unit->write(unit, unit->outcomes);
    unit->outcomes = (struct packet){.kind = PACKET_TNT};
}

static void put_packet(struct trace_unit *unit, struct packet packet)
{
    flush_outcomes(unit);
    unit->bytes_since_psb += unit->write(unit, packet);
}

static void put(struct trace_unit *unit, enum packet_kind kind, uint64_t payload)
{
    put_packet(unit, (struct packet){.kind = kind, .payload = payload});
}

static void put_ip(struct trace_unit *unit, enum packet_kind kind, uint64_t ip)
{
    const uint64_t changed = ip ^ unit->last_ip;
    const uint8_t width = !unit->last_ip || changed >> 32 ? 6 : changed >> 16 ? 4 : 2;

    put_packet(unit, (struct packet){kind, width, ip & ((1ULL << 8 * width) - 1)});
    unit->last_ip = ip;
}

static void put_cycles(struct trace_unit *unit, uint64_t tsc)
{
    const uint64_t threshold = unit->config.cyc_thresh ? 1ULL << (unit->config.cyc_thresh - 1) : 1;

    if (!unit->config.cyc || tsc < unit->cyc_tsc + threshold)
        return;
    put(unit, PACKET_CYC, tsc - unit->cyc_tsc);
    unit->cyc_tsc = tsc;
}

static uint64_t mtc_period_tsc(const struct trace_unit *unit)
{
    return (uint64_t)TRACE_UNIT_TSC_PER_CTC << unit->config.mtc_period;
}

/* perf counts cycles from a TSC packet only if a CYC packet comes right before it. */
static void put_absolute_time(struct trace_unit *unit, uint64_t tsc)
{
    if (unit->config.cyc)
        put(unit, PACKET_CYC, tsc - unit->cyc_tsc);
    unit->cyc_tsc = tsc;
    unit->mtc_tick = tsc / mtc_period_tsc(unit);
    if (!unit->config.tsc)
        return;
    put(unit, PACKET_TSC, tsc & ((1ULL << 56) - 1));
    if (unit->config.mtc)
        put(unit, PACKET_TMA,
            (tsc / TRACE_UNIT_TSC_PER_CTC & 0xffff) | (tsc % TRACE_UNIT_TSC_PER_CTC) << 16);
}

/* Of the MTC packets due since the last call, only the last is sent. */
static void advance_crystal(struct trace_unit *unit, uint64_t tsc)
{
    const uint64_t tick = tsc / mtc_period_tsc(unit);

    if (!unit->config.mtc || tick == unit->mtc_tick)
        return;
    if (tick - unit->mtc_tick > MTC_MAX_SKIP) {
        put_absolute_time(unit, tsc);
        return;
    }
    put_cycles(unit, tick * mtc_period_tsc(unit));
    put(unit, PACKET_MTC, tick & 0xff);
    unit->mtc_tick = tick;
}

static void put_psb(struct trace_unit *unit, uint64_t ip, uint64_t tsc)
{
    flush_outcomes(unit);
    unit->bytes_since_psb = 0;
    unit->last_ip = 0;
    trace_unit_forget_calls(unit);

    put(unit, PACKET_PSB, 0);
    put_absolute_time(unit, tsc);
    put(unit, PACKET_CBR, TRACE_UNIT_CORE_RATIO);
    if (unit->in_user_mode) {
        put(unit, PACKET_MODE_64_BIT, 0);
        put_ip(unit, PACKET_FUP, ip);
    }
    put(unit, PACKET_PSBEND, 0);
}

/* A CYC packet dates the first outcome of the TNT packet after it. */
static void put_outcome(struct trace_unit *unit, bool taken, uint64_t tsc)
{
    if (!unit->outcomes.width)
        put_cycles(unit, tsc);
    unit->outcomes.payload = unit->outcomes.payload << 1 | taken;
    if (++unit->outcomes.width == TNT_MAX_OUTCOMES)
        flush_outcomes(unit);
}

static void put_target(struct trace_unit *unit, uint64_t ip, uint64_t tsc)
{
    put_cycles(unit, tsc);
    put_ip(unit, PACKET_TIP, ip);
}

/* Without MTC or CYC, a TSC packet keeps user mode from seeming to overlap the kernel's work. */
static void date_mode_change(struct trace_unit *unit, uint64_t tsc)
{
    if (unit->config.mtc || unit->config.cyc)
        put_cycles(unit, tsc);
    else if (!unit->config.sparse_time)
        put_absolute_time(unit, tsc);
}

static void push_return(struct trace_unit *unit, const struct branch *call)
{
    const uint64_t next_ip = call->from + call->size_bytes;

    /* A call to the next instruction only reads the instruction pointer. */
    if (call->kind == BRANCH_CALL && call->to == next_ip)
        return;
    unit->returns[++unit->return_top % TRACE_UNIT_RETURN_DEPTH] = next_ip;
    if (unit->return_count < TRACE_UNIT_RETURN_DEPTH)
        unit->return_count++;
}

/* Whether the return goes to the latest call. */
static bool pop_return(struct trace_unit *unit, uint64_t ip)
{
    if (!unit->return_count)
        return false;
    const bool matches = unit->returns[unit->return_top % TRACE_UNIT_RETURN_DEPTH] == ip;
    if (matches || unit->config.missed_return == MISSED_RETURN_POPS) {
        unit->return_top--;
        unit->return_count--;
    } else if (unit->config.missed_return == MISSED_RETURN_FORGETS) {
        trace_unit_forget_calls(unit);
    }
    return matches;
}

void trace_unit_forget_calls(struct trace_unit *unit)
{
    unit->return_count = 0;
}

void trace_unit_start(struct trace_unit *unit, const struct trace_config *config, uint64_t tsc)
{
    unit->config = *config;
    unit->in_user_mode = false;
    unit->last_ip = 0;
    unit->cyc_tsc = tsc;
    unit->outcomes = (struct packet){.kind = PACKET_TNT};
    trace_unit_forget_calls(unit);
    if (unit->bytes_since_psb) {
        put_absolute_time(unit, tsc);
        put(unit, PACKET_CBR, TRACE_UNIT_CORE_RATIO);
    } else {
        put_psb(unit, 0, tsc);
    }
}

void trace_unit_branch(struct trace_unit *unit, const struct branch *branch, uint64_t tsc)
{
    advance_crystal(unit, tsc);
    switch (branch->kind) {
    case BRANCH_NOT_TAKEN:
    case BRANCH_TAKEN:
        put_outcome(unit, branch->kind == BRANCH_TAKEN, tsc);
        break;
    case BRANCH_CALL:
        push_return(unit, branch);
        return;
    case BRANCH_INDIRECT_CALL:
        push_return(unit, branch);
        put_target(unit, branch->to, tsc);
        break;
    case BRANCH_INDIRECT_JUMP:
        put_target(unit, branch->to, tsc);
        break;
    case BRANCH_RETURN:
        if (pop_return(unit, branch->to) && !unit->config.noretcomp)
            put_outcome(unit, true, tsc);
        else
            put_target(unit, branch->to, tsc);
        break;
    case BRANCH_SYSCALL:
    case BRANCH_INTERRUPT:
        date_mode_change(unit, tsc);
        if (branch->kind == BRANCH_INTERRUPT)
            put_ip(unit, PACKET_FUP, branch->from);
        if (branch->to >> 63) { /* the kernel is traced too */
            put_ip(unit, PACKET_TIP, branch->to);
            break;
        }
        put(unit, PACKET_TIP_PGD, 0);
        unit->in_user_mode = false;
        break;
    case BRANCH_RESUME:
    case BRANCH_SIGNAL_HANDLER:
        date_mode_change(unit, tsc);
        put(unit, PACKET_MODE_64_BIT, 0);
        put_ip(unit, PACKET_TIP_PGE, branch->to);
        unit->in_user_mode = true;
        break;
    default:
        return;
    }
    if (unit->bytes_since_psb >= 2048ULL << unit->config.psb_period)
        put_psb(unit, branch->to, tsc);
}

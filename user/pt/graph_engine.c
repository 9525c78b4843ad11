/*
 * The packets drive the walk. Each says how far the thread got, so direct branches are followed
 * only when the packet after them has been read, and never beyond an interrupt.
 */
#include "pt/events.h"

struct graph_walk {
    struct attempt *attempt;
    struct branch_log *log;
    struct graph_view *view;
    struct packets packets;
    uint64_t source_ip;  /* of an interrupt or an abort whose target is still to come, else 0 */
    bool aborted;        /* it is an abort */
    bool after_overflow; /* tracing has not resumed since an overflow */
    bool awaits_place;   /* of a transaction's begin or end */
    bool opens_transaction;
};

/*
 * Below, a function that takes a site gives the one at which the thread then is. OFF means that
 * tracing is off, or that the address is unknown after an error.
 */
#define OFF ((struct site){0})

static ALWAYS_INLINE struct site find(struct graph_walk *walk, uint64_t ip)
{
    return site_find(walk->view, walk->log, ip, walk->packets.mode);
}

static ALWAYS_INLINE struct site arrive(struct graph_walk *walk, struct site from,
                                        enum flow_kind flow, struct site to)
{
    branch_log_put(walk->log, branch_kind_of(flow), site_last_ip(from), site_ip(to),
                   to.node->function, to.node->flags | branch_flags_of(flow));
    return to;
}

static ALWAYS_INLINE struct site go(struct graph_walk *walk, struct site from, enum flow_kind flow,
                                    bool is_taken)
{
    return arrive(walk, from, flow, site_next(walk->view, walk->log, from, is_taken));
}

static struct site give_up(struct graph_walk *walk)
{
    walk->attempt->mismatches++;
    return OFF;
}

static struct site lose_way(struct graph_walk *walk, enum fault fault)
{
    log_fault(walk->attempt, fault);
    const uint64_t ip = walk->attempt->mismatches ? 0 : recover(walk->attempt, &walk->packets);
    walk->awaits_place = walk->aborted = false;
    return ip ? find(walk, ip) : OFF;
}

/* The last packet does not fit the site. */
static struct site refuse(struct graph_walk *walk, struct site at)
{
    if (at.node->kind != FLOW_MISSING)
        return give_up(walk);
    packets_unread(&walk->packets);
    return lose_way(walk, FAULT_NO_CODE);
}

static ALWAYS_INLINE bool needs_no_packet(struct site at)
{
    return at.node->kind >= FLOW_NEXT && at.node->kind <= FLOW_CALL;
}

static ALWAYS_INLINE void note_call(struct graph_walk *walk, struct site call)
{
    struct return_stack *returns = &walk->attempt->returns;
    return_stack_push(returns, site_next_ip(call, false));
    returns->calls[returns->top % RETURN_STACK_DEPTH] = call;
}

static ALWAYS_INLINE struct site step(struct graph_walk *walk, struct site at)
{
    if (at.node->kind != FLOW_CALL)
        return go(walk, at, FLOW_JUMP, at.node->kind != FLOW_WRITE);
    if (leaves_return_address(FLOW_CALL, 0, (uint64_t)at.node->displacement))
        note_call(walk, at);
    return go(walk, at, FLOW_CALL, true);
}

/* Stops short only in an endless loop, at a node that no packet fits. */
static ALWAYS_INLINE struct site run_to_decision(struct graph_walk *walk, struct site at)
{
    for (int steps = 0; needs_no_packet(at) && steps < STEPS_WITHOUT_PACKET_LIMIT; steps++)
        at = step(walk, at);
    return at;
}

/* The code has been replaced since the node was entered: its branch leads into the new. */
static struct site renew(struct graph_walk *walk, struct site at)
{
    const struct site fresh =
        site_find(walk->view, walk->log, site_last_ip(at), at.placement->mode);
    return fresh.node->kind == at.node->kind && site_last_ip(fresh) == site_last_ip(at) ? fresh
                                                                                        : at;
}

/* Gives the node's branch the time of the last packet. */
static ALWAYS_INLINE struct site take_time(struct graph_walk *walk, struct site at)
{
    struct branch_log *log = walk->log;
    if (walk->packets.timing.tsc == log->tsc)
        return at;
    branch_log_time(log, walk->packets.timing.tsc);
    return LIKELY(log->now_ns < at.placement->end_ns) ? at : renew(walk, at);
}

static ALWAYS_INLINE bool takes_target(struct site at)
{
    return at.node->kind >= FLOW_RETURN && at.node->kind <= FLOW_RESUME;
}

static ALWAYS_INLINE struct site jump(struct graph_walk *walk, struct site at, uint64_t ip)
{
    at = take_time(walk, at);
    const struct site to = find(walk, ip);
    const enum flow_kind flow = at.node->kind;
    if (flow == FLOW_INDIRECT_JUMP)
        return arrive(walk, at, FLOW_INDIRECT_JUMP, to);
    struct return_stack *returns = &walk->attempt->returns;
    if (flow == FLOW_INDIRECT_CALL)
        note_call(walk, at);
    else if (flow == FLOW_RETURN)
        return_stack_pass(returns, return_stack_top(returns) == ip);
    else if (flow == FLOW_RESUME)
        resume_returns(walk->attempt, ip);
    return arrive(walk, at, flow, to);
}

/* The CPU may hold an indirect branch's packet back until the outcomes after it fill their own. */
static struct site jump_deferred(struct graph_walk *walk, struct site at)
{
    const struct packet packet = packets_next(&walk->packets);
    if (packet.kind != PACKET_TARGET || !packet.value)
        return give_up(walk);
    return jump(walk, at, packet.value);
}

/* The call may have been another process's, or in code that has changed since. */
static ALWAYS_INLINE struct site return_to(struct graph_walk *walk, struct site at, uint64_t ip)
{
    const struct return_stack *returns = &walk->attempt->returns;
    const struct site call = returns->calls[(returns->top + 1) % RETURN_STACK_DEPTH];
    return arrive(walk, at, FLOW_RETURN,
                  LIKELY(placement_applies(call.placement, walk->log, walk->packets.mode)) ||
                          call.placement == at.placement
                      ? site_next(walk->view, walk->log, call, false)
                      : find(walk, ip));
}

static ALWAYS_INLINE struct site follow_outcomes(struct graph_walk *walk, struct site at,
                                                 uint64_t outcomes)
{
    at = run_to_decision(walk, at);
    if (UNLIKELY(at.node->kind < FLOW_CONDITION))
        return refuse(walk, at);
    at = take_time(walk, at);
    for (;;) {
        for (const struct node *next; outcomes >> 63 < at.node->local_outcomes &&
                                      LIKELY(next = at.node->next[outcomes >> 63]);) {
            at.node = next;
            if ((outcomes <<= 1) == NO_OUTCOMES)
                return at;
        }
        if (needs_no_packet(at)) {
            at = run_to_decision(walk, at);
            if (UNLIKELY(needs_no_packet(at)))
                return give_up(walk);
            continue;
        }
        if (at.node->kind == FLOW_RETURN) {
            if (UNLIKELY(!(outcomes >> 63)))
                return give_up(walk);
            const uint64_t ip = return_stack_pop(&walk->attempt->returns);
            if (UNLIKELY(!ip))
                return lose_way(walk, FAULT_NO_CALL);
            at = return_to(walk, at, ip);
        } else if (at.node->kind == FLOW_CONDITION || at.node->kind == NODE_LOCAL_CONDITION) {
            at = go(walk, at, FLOW_CONDITION, outcomes >> 63);
        } else if (takes_target(at)) {
            if (!(at = jump_deferred(walk, at)).node)
                return OFF;
            continue;
        } else {
            return at.node->kind == FLOW_MISSING ? lose_way(walk, FAULT_NO_CODE) : give_up(walk);
        }
        if ((outcomes <<= 1) == NO_OUTCOMES)
            return at;
    }
}

static ALWAYS_INLINE struct site follow_target(struct graph_walk *walk, struct site at, uint64_t ip)
{
    at = run_to_decision(walk, at);
    return LIKELY(takes_target(at) && ip) ? jump(walk, at, ip) : refuse(walk, at);
}

/* Up to the instruction at `ip`, which has yet to run. False if it takes a packet to get there. */
static bool run_to(struct graph_walk *walk, struct site *at, uint64_t ip)
{
    for (int steps = 0; steps < STEPS_WITHOUT_PACKET_LIMIT; steps++) {
        if (site_has_instruction(*at, walk->log, ip))
            return true;
        if (!needs_no_packet(*at))
            break;
        *at = step(walk, *at);
    }
    return false;
}

/* `ip` is where an address filter stopped the trace, which even a direct branch may reach. */
static struct site disable(struct graph_walk *walk, struct site at, uint64_t ip)
{
    for (int steps = 0; needs_no_packet(at) && steps < STEPS_WITHOUT_PACKET_LIMIT; steps++) {
        if (ip && at.node->kind >= FLOW_JUMP && site_next_ip(at, true) == ip)
            break;
        at = step(walk, at);
    }
    if (at.node->kind < FLOW_JUMP || (!ip && at.node->kind < FLOW_CONDITION))
        return refuse(walk, at);
    branch_log_time(walk->log, walk->packets.timing.tsc);
    log_last_instruction(walk->log, at.node->kind, site_last_ip(at));
    return OFF;
}

static struct site follow_write(struct graph_walk *walk, struct site at, uint64_t value)
{
    for (int steps = 0; at.node->kind != FLOW_WRITE; steps++) {
        if (!needs_no_packet(at) || steps == STEPS_WITHOUT_PACKET_LIMIT)
            return refuse(walk, at);
        at = step(walk, at);
    }
    branch_log_time(walk->log, walk->packets.timing.tsc);
    branch_log_ptwrite(walk->log, value);
    return step(walk, at);
}

static struct site follow_place(struct graph_walk *walk, struct site at, uint64_t ip)
{
    if (!walk->awaits_place)
        return at;
    walk->awaits_place = false;
    const bool is_reached = run_to(walk, &at, ip);
    branch_log_transaction(walk->log, walk->opens_transaction);
    return is_reached ? find(walk, ip) : refuse(walk, at);
}

static struct site follow_while_on(struct graph_walk *walk, struct site at, struct packet packet)
{
    switch (packet.kind) {
    case PACKET_DISABLE:
        return disable(walk, at, packet.value);
    case PACKET_SOURCE:
        if (!packet.value || !run_to(walk, &at, packet.value))
            return refuse(walk, at);
        walk->source_ip = packet.value;
        return OFF;
    case PACKET_BOUND_IP:
        return follow_place(walk, at, packet.value);
    case PACKET_TRANSACTION:
        walk->aborted = packet.value & TRANSACTION_ABORTED;
        walk->awaits_place = !walk->aborted;
        walk->opens_transaction = packet.value & TRANSACTION_OPEN;
        return at;
    case PACKET_WRITE:
        return follow_write(walk, at, packet.value);
    default:
        return give_up(walk);
    }
}

/* The packet after an interrupt's FUP. */
static struct site interrupt(struct graph_walk *walk, struct packet packet)
{
    struct branch_log *log = walk->log;
    const uint64_t from = walk->source_ip;
    const enum branch_kind kind = walk->aborted ? BRANCH_ABORT : BRANCH_INTERRUPT;
    if (walk->aborted)
        branch_log_transaction(log, false);
    walk->source_ip = 0;
    walk->aborted = false;
    branch_log_time(log, walk->packets.timing.tsc);
    if (packet.kind == PACKET_DISABLE) {
        branch_log_add(log, BRANCH_STOP, from, 0, 0);
        return OFF;
    }
    if (packet.kind != PACKET_TARGET || !packet.value)
        return give_up(walk);
    const struct site to = find(walk, packet.value);
    branch_log_put(log, kind, from, packet.value, to.node->function, to.node->flags);
    return to;
}

static struct site follow_while_off(struct graph_walk *walk, struct packet packet)
{
    if (packet.kind == PACKET_TRANSACTION) {
        branch_log_transaction(walk->log, packet.value & TRANSACTION_OPEN);
        return OFF;
    }
    const bool resumes = packet.kind == PACKET_BOUND_IP && walk->after_overflow;
    if ((!resumes && packet.kind != PACKET_ENABLE) || !packet.value)
        return packet.kind == PACKET_WRITE || packet.kind == PACKET_BOUND_IP ? OFF : give_up(walk);
    walk->after_overflow = false;
    branch_log_time(walk->log, walk->packets.timing.tsc);
    branch_log_start(walk->log, resumes ? BRANCH_SYNC : BRANCH_START, packet.value);
    return find(walk, packet.value);
}

static struct site follow_rare(struct graph_walk *walk, struct site at, struct packet packet)
{
    if (packet.kind == PACKET_RATIO) {
        branch_log_ratio(walk->log, (uint8_t)packet.value);
        return at;
    }
    if (packet.kind == PACKET_OVERFLOW) {
        log_overflow(walk->attempt);
        walk->after_overflow = true;
        walk->aborted = walk->awaits_place = false;
        walk->source_ip = 0;
        return OFF;
    }
    if (at.node)
        return follow_while_on(walk, at, packet);
    return walk->source_ip ? interrupt(walk, packet) : follow_while_off(walk, packet);
}

/* After the last packet only the next PSB proves how far the thread went: up to its address. */
static void finish(struct graph_walk *walk, struct site at)
{
    const uint64_t stop_ip = walk->log->segment->stop_ip;
    if (at.node && stop_ip && !run_to(walk, &at, stop_ip))
        refuse(walk, at);
}

void graph_engine_decode(struct attempt *attempt, struct graph_view *view)
{
    uint64_t ip = 0;
    struct graph_walk walk = {attempt, attempt->log, view,
                              .packets = read_psb_header(attempt, &ip)};
    struct site at = OFF;
    if (ip) {
        branch_log_start(walk.log, BRANCH_SYNC, ip);
        at = find(&walk, ip);
    }
    while (at.node || !attempt->mismatches) {
        const struct packet packet = packets_next(&walk.packets);
        if (packet.kind == PACKET_OUTCOMES && LIKELY(at.node)) {
            at = follow_outcomes(&walk, at, packet.value);
        } else if (packet.kind == PACKET_TARGET && LIKELY(at.node)) {
            at = follow_target(&walk, at, packet.value);
        } else if (packet.kind < PACKET_CUT) {
            at = follow_rare(&walk, at, packet);
        } else {
            finish(&walk, at);
            return;
        }
    }
}

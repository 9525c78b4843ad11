/*
 * The packets drive the walk. Each says how far the thread got, so direct branches are followed
 * only when the packet after them has been read, and never beyond an interrupt.
 */
#include "pt/events.h"

struct graph_walk {
    struct attempt *attempt;
    struct branch_log *log;
    struct graph *graph;
    struct packets packets;
    uint64_t source_ip;  /* of an interrupt or an abort whose target is still to come, else 0 */
    bool aborted;        /* it is an abort */
    bool after_overflow; /* tracing has not resumed since an overflow */
    bool awaits_place;   /* of a transaction's begin or end */
    bool opens_transaction;
};

/*
 * Below, a function that takes a node gives the one at which the thread then is. NULL means that
 * tracing is off, or that the address is unknown after an error.
 */

static ALWAYS_INLINE struct node *find(struct graph_walk *walk, uint64_t ip)
{
    return graph_find(walk->graph, walk->log, ip, walk->packets.mode);
}

static ALWAYS_INLINE struct node *arrive(struct graph_walk *walk, const struct node *from,
                                         enum flow_kind flow, struct node *to)
{
    branch_log_put(walk->log, branch_kind_of(flow), from->last_ip, to->ip, to->function,
                   to->flags | branch_flags_of(flow));
    return to;
}

static ALWAYS_INLINE struct node *go(struct graph_walk *walk, const struct node *from,
                                     enum flow_kind flow, struct node *to)
{
    return arrive(walk, from, flow, graph_enter(walk->graph, walk->log, to));
}

static struct node *give_up(struct graph_walk *walk)
{
    walk->attempt->mismatches++;
    return NULL;
}

static struct node *lose_way(struct graph_walk *walk, enum fault fault)
{
    log_fault(walk->attempt, fault);
    const uint64_t ip = walk->attempt->mismatches ? 0 : recover(walk->attempt, &walk->packets);
    walk->awaits_place = walk->aborted = false;
    return ip ? find(walk, ip) : NULL;
}

/* The last packet does not fit the node. */
static struct node *refuse(struct graph_walk *walk, const struct node *node)
{
    if (node->kind != FLOW_MISSING)
        return give_up(walk);
    packets_unread(&walk->packets);
    return lose_way(walk, FAULT_NO_CODE);
}

static ALWAYS_INLINE bool needs_no_packet(const struct node *node)
{
    return (node->kind >= FLOW_NEXT && node->kind <= FLOW_CALL) || node->kind >= NODE_UNREAD;
}

static ALWAYS_INLINE struct node *step(struct graph_walk *walk, struct node *node)
{
    if (node->kind == FLOW_CALL) {
        if (leaves_return_address(FLOW_CALL, (uintptr_t)node->next[0], (uintptr_t)node->next[1]))
            return_stack_push(&walk->attempt->returns, (uintptr_t)node->next[0]);
        return go(walk, node, FLOW_CALL, node->next[1]);
    }
    if (node->kind >= NODE_UNREAD)
        return graph_read(walk->graph, walk->log, node);
    return go(walk, node, FLOW_JUMP, node->next[node->kind != FLOW_WRITE]);
}

/* Stops short only in an endless loop, at a node that no packet fits. */
static ALWAYS_INLINE struct node *run_to_decision(struct graph_walk *walk, struct node *node)
{
    for (int steps = 0; needs_no_packet(node) && steps < STEPS_WITHOUT_PACKET_LIMIT; steps++)
        node = step(walk, node);
    return node;
}

/* The code has been replaced since the node was entered: its branch leads into the new. */
static struct node *renew(struct graph_walk *walk, struct node *node)
{
    struct node *fresh = graph_find(walk->graph, walk->log, node->last_ip, node->region->mode);
    return fresh->kind == node->kind && fresh->last_ip == node->last_ip ? fresh : node;
}

/* Gives the node's branch the time of the last packet. */
static ALWAYS_INLINE struct node *take_time(struct graph_walk *walk, struct node *node)
{
    struct branch_log *log = walk->log;
    if (walk->packets.timing.tsc == log->tsc)
        return node;
    branch_log_time(log, walk->packets.timing.tsc);
    return LIKELY(log->now_ns < node->region->end_ns) ? node : renew(walk, node);
}

static ALWAYS_INLINE bool takes_target(const struct node *node)
{
    return node->kind >= FLOW_RETURN && node->kind <= FLOW_RESUME;
}

static ALWAYS_INLINE struct node *jump(struct graph_walk *walk, struct node *node, uint64_t ip)
{
    node = take_time(walk, node);
    struct node *to = find(walk, ip);
    if (node->kind == FLOW_INDIRECT_JUMP)
        return arrive(walk, node, FLOW_INDIRECT_JUMP, to);
    struct return_stack *returns = &walk->attempt->returns;
    if (node->kind == FLOW_INDIRECT_CALL) {
        return_stack_push(returns, (uintptr_t)node->next[0]);
    } else if (node->kind == FLOW_RETURN) {
        const struct node *expected = (const struct node *)return_stack_top(returns);
        return_stack_pass(returns, expected && expected->ip == ip);
    } else if (node->kind == FLOW_RESUME) {
        resume_returns(walk->attempt, ip);
    }
    return arrive(walk, node, node->kind, to);
}

/* The CPU may hold an indirect branch's packet back until the outcomes after it fill their own. */
static struct node *jump_deferred(struct graph_walk *walk, struct node *node)
{
    const struct packet packet = packets_next(&walk->packets);
    if (packet.kind != PACKET_TARGET || !packet.value)
        return give_up(walk);
    return jump(walk, node, packet.value);
}

/* The call may have been another process's, or in code that has changed since. */
static ALWAYS_INLINE struct node *return_to(struct graph_walk *walk, const struct node *node,
                                            struct node *to)
{
    if (to->region != node->region &&
        UNLIKELY(!region_applies(to->region, walk->log, walk->packets.mode)))
        to = find(walk, to->ip);
    return go(walk, node, FLOW_RETURN, to);
}

static ALWAYS_INLINE struct node *follow_outcomes(struct graph_walk *walk, struct node *node,
                                                  uint64_t outcomes)
{
    node = run_to_decision(walk, node);
    if (UNLIKELY(node->kind < FLOW_CONDITION))
        return refuse(walk, node);
    node = take_time(walk, node);
    for (;;) {
        while (node->kind == NODE_LOCAL_CONDITION) {
            node = node->next[outcomes >> 63];
            if ((outcomes <<= 1) == NO_OUTCOMES)
                return node;
        }
        if (needs_no_packet(node)) {
            node = run_to_decision(walk, node);
            if (UNLIKELY(needs_no_packet(node)))
                return give_up(walk);
            continue;
        }
        if (node->kind == FLOW_RETURN) {
            if (UNLIKELY(!(outcomes >> 63)))
                return give_up(walk);
            struct node *to = (struct node *)return_stack_pop(&walk->attempt->returns);
            if (UNLIKELY(!to))
                return lose_way(walk, FAULT_NO_CALL);
            node = return_to(walk, node, to);
        } else if (node->kind == FLOW_CONDITION) {
            node = go(walk, node, FLOW_CONDITION, node->next[outcomes >> 63]);
        } else if (takes_target(node)) {
            if (!(node = jump_deferred(walk, node)))
                return NULL;
            continue;
        } else {
            return node->kind == FLOW_MISSING ? lose_way(walk, FAULT_NO_CODE) : give_up(walk);
        }
        if ((outcomes <<= 1) == NO_OUTCOMES)
            return node;
    }
}

static ALWAYS_INLINE struct node *follow_target(struct graph_walk *walk, struct node *node,
                                                uint64_t ip)
{
    node = run_to_decision(walk, node);
    return LIKELY(takes_target(node) && ip) ? jump(walk, node, ip) : refuse(walk, node);
}

/* Up to the instruction at `ip`, which has yet to run. False if it takes a packet to get there. */
static bool run_to(struct graph_walk *walk, struct node **node, uint64_t ip)
{
    for (int steps = 0; steps < STEPS_WITHOUT_PACKET_LIMIT; steps++) {
        *node = graph_enter(walk->graph, walk->log, *node);
        if (node_has_instruction(*node, walk->log->cache, ip))
            return true;
        if (!needs_no_packet(*node))
            break;
        *node = step(walk, *node);
    }
    return false;
}

/* `ip` is where an address filter stopped the trace, which even a direct branch may reach. */
static struct node *disable(struct graph_walk *walk, struct node *node, uint64_t ip)
{
    for (int steps = 0; needs_no_packet(node) && steps < STEPS_WITHOUT_PACKET_LIMIT; steps++) {
        if (ip && (node->kind == FLOW_CALL || node->kind == FLOW_JUMP) && node->next[1]->ip == ip)
            break;
        node = step(walk, node);
    }
    if (node->kind < FLOW_JUMP || (!ip && node->kind < FLOW_CONDITION))
        return refuse(walk, node);
    branch_log_time(walk->log, walk->packets.timing.tsc);
    log_last_instruction(walk->log, node->kind, node->last_ip);
    return NULL;
}

static struct node *follow_write(struct graph_walk *walk, struct node *node, uint64_t value)
{
    for (int steps = 0; node->kind != FLOW_WRITE; steps++) {
        if (!needs_no_packet(node) || steps == STEPS_WITHOUT_PACKET_LIMIT)
            return refuse(walk, node);
        node = step(walk, node);
    }
    branch_log_time(walk->log, walk->packets.timing.tsc);
    branch_log_ptwrite(walk->log, value);
    return step(walk, node);
}

static struct node *follow_place(struct graph_walk *walk, struct node *node, uint64_t ip)
{
    if (!walk->awaits_place)
        return node;
    walk->awaits_place = false;
    if (!run_to(walk, &node, ip)) {
        branch_log_transaction(walk->log, walk->opens_transaction);
        return refuse(walk, node);
    }
    branch_log_transaction(walk->log, walk->opens_transaction);
    return find(walk, ip);
}

static struct node *follow_while_on(struct graph_walk *walk, struct node *node,
                                    struct packet packet)
{
    switch (packet.kind) {
    case PACKET_DISABLE:
        return disable(walk, node, packet.value);
    case PACKET_SOURCE:
        if (!packet.value || !run_to(walk, &node, packet.value))
            return refuse(walk, node);
        walk->source_ip = packet.value;
        return NULL;
    case PACKET_BOUND_IP:
        return follow_place(walk, node, packet.value);
    case PACKET_TRANSACTION:
        walk->aborted = packet.value & TRANSACTION_ABORTED;
        walk->awaits_place = !walk->aborted;
        walk->opens_transaction = packet.value & TRANSACTION_OPEN;
        return node;
    case PACKET_WRITE:
        return follow_write(walk, node, packet.value);
    default:
        return give_up(walk);
    }
}

/* The packet after an interrupt's FUP. */
static struct node *interrupt(struct graph_walk *walk, struct packet packet)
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
        return NULL;
    }
    if (packet.kind != PACKET_TARGET || !packet.value)
        return give_up(walk);
    struct node *to = find(walk, packet.value);
    branch_log_put(log, kind, from, to->ip, to->function, to->flags);
    return to;
}

static struct node *follow_while_off(struct graph_walk *walk, struct packet packet)
{
    if (packet.kind == PACKET_TRANSACTION) {
        branch_log_transaction(walk->log, packet.value & TRANSACTION_OPEN);
        return NULL;
    }
    const bool resumes = packet.kind == PACKET_BOUND_IP && walk->after_overflow;
    if ((!resumes && packet.kind != PACKET_ENABLE) || !packet.value)
        return packet.kind == PACKET_WRITE || packet.kind == PACKET_BOUND_IP ? NULL : give_up(walk);
    walk->after_overflow = false;
    branch_log_time(walk->log, walk->packets.timing.tsc);
    branch_log_start(walk->log, resumes ? BRANCH_SYNC : BRANCH_START, packet.value);
    return find(walk, packet.value);
}

static struct node *follow_rare(struct graph_walk *walk, struct node *node, struct packet packet)
{
    if (packet.kind == PACKET_RATIO) {
        branch_log_ratio(walk->log, (uint8_t)packet.value);
        return node;
    }
    if (packet.kind == PACKET_OVERFLOW) {
        log_overflow(walk->attempt);
        walk->after_overflow = true;
        walk->aborted = walk->awaits_place = false;
        walk->source_ip = 0;
        return NULL;
    }
    if (node)
        return follow_while_on(walk, node, packet);
    return walk->source_ip ? interrupt(walk, packet) : follow_while_off(walk, packet);
}

/* After the last packet only the next PSB proves how far the thread went: up to its address. */
static void finish(struct graph_walk *walk, struct node *node)
{
    const uint64_t stop_ip = walk->log->segment->stop_ip;
    if (node && stop_ip && !run_to(walk, &node, stop_ip))
        refuse(walk, node);
}

static uint64_t address_of_node(uintptr_t entry)
{
    return ((const struct node *)entry)->ip;
}

void graph_engine_decode(struct attempt *attempt, struct graph *graph)
{
    attempt->address_of = address_of_node;
    uint64_t ip = 0;
    struct graph_walk walk = {attempt, attempt->log, graph,
                              .packets = read_psb_header(attempt, &ip)};
    struct node *node = NULL;
    if (ip) {
        branch_log_start(walk.log, BRANCH_SYNC, ip);
        node = find(&walk, ip);
    }
    while (node || !attempt->mismatches) {
        const struct packet packet = packets_next(&walk.packets);
        if (packet.kind == PACKET_OUTCOMES && LIKELY(node)) {
            node = follow_outcomes(&walk, node, packet.value);
        } else if (packet.kind == PACKET_TARGET && LIKELY(node)) {
            node = follow_target(&walk, node, packet.value);
        } else if (packet.kind < PACKET_CUT) {
            node = follow_rare(&walk, node, packet);
        } else {
            finish(&walk, node);
            return;
        }
    }
}

/*
 * libipt gives blocks of instructions that end at each branch, and events between them. A block
 * does not say where its branch went, so the branch waits for the next block or event to tell.
 *
 * libipt can start only at a PSB, and has one rule for its return stack. So our own reader follows
 * it from packet to packet, which also gives the time. Where libipt has to go on from another
 * address, it gets the rest of the segment behind a PSB that is made up for the purpose.
 */
#include "pt/events.h"
#include "pt/splice.h"

#include <intel-pt.h>

/* Our own status beside libipt's: decoding has to restart at another address. */
#define STATUS_RESTART (-0x1000)

struct block_walk {
    struct attempt *attempt;
    struct branch_log *log;
    struct pt_block_decoder *decoder;
    struct packets packets;
    uint64_t outcomes;
    uint32_t shared_returns; /* top entries on which libipt's return stack and ours agree */
    uint32_t blocks_without_packet;
    uint64_t lap_ip;   /* the end of a block without a packet, for finding loops */
    uint32_t runaways; /* how often such blocks passed their limit or looped */
    bool aborted;      /* the next asynchronous branch is that of a transaction's abort */

    /* The instruction that waits for its successor, unless `last_ip` is 0. */
    uint64_t last_ip;
    struct pt_instruction last;
    uint64_t expected_ip; /* that successor by our own reading, for when libipt never tells */
};

static int read_code(uint8_t *buffer, size_t size_bytes, const struct pt_asid *asid, uint64_t ip,
                     void *context)
{
    (void)asid;
    const size_t read_bytes = branch_log_read(context, ip, buffer, size_bytes);
    return read_bytes ? (int)read_bytes : -pte_nomap;
}

static struct pt_instruction instruction_at(const struct block_walk *walk, uint64_t ip,
                                            enum code_mode mode)
{
    uint8_t code[INSTRUCTION_MAX_BYTES];
    return instruction_read(code, branch_log_read(walk->log, ip, code, sizeof(code)), ip, mode);
}

/* The next packet that a branch or an event takes. libipt reports the others by itself. */
static struct packet peek(struct block_walk *walk)
{
    for (;;) {
        const struct packet packet = packets_next(&walk->packets);
        if (packet.kind != PACKET_RATIO && packet.kind != PACKET_TRANSACTION &&
            packet.kind != PACKET_BOUND_IP && packet.kind != PACKET_HEADER_END) {
            packets_unread(&walk->packets);
            return packet;
        }
    }
}

static void note_progress(struct block_walk *walk)
{
    walk->blocks_without_packet = 0;
    walk->lap_ip = 0;
}

static uint64_t take_packet(struct block_walk *walk)
{
    const struct packet packet = packets_next(&walk->packets);
    branch_log_time(walk->log, walk->packets.timing.tsc);
    note_progress(walk);
    return packet.value;
}

/* Takes the last packet of an event that libipt has reported. */
static void catch_up(struct block_walk *walk, enum packet_kind kind)
{
    struct packet packet;
    while ((packet = peek(walk)).kind != kind && packet.kind < PACKET_BAD)
        packets_next(&walk->packets);
    if (packet.kind == kind && kind != PACKET_OVERFLOW)
        take_packet(walk);
    else if (packet.kind == kind)
        packets_next(&walk->packets); /* a gap starts at the last time that is known */
    walk->outcomes = NO_OUTCOMES;
}

static bool has_outcome(struct block_walk *walk)
{
    if (walk->outcomes == NO_OUTCOMES && peek(walk).kind == PACKET_OUTCOMES)
        walk->outcomes = take_packet(walk);
    return walk->outcomes != NO_OUTCOMES;
}

static bool take_outcome(struct block_walk *walk)
{
    const bool taken = walk->outcomes >> 63;
    walk->outcomes <<= 1;
    note_progress(walk);
    return taken;
}

static void arrive(struct block_walk *walk, uint64_t ip)
{
    struct branch_log *log = walk->log;
    const enum flow_kind flow = walk->last.flow;
    const uint64_t from = walk->last_ip;
    walk->last_ip = 0;
    if (!from || !ip || !log->tracing)
        return;
    if (leaves_return_address(flow, walk->last.next_ip, ip)) {
        return_stack_push(&walk->attempt->returns, walk->last.next_ip);
        walk->shared_returns++;
    }
    if (branch_kind_of(flow) != BRANCH_JUMP || !code_range_holds(&log->range, ip))
        branch_log_add(log, branch_kind_of(flow), from, ip, branch_flags_of(flow));
}

/* Code may fall through into the next function. */
static void run_through(struct block_walk *walk, uint64_t ip, uint64_t last_ip, enum code_mode mode)
{
    while (ip < last_ip && !code_range_holds(&walk->log->range, last_ip)) {
        walk->last = instruction_at(walk, ip, mode);
        if (walk->last.flow <= FLOW_INVALID)
            return;
        walk->last_ip = ip;
        ip = walk->last.next_ip;
        arrive(walk, ip);
    }
}

/* With errata, tracing resumes at some later packet than the FUP that should follow at once. */
static void resume_after_overflow(struct block_walk *walk, uint64_t ip)
{
    struct packets trial = walk->packets;
    struct packet packet;
    do
        packet = packets_next(&trial);
    while (packet.kind < PACKET_BAD && (packet.kind == PACKET_OUTCOMES || packet.value != ip));
    if (packet.kind < PACKET_BAD)
        walk->packets = trial;
    branch_log_time(walk->log, walk->packets.timing.tsc);
    branch_log_start(walk->log, BRANCH_SYNC, ip);
}

static void overflow(struct block_walk *walk, const struct pt_event *event)
{
    arrive(walk, walk->expected_ip);
    catch_up(walk, PACKET_OVERFLOW);
    log_overflow(walk->attempt);
    walk->shared_returns = 0;
    walk->aborted = false;
    if (!event->ip_suppressed)
        resume_after_overflow(walk, event->variant.overflow.ip);
}

static void interrupt(struct block_walk *walk, uint64_t from, uint64_t to)
{
    const enum branch_kind kind = walk->aborted ? BRANCH_ABORT : BRANCH_INTERRUPT;
    walk->aborted = false;
    arrive(walk, from);
    catch_up(walk, to ? PACKET_TARGET : PACKET_DISABLE);
    if (walk->log->tracing)
        branch_log_add(walk->log, to ? kind : BRANCH_STOP, from, to, 0);
}

static void handle_event(struct block_walk *walk, const struct pt_event *event)
{
    struct branch_log *log = walk->log;
    /* From 2.1 on, libipt also says at a PSB whether tracing is on. No packet goes with that. */
    if (event->status_update && (event->type == ptev_enabled || event->type == ptev_disabled))
        return;
    switch (event->type) {
    case ptev_enabled:
        catch_up(walk, PACKET_ENABLE);
        branch_log_start(log, BRANCH_START, event->variant.enabled.ip);
        break;
    case ptev_disabled:
        catch_up(walk, PACKET_DISABLE);
        log_last_instruction(log, walk->last_ip ? walk->last.flow : FLOW_NEXT, walk->last_ip);
        walk->last_ip = 0;
        break;
    case ptev_async_disabled:
        interrupt(walk, event->variant.async_disabled.at, 0);
        break;
    case ptev_async_branch:
        interrupt(walk, event->variant.async_branch.from, event->variant.async_branch.to);
        break;
    case ptev_overflow:
        overflow(walk, event);
        break;
    case ptev_tsx:
        if (!event->ip_suppressed)
            arrive(walk, event->variant.tsx.ip);
        walk->aborted = event->variant.tsx.aborted && !event->ip_suppressed;
        branch_log_transaction(log, event->variant.tsx.speculative);
        break;
    case ptev_ptwrite:
        catch_up(walk, PACKET_WRITE);
        branch_log_ptwrite(log, event->variant.ptwrite.payload);
        break;
    case ptev_cbr:
        arrive(walk, walk->expected_ip);
        branch_log_ratio(log, (uint8_t)event->variant.cbr.ratio);
        break;
    default:
        break;
    }
}

static int next_event(struct block_walk *walk)
{
    struct pt_event event;
    const int status = pt_blk_event(walk->decoder, &event, sizeof(event));
    walk->lap_ip = 0;
    if (status >= 0)
        handle_event(walk, &event);
    return status;
}

static int follow_compressed_return(struct block_walk *walk, int status)
{
    if (!take_outcome(walk))
        return -pte_bad_retcomp;
    walk->expected_ip = return_stack_pop(&walk->attempt->returns);
    if (!walk->expected_ip)
        return -pte_retstack_empty;
    if (!walk->shared_returns)
        return STATUS_RESTART;
    walk->shared_returns--;
    return status;
}

/*
 * Counts the block that ends at `ip`. A walk that is back there with no packet or event in between
 * will never leave. `lap_ip` moves at each power of two, as in Brent's cycle detection.
 */
static bool runs_away(struct block_walk *walk, uint64_t ip)
{
    const uint32_t count = ++walk->blocks_without_packet;
    if (ip == walk->lap_ip)
        walk->blocks_without_packet = STEPS_WITHOUT_PACKET_LIMIT + 1;
    else if (walk->last.flow < FLOW_CONDITION && !(count & (count - 1)))
        walk->lap_ip = ip;
    return walk->blocks_without_packet > STEPS_WITHOUT_PACKET_LIMIT;
}

/* Takes the packet that libipt took for the last instruction. Without one, tracing stops there. */
static int follow_last(struct block_walk *walk, uint64_t ip, int status)
{
    const struct pt_instruction *last = &walk->last;
    struct return_stack *returns = &walk->attempt->returns;
    walk->expected_ip = 0;
    if (last->flow == FLOW_RETURN && has_outcome(walk))
        return follow_compressed_return(walk, status);
    if (status < 0)
        return status;
    if (last->flow < FLOW_CONDITION) {
        walk->expected_ip = last->flow >= FLOW_JUMP ? last->target : last->next_ip;
    } else if (has_outcome(walk) && last->flow == FLOW_CONDITION) {
        walk->expected_ip = take_outcome(walk) ? last->target : last->next_ip;
    } else if (peek(walk).kind == PACKET_TARGET) {
        walk->expected_ip = take_packet(walk);
        if (last->flow == FLOW_RETURN) {
            const uint32_t count = returns->count;
            return_stack_pass(returns, return_stack_top(returns) == walk->expected_ip);
            walk->shared_returns = returns->count == count ? walk->shared_returns : 0;
        }
        if (last->flow == FLOW_RESUME && walk->attempt->user_returns.count) {
            resume_returns(walk->attempt, walk->expected_ip);
            walk->shared_returns = 0;
        }
    }
    return runs_away(walk, ip) ? -pte_bad_query : status;
}

static enum code_mode mode_of(const struct pt_block *block)
{
    return block->mode == ptem_64bit   ? MODE_64_BIT
           : block->mode == ptem_32bit ? MODE_32_BIT
                                       : MODE_16_BIT;
}

/* After the last packet only the next PSB proves how far the thread went: up to its address. */
static int next_block(struct block_walk *walk)
{
    const uint64_t stop_ip = walk->log->segment->stop_ip;
    struct packets ahead = walk->packets;
    const bool after_last_packet =
        walk->outcomes == NO_OUTCOMES && packets_next(&ahead).kind >= PACKET_CUT;
    struct pt_block block;
    int status = pt_blk_next(walk->decoder, &block, sizeof(block));
    if (block.ninsn || status < 0)
        arrive(walk, block.ninsn ? block.ip : walk->expected_ip);
    if (after_last_packet && (!stop_ip || !walk->log->tracing || stop_ip == block.ip))
        return -pte_eos;
    if (!block.ninsn)
        return status;
    const bool stops = after_last_packet && block.ip < stop_ip && stop_ip <= block.end_ip;
    run_through(walk, block.ip, stops ? stop_ip : block.end_ip, mode_of(&block));
    if (stops)
        return -pte_eos;
    walk->last = instruction_at(walk, block.end_ip, mode_of(&block));
    status = follow_last(walk, block.end_ip,
                         after_last_packet && status == -pte_eos ? -pte_bad_query : status);
    walk->last_ip = status >= 0 || status == STATUS_RESTART ? block.end_ip : 0;
    return status;
}

static enum fault fault_of(int status)
{
    switch (pt_errcode(status)) {
    case pte_nomap:
        return FAULT_NO_CODE;
    case pte_retstack_empty:
        return FAULT_NO_CALL;
    case pte_bad_insn:
        return FAULT_INSTRUCTION;
    case pte_bad_opc:
    case pte_bad_packet:
    case pte_bad_context:
    case pte_nosync:
        return FAULT_PACKET;
    default:
        return FAULT_MISMATCH;
    }
}

/* Runs libipt up to its first error. `start_ip` is to be logged, if libipt finds tracing on. */
static int run_libipt(struct block_walk *walk, const uint8_t *begin, const uint8_t *end,
                      uint64_t start_ip)
{
    struct pt_config config = *walk->attempt->config;
    config.begin = (uint8_t *)begin; /* only the encoder writes to it */
    config.end = (uint8_t *)end;
    config.flags.variant.block.end_on_call = 1;
    config.flags.variant.block.end_on_jump = 1;
    walk->decoder = pt_blk_alloc_decoder(&config);
    if (!walk->decoder)
        out_of_memory();
    pt_image_set_callback(pt_blk_get_image(walk->decoder), read_code, walk->log);
    int status = pt_blk_sync_set(walk->decoder, 0);
    if (start_ip && status >= 0 && !(status & pts_ip_suppressed))
        branch_log_start(walk->log, BRANCH_SYNC, start_ip);
    while (status >= 0)
        status = status & pts_event_pending ? next_event(walk) : next_block(walk);
    pt_blk_free_decoder(walk->decoder);
    return status;
}

/* Where libipt is to go on after it stopped with `status`, or 0. */
static uint64_t find_restart(struct block_walk *walk, int status)
{
    arrive(walk, walk->expected_ip);
    walk->runaways += walk->blocks_without_packet > STEPS_WITHOUT_PACKET_LIMIT;
    note_progress(walk);
    walk->shared_returns = 0;
    walk->aborted = false;
    if (status == -pte_eos)
        return 0;
    if (status == STATUS_RESTART)
        return walk->expected_ip;
    /* An overflow that libipt finds no end to is still an overflow, and recover says so. */
    if (status == -pte_bad_context && peek(walk).kind == PACKET_OVERFLOW)
        walk->attempt->missed_calls = true;
    else
        log_fault(walk->attempt, fault_of(status));
    walk->outcomes = NO_OUTCOMES;
    return walk->runaways < RUNAWAY_LIMIT ? recover(walk->attempt, &walk->packets) : 0;
}

void block_engine_decode(struct attempt *attempt)
{
    const struct pt_segment *segment = attempt->log->segment;
    uint64_t ip = 0;
    struct block_walk walk = {attempt, attempt->log, .packets = read_psb_header(attempt, &ip),
                              .outcomes = NO_OUTCOMES};
    struct buffer copy = {0};
    int status = run_libipt(&walk, segment->bytes, segment->bytes + segment->size_bytes, ip);
    while ((ip = find_restart(&walk, status))) {
        const uint8_t *begin =
            splice_segment(&copy, &walk.packets, ip, walk.outcomes, attempt->log->transaction_flag);
        status = run_libipt(&walk, begin, copy.items + copy.count, 0);
    }
    vec_fini(&copy);
}

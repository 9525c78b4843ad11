#include "pt/events.h"

#include <intel-pt.h>

static bool take_status(struct branch_log *log, struct packet packet)
{
    if (packet.kind == PACKET_TRANSACTION)
        branch_log_transaction(log, packet.value & TRANSACTION_OPEN);
    else if (packet.kind == PACKET_RATIO)
        branch_log_ratio(log, (uint8_t)packet.value);
    return packet.kind == PACKET_TRANSACTION || packet.kind == PACKET_RATIO;
}

struct packets read_psb_header(struct attempt *attempt, uint64_t *ip)
{
    struct branch_log *log = attempt->log;
    struct packets packets =
        packets_of(log->segment, &log->inputs->data->setup, &attempt->config->errata);
    *ip = 0;
    while (packets.in_header) {
        const struct packet packet = packets_next(&packets);
        if (packet.kind == PACKET_SOURCE) {
            *ip = packet.value;
        } else if (packet.kind != PACKET_HEADER_END && !take_status(log, packet)) {
            packets_unread(&packets);
            packets.in_header = false;
        }
    }
    return packets;
}

void log_last_instruction(struct branch_log *log, enum flow_kind flow, uint64_t ip)
{
    const enum branch_kind kind = branch_kind_of(flow);
    if (log->tracing && kind != BRANCH_JUMP && kind != BRANCH_INTERRUPT)
        branch_log_add(log, kind, ip, 0, branch_flags_of(flow));
    if (log->tracing)
        branch_log_add(log, BRANCH_STOP, 0, 0, 0);
}

static bool is_in_kernel(const struct branch_log *log)
{
    const struct branch *last = vec_last(&log->list.branches);
    while (last->kind > BRANCH_SYNC && last->kind != BRANCH_ABORT)
        last--;
    return is_kernel_address(last->to);
}

/* The kernel's calls and returns balance, so the CPU goes on compressing against the user's. */
static void set_user_returns_aside(struct attempt *attempt)
{
    if (!attempt->log->tracing || attempt->user_returns.count || !is_in_kernel(attempt->log))
        return;
    struct return_stack *kept = &attempt->user_returns;
    *kept = attempt->returns;
    attempt->user_thread = vec_last(&attempt->log->list.runs)->thread;
    while (is_kernel_address(return_stack_top(kept)))
        return_stack_pop(kept);
}

void resume_returns(struct attempt *attempt, uint64_t ip)
{
    const struct branch_log *log = attempt->log;
    if (!attempt->user_returns.count || is_kernel_address(ip))
        return;
    if (log->tracing && vec_last(&log->list.runs)->thread == attempt->user_thread)
        attempt->returns = attempt->user_returns;
    attempt->user_returns.count = 0;
}

void log_overflow(struct attempt *attempt)
{
    attempt->user_returns.count = 0;
    branch_log_break(attempt->log, BREAK_LOSS, "PT overflow");
    attempt->returns.count = 0;
}

void log_fault(struct attempt *attempt, enum fault fault)
{
    static const char *const REASONS[] = {
        [FAULT_NO_CODE] = "PT decode error: the code is not in the recording",
        [FAULT_NO_CALL] = "PT decode error: a return's call lies before a gap",
        [FAULT_INSTRUCTION] = "PT decode error: unknown instruction",
        [FAULT_PACKET] = "PT decode error: bad packet",
        [FAULT_MISMATCH] = "PT decode error: the trace does not match the code",
    };
    if (fault == FAULT_NO_CALL && !attempt->missed_calls)
        fault = FAULT_MISMATCH;
    set_user_returns_aside(attempt);
    branch_log_break(attempt->log, BREAK_ERROR, REASONS[fault]);
    attempt->mismatches += fault > FAULT_NO_CALL;
    attempt->missed_calls = true;
    attempt->returns.count = 0;
}

/* Bytes after a bad packet only seem to be packets, until one holds an address with code at it. */
static bool skip_damage(struct packets *packets, const struct branch_log *log)
{
    for (;;) {
        packets_find_whole_address(packets);
        struct packets trial = *packets;
        const struct packet packet = packets_next(&trial);
        if (packet.kind >= PACKET_CUT)
            return false;
        if (branch_log_would_have_code(log, packet.value))
            return true;
    }
}

static bool try_address(const struct packets *packets, struct branch_log *log, struct packet packet)
{
    branch_log_time(log, packets->timing.tsc);
    if (packets->mode == MODE_UNKNOWN || !branch_log_would_have_code(log, packet.value))
        return false;
    branch_log_start(log, packet.kind == PACKET_ENABLE ? BRANCH_START : BRANCH_SYNC, packet.value);
    return true;
}

/* An interrupt's FUP is passed over: the packet after it says where the thread goes. */
uint64_t recover(struct attempt *attempt, struct packets *packets)
{
    struct branch_log *log = attempt->log;
    for (;;) {
        const struct packet packet = packets_next(packets);
        switch (packet.kind) {
        case PACKET_TARGET:
        case PACKET_ENABLE:
            try_address(packets, log, packet);
            resume_returns(attempt, packet.value);
            if (log->tracing)
                return packet.value;
            break;
        case PACKET_OVERFLOW:
            log_overflow(attempt);
            break;
        case PACKET_BOUND_IP:
            if (!packets_bound_ip_is_past(packets) && try_address(packets, log, packet))
                return packet.value;
            break;
        case PACKET_BAD:
            if (!skip_damage(packets, log))
                return 0;
            break;
        case PACKET_CUT:
        case PACKET_END:
            return 0;
        default:
            take_status(log, packet);
            break;
        }
    }
}

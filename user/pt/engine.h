/* The two ways to follow a segment's packets through the code. They give the same branches. */
#pragma once

#include "pt/graph_view.h"
#include "pt/return_stack.h"

/* Direct branches need no packet, so wrong code or `jmp .` could be followed for ever. */
#define STEPS_WITHOUT_PACKET_LIMIT 4096
/* Each time costs that many branches for a few bytes, so after these a segment is given up. */
#define RUNAWAY_LIMIT 8

struct pt_config;

/* One try at a segment, between branch_log_begin and branch_log_end. */
struct attempt {
    struct branch_log *log;
    const struct pt_config *config; /* from cpu_config */
    struct return_stack returns;
    uint32_t mismatches; /* how often packets and code disagreed */
    bool missed_calls;   /* packets have been skipped, so returns may lack their calls */
    struct return_stack user_returns; /* set aside at a fault in the kernel, for `user_thread` */
    thread_id user_thread;
};

/* libipt's block decoder: the reference. It knows the errata, and goes on after a mismatch. */
void block_engine_decode(struct attempt *attempt);

/* Walks the cached graph, and gives up at the first mismatch. */
void graph_engine_decode(struct attempt *attempt, struct graph_view *view);

/* What an instruction of that flow is logged as, unless it is a jump within its function. */
static inline enum branch_kind branch_kind_of(enum flow_kind flow)
{
    switch (flow) {
    case FLOW_CALL:
    case FLOW_INDIRECT_CALL:
        return BRANCH_CALL;
    case FLOW_RETURN:
    case FLOW_RESUME:
        return BRANCH_RETURN;
    case FLOW_SYSCALL:
        return BRANCH_SYSCALL;
    case FLOW_TRAP:
        return BRANCH_INTERRUPT;
    default:
        return BRANCH_JUMP;
    }
}

static inline uint8_t branch_flags_of(enum flow_kind flow)
{
    if (flow == FLOW_RESUME)
        return BRANCH_RESUMES;
    return branch_kind_of(flow) == BRANCH_JUMP && flow != FLOW_INDIRECT_JUMP ? BRANCH_DIRECT : 0;
}

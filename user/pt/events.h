/* What both engines do around the flow of instructions: start, stop, fail and resynchronise. */
#pragma once

#include "pt/engine.h"

enum fault {
    FAULT_NO_CODE,
    FAULT_NO_CALL, /* for a compressed return */
    FAULT_INSTRUCTION,
    FAULT_PACKET,
    FAULT_MISMATCH,
};

/* The segment's packets after its header. `ip` is where the thread is, or 0 if tracing is off. */
struct packets read_psb_header(struct attempt *attempt, uint64_t *ip);

/* Tracing stops with the instruction at `ip`. */
void log_last_instruction(struct branch_log *log, enum flow_kind flow, uint64_t ip);
/* At the target of an iret or a sysret: the user's calls outlast a fault in the kernel. */
void resume_returns(struct attempt *attempt, uint64_t ip);
void log_overflow(struct attempt *attempt);
/* Logs a gap, and counts a mismatch unless missing code explains the fault. */
void log_fault(struct attempt *attempt, enum fault fault);

/*
 * Reads on to the next address at which there is code, and starts the log there. Gives 0 if the
 * segment has none.
 */
uint64_t recover(struct attempt *attempt, struct packets *packets);

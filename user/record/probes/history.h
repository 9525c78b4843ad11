/*
 * The latest probe hits. While a thread passes a breakpoint its ip is at times not where its
 * stack says it is, and the hits around that moment tell where it really was.
 */
#pragma once

#include "base/map.h"
#include "symbols/unwind/unwind.h"

#define PROBE_HISTORY_LENGTH (1U << 17)

struct past_hit {
    uint64_t time_ns;
    uint64_t ip;
    uint64_t sp;
    uint32_t tid;
    uint8_t size_bytes; /* of the instruction */
};

/* Zero-initialised is empty. Large. */
struct probe_history {
    struct past_hit hits[PROBE_HISTORY_LENGTH];
    uint64_t count;
    struct map addresses;  /* the set of addresses that were ever hit */
    struct map step_pages; /* by pid */
};

/* A thread's hits must come in order. `step_page` may be 0. */
void probe_history_add(struct probe_history *history, const struct past_hit *hit, uint32_t pid,
                       uint64_t step_page);
/* The ip to unwind from, for registers that were taken at `time_ns`. */
uint64_t probe_history_true_ip(const struct probe_history *history, uint32_t pid, uint32_t tid,
                               uint64_t time_ns, const struct unwind_registers *registers);
void probe_history_fini(struct probe_history *history);

/* What a recording says about the target, as a value for the writers. */
#pragma once

#include "analysis/fired.h"
#include "analysis/latency.h"
#include "analysis/outliers.h"
#include "analysis/probed.h"
#include "analysis/summary.h"
#include "spans/spans.h"

struct report_options {
    uint64_t min_stall_ns; /* shorter stalls, waits and syscalls are not listed */
    uint32_t top;          /* the length of each list, at most */
};

enum call_source {
    CALL_SOURCE_NONE,
    CALL_SOURCE_SAMPLES,
    CALL_SOURCE_INTEL_PT,
};

struct slow_syscall {
    const struct syscall *syscall;
    struct thread_totals during; /* how its thread spent the call */
};

struct report {
    const struct model *model;
    struct report_options options;
    enum call_source call_source;   /* these three are for the caller to fill in: */
    uint64_t pt_since_ns;           /* every PT ring reaches back so far; 0 without PT */
    struct call_counts call_counts; /* from timeline_write or exact_stacks_generate */
    uint64_t lost_perf_records;
    VEC(struct thread_totals) threads;      /* the targets, by pid, tid and start */
    VEC(struct queue_wait) queue_waits;     /* longest first */
    VEC(struct slow_syscall) slow_syscalls; /* longest first; only those seen whole */
    struct ledger *ledger;
    struct stalls stalls; /* all of them */
    struct summary summary;
    struct latency latency;
    struct outliers runs;
    struct outliers unusual_waits;
    struct probed_functions probed;
    VEC(struct fired) fired;
    struct stack_table exact_stacks; /* see exact_stacks.h */
};

/* The model is borrowed for the report's life. */
struct report *report_new(const struct model *model, const struct report_options *options);
void report_free(struct report *report);

/*
 * What a recording says about its targets. A report is a value: it points into nothing but its own
 * store, so it outlives the recording, and the writers only read it. docs/report.md has the meaning
 * of each member.
 */
#pragma once

#include "report/endpoints.h"
#include "report/services.h"
#include "trace/event.h"
#include "trace/wall_clock.h"

/* Below 10 us, 100 us, 1 ms, 10 ms and 100 ms; and the rest. */
#define LATENCY_DECADES 6

struct report_options {
    uint64_t min_stall_ns; /* shorter stalls, waits and syscalls are not listed */
    uint32_t top;          /* the length of each list, at most */
    bool is_for_text_only; /* so no waits or paths are profiled, which is quicker */
    bool needs_all_calls;  /* the profile is worth decoding a long trace of Intel PT for */
};

enum call_source {
    CALL_SOURCE_NONE,
    CALL_SOURCE_SAMPLES,
    CALL_SOURCE_INTEL_PT,
};

/* Merging adds these up, member by member. */
struct report_counts {
    uint64_t kernel_events;
    uint64_t switches;
    uint64_t samples;
    uint64_t target_ticks;
    uint64_t calls;
    uint64_t pt_bytes;
    uint64_t pt_skipped_bytes;
    uint64_t decode_errors;
    uint64_t lost_kernel_events;
    uint64_t lost_samples;
    uint64_t lost_pt_gaps;
    uint64_t lost_perf_records;
    uint64_t lost_probe_hits;
    uint64_t stalls;
    uint64_t stalled_ns;
    uint64_t tracer_cpu_ns;
    uint64_t tracer_stalled_ns; /* for which it held targets up; no part of any stall */
    uint64_t latency_decades[LATENCY_DECADES];
};

struct report_gap {
    enum lost_kind what;
    uint16_t cpu;
    struct window window;
    uint64_t count;
};

struct report_thread {
    struct report_task task;
    uint64_t start_ns;
    bool died;
    struct state_times times;
    uint64_t syscalls;
};

struct report_queue_wait {
    struct report_task task;
    struct window window;
    uint16_t cpu; /* where it waited longest, or CPU_UNKNOWN */
    bool preempted;
};

struct report_syscall {
    struct report_task task;
    struct window window;
    const char *name;
    const char *error_name; /* NULL if the result is no error */
    int64_t result;
    struct state_times times;
};

struct culprit_total {
    struct report_culprit worst; /* its largest share of any one stall */
    uint64_t share_ns;
    uint64_t stalls;
};

struct cause_total {
    const char *cause;
    uint64_t stalled_ns;                /* of all parts with this cause */
    uint64_t longest_ns;                /* of one such part */
    uint64_t stalls;                    /* in which it is the largest part */
    const char *text;                   /* of the longest part */
    VEC(struct culprit_total) culprits; /* all of them, largest first */
};

struct report_probe {
    const char *function;
    struct histogram durations;
    uint64_t unpaired_count; /* of calls whose entry or exit was not seen */
    VEC(const struct finding *) slowest;
};

struct report_trigger {
    const char *spec;
    uint64_t time_ns;
    const struct finding *timed; /* its window is empty if nothing was timed; never NULL */
    const struct finding *stall; /* that took most of the window, or NULL */
    bool stall_says_all;
    const char *signal; /* of a crash, or NULL */
    bool has_indicator;
    uint64_t start_tsc;
    int64_t value;
    uint64_t freeze_delay_ns;
    bool has_pt;
    uint64_t pt_before_ns;
};

/* How many of the targets' ticks were in a module's functions that have no names. */
struct unnamed_module {
    const char *module;
    uint64_t ticks;
};

enum verdict_kind {
    VERDICT_NONE,
    VERDICT_STALL,
    VERDICT_RUN,
    VERDICT_WAIT,
    VERDICT_CALL,
    VERDICT_REQUEST,
    VERDICT_COMMAND,
    VERDICT_TRIGGER,
};

struct report_verdict {
    enum verdict_kind kind;
    const struct finding *finding; /* NULL with VERDICT_NONE */
    uint64_t start_ns;
    uint64_t duration_ns;
    VEC(const char *) sentences; /* the first is the headline */
    VEC(const char *) unseen;    /* sentences on what the recording cannot show */
    const char *tracer;          /* a sentence on the tracer's own share, or NULL */
};

struct report {
    struct report_options options;
    struct window window;
    enum call_source call_source;
    bool is_cut_off;
    bool has_wakeups;
    bool has_syscalls;
    bool has_waits_only; /* see struct model */
    bool has_tracer;     /* the recording tells the tracer's threads from others */
    bool lacks_times;
    bool has_services;
    bool has_goroutines; /* a target's runtime parks work without the kernel */
    const char *host;    /* these two may be NULL */
    const char *kernel;
    struct wall_clock wall_clock;
    struct report_counts counts;
    struct report_verdict verdict;

    VEC(struct report_gap) gaps;
    VEC(struct report_trigger) triggers;
    VEC(struct report_thread) threads; /* by pid, tid and start */
    struct histogram wakeup_latency;
    struct profile profile;   /* of the targets */
    struct series cpu_series; /* of their ticks, each as long as the time that it stands for */
    struct series stall_series;
    VEC(struct unnamed_module) unnamed_modules;
    /* These are ranked, longest first. */
    VEC(struct cause_total) causes;
    struct service_totals services; /* of the targets; empty unless has_services */
    VEC(const struct finding *) stalls;
    struct finding_groups stall_groups;
    struct finding_groups runs;
    struct finding_groups unusual_waits;
    struct report_endpoints endpoints;
    const struct finding *command; /* the life of a launched one that serves no requests; or NULL */
    VEC(struct report_probe) probes;
    VEC(struct report_queue_wait) queue_waits;
    VEC(struct report_syscall) slow_syscalls;

    struct report_store store;
};

/* An empty one, for the analysis or a merge to fill. */
struct report *report_new(const struct report_options *options);
/* Ranks and cuts the lists, and gives the verdict. The report does not change afterwards. */
void report_finish(struct report *report);
void report_free(struct report *report);

/* So many groups of each list have a finding, so that a small --top does not change the verdict. */
static inline size_t report_explained_groups(const struct report_options *options)
{
    return max_u64(options->top, 10);
}

void report_count_unnamed(struct report *report, const char *module, uint64_t ticks);
/* A `slow:` trigger records only the calls that fire it, which say nothing of the usual one. */
bool report_probe_has_only_hits(const struct report *report, const struct report_probe *probe);

/* The least latency in that decade. */
uint64_t latency_decade_ns(size_t decade);
/* For qsort. */
int report_compare_queue_waits(const void *left, const void *right);
int report_compare_syscalls(const void *left, const void *right);
/* The same, on pointers into report.threads. */
int report_compare_busiest_threads(const void *left, const void *right);

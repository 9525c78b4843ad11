/*
 * As much of one report as a comparison needs. It is always read from the report's JSON, so that a
 * recording and its saved report compare alike. All numbers are finite, and none is negative.
 */
#pragma once

#include "base/string_pool.h"
#include "base/vec.h"

struct summary_bucket {
    double start_ns;
    double count; /* at least 1 */
    double sum_ns;
    double typical_ns;
    double max_ns;
};

struct summary_series {
    VEC(struct summary_bucket); /* ascending, without the empty ones */
    double bucket_ns;           /* 0 if the report has no such series */
};

/* Time within the whole recording. Several may have the same cause and name. */
struct summary_share {
    const char *cause;
    const char *name;     /* of a function or culprit; "" for none */
    const char *function; /* where a culprit mostly was; else NULL */
    double time_ns;
    double samples; /* that the time is estimated from; 0 if it was measured */
};

struct summary_shares {
    VEC(struct summary_share);
};

/* A quota or other limit, in words, and the cause of the stall that it was behind. */
struct summary_limit {
    const char *cause;
    const char *text;
};

struct summary_endpoint {
    const char *source;
    const char *name;
    const char *server; /* the name of the process that answered; "" if unknown */
    double count;
    double p50_ns;
    double p99_ns;
    double sum_ns; /* 0 if the report lacks it */
    struct summary_series series;
    struct summary_shares paths;  /* all requests' time, by cause and function; may be empty */
    struct summary_shares excess; /* the slow ones' time over the median, likewise */
};

/* Zero-initialised is empty. Strings are in `strings`, and NULL only where that is said. */
struct summary {
    const char *input_name;
    const char *host; /* these three may be NULL */
    const char *kernel;
    const char *start_time;
    const char *call_source;
    double start_ns;
    double duration_ns;
    double command_ns; /* the life of a launched command that ran to its end; or 0 */
    double running_ns;
    double stalled_ns;
    double lost_count;
    bool is_cut_off;
    bool has_wakeups;
    bool has_scheduling;
    bool has_profile; /* the reports of the first versions have none, and no series */

    VEC(struct summary_endpoint) endpoints;
    struct summary_series cpu_series;
    struct summary_series stall_series;
    struct summary_shares causes;   /* running and stalled time, without functions */
    struct summary_shares profile;  /* all time but idleness, by cause and function */
    struct summary_shares callers;  /* CPU time of each function with all that it calls */
    struct summary_shares command;  /* its critical path, by cause, and by child or function */
    struct summary_shares culprits; /* of stalls */
    VEC(struct summary_limit) limits;
    struct string_pool strings;
};

void summary_fini(struct summary *summary);

/* What changed from one recording to another, and why. It is a value, which writers only read. */
#pragma once

#include "report/diff/figures.h"

/* What a subject's figures and reasons are given for. */
enum diff_unit {
    PER_REQUEST,
    PER_SECOND,
    PER_RUN,
};

/* The time of a function or culprit. */
struct diff_row {
    const char *name;
    const char *function; /* where a culprit mostly was; else NULL */
    double before_ns;
    double after_ns;
};

struct diff_rows {
    VEC(struct diff_row); /* the largest change first */
};

/* A cause whose time moved as the subject did. */
struct diff_reason {
    const char *cause;
    double before_ns;
    double after_ns;
    struct diff_rows functions;
    struct diff_row caller;    /* the innermost with most of the change; its name may be NULL */
    struct diff_rows culprits; /* the stalls that each caused, always for each second */
    const char *limit_before;  /* these two may be NULL */
    const char *limit_after;
};

/* An endpoint that both recordings have; or, where there is none, the targets as a whole. */
struct diff_subject {
    const struct summary_endpoint *before; /* both NULL for the targets */
    const struct summary_endpoint *after;
    enum diff_unit unit;
    enum diff_outcome outcome;
    struct diff_figures figures;
    size_t lead;         /* the figure that shows the outcome best */
    double before_per_s; /* requests */
    double after_per_s;
    bool explains_excess; /* the reasons cover only slow requests' time over the median */
    VEC(struct diff_reason) reasons; /* the largest change first; none without a change */
};

struct diff_endpoints {
    VEC(const struct summary_endpoint *);
};

/* Points into its summaries. Sentences are safe for a terminal; other names are as traced. */
struct comparison {
    const struct summary *before;
    const struct summary *after;
    enum diff_outcome outcome;
    double regression_percent;         /* the largest beyond noise, or 0; may be infinite */
    VEC(const char *) sentences;       /* the verdict; the first is its headline */
    VEC(const char *) caveats;         /* how the recordings differ, and what was not compared */
    VEC(struct diff_subject) subjects; /* at least one; the verdict is about the first */
    struct diff_endpoints only_before;
    struct diff_endpoints only_after;
    struct arena arena;
};

void comparison_init(struct comparison *comparison, const struct summary *before,
                     const struct summary *after);
void comparison_fini(struct comparison *comparison);

/* "request", "second" or "run". */
const char *diff_unit_name(enum diff_unit unit);

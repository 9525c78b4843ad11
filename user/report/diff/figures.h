/* A figure of two recordings, and whether its change is more than noise. */
#pragma once

#include "base/text.h"
#include "report/diff/summary.h"

#define STRETCHES 8
#define LEAST_REQUESTS 24
#define LEAST_DURATION_NS 5e8

/* In the order in which they lead a verdict. */
enum diff_outcome {
    OUTCOME_WORSE,
    OUTCOME_BETTER,
    OUTCOME_UNKNOWN,
    OUTCOME_UNCHANGED,
};

enum figure_kind {
    FIGURE_P50,
    FIGURE_MEAN,
    FIGURE_P99,
    FIGURE_COMMAND,
    FIGURE_CPU,
    FIGURE_STALLED,
};

/* What the outcome rests on. */
enum figure_basis {
    BASIS_SPREAD,       /* between the stretches of the recordings */
    BASIS_PART,         /* some stretches stand far out, and the others do not */
    BASIS_SIZE,         /* no spread is known, so only a very small or large change is judged */
    BASIS_TOO_LITTLE,   /* data */
    BASIS_TOO_UNSTEADY, /* the noise would hide a doubling */
};

struct diff_figure {
    enum figure_kind kind;
    double before_ns;
    double after_ns;
    double noise; /* a rise by up to this fraction is not believed; 0 without a spread */
    enum diff_outcome outcome;
    enum figure_basis basis;
    double before_stretches_ns[STRETCHES]; /* zeros without a spread */
    double after_stretches_ns[STRETCHES];
};

/* The first is the one that says most. */
struct diff_figures {
    struct diff_figure items[3];
    size_t count;
};

struct diff_figures figures_of_endpoint(const struct summary_endpoint *before,
                                        const struct summary_endpoint *after);
/* For recordings without requests. */
struct diff_figures figures_of_targets(const struct summary *before, const struct summary *after);

static inline bool outcome_is_change(enum diff_outcome outcome)
{
    return outcome == OUTCOME_WORSE || outcome == OUTCOME_BETTER;
}

/* "worse", "better", "cannot_tell" or "unchanged". */
const char *outcome_name(enum diff_outcome outcome);
/* As a key: "p50", "stalled". */
const char *figure_name(enum figure_kind kind);
/* For people: "p50", "stalled time". */
const char *figure_label(enum figure_kind kind);
/* "worse", "noise", "too little data". */
const char *figure_judgement(const struct diff_figure *figure);
/* Infinite for a rise from zero. */
double change_percent(double before, double after);
/* "+12%", "-3%", or "new" for a rise from zero. */
struct short_text change_text(double before, double after);
/* To the nearest, within what a signed integer holds. */
int64_t rounded(double value);
/* Of its size, without a sign. */
struct short_text amount_text(double time_ns);

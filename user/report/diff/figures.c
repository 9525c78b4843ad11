/*
 * Requests that follow each other share their fate, so their number says little about how far a
 * figure can be trusted. Instead each recording is cut into eight stretches of time, the figure is
 * taken in each, and the logarithms are compared by Welch's test. A change must also have a least
 * size, because two runs differ in ways that no single one shows.
 */
#include "report/diff/figures.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* With 7 degrees of freedom, the fewest there can be, chance passes this once in 200 times. */
#define STANDARD_ERRORS 4.0
/* A change by this factor needs no spread to be believed. */
#define PLAIN_FACTOR 2.0
/* Fewer stretches that stand out may be one burst, which can lie across two. */
#define LEAST_OUTSTANDING 3
#define LEAST_REQUESTS_FOR_P99 200

static const struct figure_rule {
    const char *name;
    const char *label;
    double least_fraction;
    double floor_ns; /* less is next to nothing, as a figure or as a change */
    double drift_ns; /* what the state of caches and idle CPUs does to a short request */
} RULES[] = {
    [FIGURE_P50] = {"p50", "p50", 0.10, 2e3, 20e3},
    [FIGURE_MEAN] = {"mean", "mean", 0.10, 2e3, 20e3},
    [FIGURE_P99] = {"p99", "p99", 0.25, 250e3, 0},
    [FIGURE_COMMAND] = {"command", "run time", 0.10, 10e6, 0},
    [FIGURE_CPU] = {"cpu", "CPU time", 0.10, 10e6, 0},
    [FIGURE_STALLED] = {"stalled", "stalled time", 0.25, 20e6, 0},
};

static double least_rise_ns(const struct figure_rule *rule, double from_ns)
{
    return fmax(fmax(rule->least_fraction * from_ns, rule->floor_ns),
                fmin(rule->drift_ns, (PLAIN_FACTOR - 1) * from_ns));
}

/* A figure of one recording. */
struct measure {
    double whole_ns;
    bool is_enough;
    bool has_stretches;
    double stretches_ns[STRETCHES];
};

/* Of the logarithms of a measure's stretches. */
struct log_spread {
    double mean;
    double variance;
    double second_highest;
    double logs[STRETCHES];
};

static int compare_descending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a < b) - (a > b);
}

/* `floor_ns` keeps what is next to nothing from swinging widely. */
static struct log_spread spread_of(const struct measure *measure, double floor_ns)
{
    struct log_spread spread = {0};
    for (size_t i = 0; i < STRETCHES; i++) {
        spread.logs[i] = log(fmax(measure->stretches_ns[i], floor_ns));
        spread.mean += spread.logs[i] / STRETCHES;
    }
    for (size_t i = 0; i < STRETCHES; i++)
        spread.variance += pow(spread.logs[i] - spread.mean, 2) / (STRETCHES - 1);
    qsort(spread.logs, STRETCHES, sizeof(*spread.logs), compare_descending);
    spread.second_highest = spread.logs[1];
    return spread;
}

static bool stands_out(const struct log_spread *high, const struct log_spread *low)
{
    return high->logs[LEAST_OUTSTANDING - 1] > low->second_highest + log(PLAIN_FACTOR);
}

static struct diff_figure judge(enum figure_kind kind, const struct measure *before,
                                const struct measure *after)
{
    const struct figure_rule *rule = &RULES[kind];
    struct diff_figure figure = {kind, before->whole_ns, after->whole_ns,
                                 .outcome = OUTCOME_UNKNOWN, .basis = BASIS_TOO_LITTLE};
    if (!before->is_enough || !after->is_enough)
        return figure;
    const bool rose = after->whole_ns > before->whole_ns;
    const struct measure *low = rose ? before : after, *high = rose ? after : before;
    const enum diff_outcome change = rose ? OUTCOME_WORSE : OUTCOME_BETTER;
    const double gap_ns = high->whole_ns - low->whole_ns;
    const bool matters = gap_ns > least_rise_ns(rule, low->whole_ns);

    if (!low->has_stretches || !high->has_stretches) {
        figure.basis = BASIS_SIZE;
        if (!matters)
            figure.outcome = OUTCOME_UNCHANGED;
        /* One burst can multiply a tail or a sum. */
        else if (high->whole_ns >= PLAIN_FACTOR * low->whole_ns && kind != FIGURE_P99 &&
                 (kind != FIGURE_STALLED || gap_ns >= 5 * rule->floor_ns))
            figure.outcome = change;
        return figure;
    }

    const struct log_spread lows = spread_of(low, rule->floor_ns),
                            highs = spread_of(high, rule->floor_ns);
    const double margin = STANDARD_ERRORS * sqrt((lows.variance + highs.variance) / STRETCHES);
    figure.noise = fmax(expm1(margin), least_rise_ns(rule, before->whole_ns) /
                                           fmax(before->whole_ns, rule->floor_ns));
    memcpy(figure.before_stretches_ns, before->stretches_ns, sizeof(before->stretches_ns));
    memcpy(figure.after_stretches_ns, after->stretches_ns, sizeof(after->stretches_ns));
    figure.basis = BASIS_SPREAD;
    figure.outcome = OUTCOME_UNCHANGED;
    if (matters && highs.mean - lows.mean > fmax(margin, log1p(rule->least_fraction)) &&
        gap_ns > expm1(margin) * low->whole_ns) {
        figure.outcome = change;
    } else if (matters && stands_out(&highs, &lows)) {
        figure.outcome = change;
        figure.basis = BASIS_PART;
    } else if (margin > log(PLAIN_FACTOR)) {
        figure.outcome = OUTCOME_UNKNOWN;
        figure.basis = BASIS_TOO_UNSTEADY;
    }
    return figure;
}

/* ---- Requests ---- */

static int compare_typical(const void *left, const void *right)
{
    const struct summary_bucket *a = left, *b = right;
    return compare_descending(&a->typical_ns, &b->typical_ns);
}

static int compare_longest(const void *left, const void *right)
{
    const struct summary_bucket *a = left, *b = right;
    return compare_descending(&a->max_ns, &b->max_ns);
}

/*
 * A series has no percentiles. For p50, each request counts as its bucket's typical one; for p99,
 * the buckets' longest requests count as the longest of all.
 */
static double figure_in(enum figure_kind kind, const struct summary_bucket *buckets, size_t count)
{
    double requests = 0, sum_ns = 0;
    for (size_t i = 0; i < count; i++) {
        requests += buckets[i].count;
        sum_ns += buckets[i].sum_ns;
    }
    if (kind == FIGURE_MEAN)
        return sum_ns / requests;
    struct summary_bucket *sorted = xcalloc(count, sizeof(*sorted));
    memcpy(sorted, buckets, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), kind == FIGURE_P50 ? compare_typical : compare_longest);
    size_t middle = 0;
    for (double above = 0; middle + 1 < count && above + sorted[middle].count < requests / 2;)
        above += sorted[middle++].count;
    const size_t tail = min_u64((uint64_t)rounded(floor(requests / 100)), count / 2);
    const double figure_ns = kind == FIGURE_P50 ? sorted[middle].typical_ns : sorted[tail].max_ns;
    free(sorted);
    return figure_ns;
}

/* Pauses in the load are left out: each stretch has as many buckets with requests. */
static struct measure measure_requests(enum figure_kind kind,
                                       const struct summary_endpoint *endpoint)
{
    const struct summary_series *series = &endpoint->series;
    struct measure measure = {
        .whole_ns = kind == FIGURE_P50   ? endpoint->p50_ns
                    : kind == FIGURE_P99 ? endpoint->p99_ns
                                         : endpoint->sum_ns / endpoint->count,
        .has_stretches = series->count >= STRETCHES,
    };
    measure.is_enough =
        endpoint->count >= (kind == FIGURE_P99 ? LEAST_REQUESTS_FOR_P99 : LEAST_REQUESTS) &&
        (measure.has_stretches || !series->count);
    for (size_t i = 0; measure.has_stretches && i < STRETCHES; i++) {
        const size_t first = i * series->count / STRETCHES;
        const size_t end = (i + 1) * series->count / STRETCHES;
        measure.stretches_ns[i] = figure_in(kind, series->items + first, end - first);
    }
    return measure;
}

struct diff_figures figures_of_endpoint(const struct summary_endpoint *before,
                                        const struct summary_endpoint *after)
{
    struct diff_figures figures = {0};
    for (enum figure_kind kind = FIGURE_P50; kind <= FIGURE_P99; kind++) {
        const struct measure earlier = measure_requests(kind, before),
                             later = measure_requests(kind, after);
        if (kind != FIGURE_MEAN || (before->sum_ns > 0 && after->sum_ns > 0))
            figures.items[figures.count++] = judge(kind, &earlier, &later);
    }
    return figures;
}

/* ---- Time for each second ---- */

static struct measure measure_rate(const struct summary *summary, double total_ns,
                                   const struct summary_series *series)
{
    const double duration_ns = fmax(summary->duration_ns, 1), stretch_ns = duration_ns / STRETCHES;
    struct measure measure = {
        .whole_ns = total_ns / duration_ns * NS_PER_S,
        .is_enough = duration_ns >= LEAST_DURATION_NS && (summary->has_scheduling || total_ns > 0),
        .has_stretches = series->bucket_ns > 0,
    };
    /* A bucket holds what began in it, and that may last into later stretches. */
    vec_foreach(bucket, series) {
        const double from_ns = fmax(bucket->start_ns - summary->start_ns, 0);
        const double length_ns = fmax(fmax(series->bucket_ns, bucket->max_ns), 1);
        for (size_t i = 0; i < STRETCHES; i++) {
            const double overlap_ns = fmin(from_ns + length_ns, (double)(i + 1) * stretch_ns) -
                                      fmax(from_ns, (double)i * stretch_ns);
            measure.stretches_ns[i] +=
                bucket->sum_ns * fmax(overlap_ns, 0) / length_ns / stretch_ns * NS_PER_S;
        }
    }
    return measure;
}

static struct diff_figures figures_of_seconds(const struct summary *before,
                                              const struct summary *after)
{
    struct diff_figures figures = {0};
    struct measure earlier = measure_rate(before, before->running_ns, &before->cpu_series),
                   later = measure_rate(after, after->running_ns, &after->cpu_series);
    figures.items[figures.count++] = judge(FIGURE_CPU, &earlier, &later);
    if (before->has_wakeups != after->has_wakeups || !before->has_scheduling ||
        !after->has_scheduling)
        return figures;
    earlier = measure_rate(before, before->stalled_ns, &before->stall_series);
    later = measure_rate(after, after->stalled_ns, &after->stall_series);
    figures.items[figures.count++] = judge(FIGURE_STALLED, &earlier, &later);
    return figures;
}

/*
 * A command that keeps more CPUs busy, and ends sooner, is no worse for it. But one that stops
 * after a set time shows a change only in what it does meanwhile.
 */
struct diff_figures figures_of_targets(const struct summary *before, const struct summary *after)
{
    const struct diff_figures seconds = figures_of_seconds(before, after);
    if (before->command_ns <= 0 || after->command_ns <= 0)
        return seconds;
    const struct diff_figure run =
        judge(FIGURE_COMMAND, &(struct measure){before->command_ns, .is_enough = true},
              &(struct measure){after->command_ns, .is_enough = true});
    for (size_t i = 0; i < seconds.count && run.outcome == OUTCOME_UNCHANGED; i++)
        if (outcome_is_change(seconds.items[i].outcome))
            return seconds;
    return (struct diff_figures){{run}, 1};
}

/* ---- In words ---- */

const char *outcome_name(enum diff_outcome outcome)
{
    static const char *const names[] = {[OUTCOME_WORSE] = "worse",
                                        [OUTCOME_BETTER] = "better",
                                        [OUTCOME_UNKNOWN] = "cannot_tell",
                                        [OUTCOME_UNCHANGED] = "unchanged"};
    return names[outcome];
}

const char *figure_name(enum figure_kind kind)
{
    return RULES[kind].name;
}

const char *figure_label(enum figure_kind kind)
{
    return RULES[kind].label;
}

const char *figure_judgement(const struct diff_figure *figure)
{
    switch (figure->basis) {
    case BASIS_TOO_LITTLE:
        return "too little data";
    case BASIS_TOO_UNSTEADY:
        return "too unsteady";
    case BASIS_PART:
        return figure->outcome == OUTCOME_WORSE ? "worse at times" : "better at times";
    case BASIS_SIZE:
    case BASIS_SPREAD:
        break;
    }
    if (outcome_is_change(figure->outcome))
        return outcome_name(figure->outcome);
    return figure->outcome == OUTCOME_UNKNOWN ? "cannot tell" : "noise";
}

double change_percent(double before, double after)
{
    if (before > 0)
        return 100 * (after - before) / before;
    return after > 0 ? INFINITY : 0;
}

int64_t rounded(double value)
{
    return llround(fmax(fmin(value, 9e18), -9e18));
}

struct short_text change_text(double before, double after)
{
    const double percent = change_percent(before, after);
    struct short_text text = {"new"};
    if (isfinite(percent))
        snprintf(text.text, sizeof(text.text), "%s%.28s%%",
                 !rounded(percent) ? ""
                 : percent > 0     ? "+"
                                   : "-",
                 text_count((uint64_t)rounded(fabs(percent))).text);
    return text;
}

struct short_text amount_text(double time_ns)
{
    const uint64_t whole_ns = (uint64_t)rounded(fabs(time_ns));
    return whole_ns ? text_duration(whole_ns) : (struct short_text){"0"};
}

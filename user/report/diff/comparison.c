#include "report/diff/comparison.h"

#include "report/diff/pairing.h"
#include "report/diff/reasons.h"
#include "report/diff/wording.h"

#include <math.h>
#include <string.h>

#define EXPLAINED_SUBJECTS 20

/* Any figure can show a change. Without one, the first decides. */
static enum diff_outcome outcome_of(const struct diff_figures *figures)
{
    enum diff_outcome outcome = figures->items[0].outcome;
    for (size_t i = 1; i < figures->count; i++)
        if (outcome_is_change(figures->items[i].outcome) && figures->items[i].outcome < outcome)
            outcome = figures->items[i].outcome;
    return outcome;
}

/* The first that has the subject's outcome, unless a later one changed twice as much. */
static size_t leading_figure(const struct diff_subject *subject)
{
    size_t lead = 0;
    double lead_size = 0;
    for (size_t i = 0; i < subject->figures.count && outcome_is_change(subject->outcome); i++) {
        const struct diff_figure *figure = &subject->figures.items[i];
        const double size = fabs(log((figure->after_ns + 1) / (figure->before_ns + 1)));
        if (figure->outcome == subject->outcome && size > 2 * lead_size) {
            lead = i;
            lead_size = size;
        }
    }
    return lead;
}

static double per_second(double count, const struct summary *summary)
{
    return count * NS_PER_S / fmax(summary->duration_ns, 1);
}

static void judge_endpoints(struct comparison *comparison)
{
    vec_foreach(subject, &comparison->subjects) {
        subject->figures = figures_of_endpoint(subject->before, subject->after);
        subject->outcome = outcome_of(&subject->figures);
        subject->before_per_s = per_second(subject->before->count, comparison->before);
        subject->after_per_s = per_second(subject->after->count, comparison->after);
    }
}

static void judge_targets(struct comparison *comparison)
{
    struct diff_subject subject = {.figures =
                                       figures_of_targets(comparison->before, comparison->after)};
    subject.unit = subject.figures.items[0].kind == FIGURE_COMMAND ? PER_RUN : PER_SECOND;
    subject.outcome = outcome_of(&subject.figures);
    /* A server that no longer answers uses less CPU. */
    if ((comparison->only_before.count || comparison->only_after.count) &&
        subject.outcome != OUTCOME_WORSE)
        subject.outcome = OUTCOME_UNKNOWN;
    *vec_add(&comparison->subjects) = subject;
}

/* The time that its requests gained or lost in all; without a change, their number. */
static double weight_of(const struct diff_subject *subject)
{
    double largest_ns = 1;
    for (size_t i = 0; i < subject->figures.count; i++) {
        const struct diff_figure *figure = &subject->figures.items[i];
        if (outcome_is_change(figure->outcome))
            largest_ns = fmax(largest_ns, fabs(figure->after_ns - figure->before_ns) /
                                              (figure->kind == FIGURE_P99 ? 100 : 1));
    }
    return largest_ns * (subject->before->count + subject->after->count);
}

/* Changes first. Among the rest the busiest leads, so a rarely used endpoint hides no answer. */
static int compare_subjects(const void *left, const void *right)
{
    const struct diff_subject *a = left, *b = right;
    const int by_outcome =
        compare_u64(min_u64(a->outcome, OUTCOME_UNKNOWN), min_u64(b->outcome, OUTCOME_UNKNOWN));
    const int by_weight = (weight_of(a) < weight_of(b)) - (weight_of(a) > weight_of(b));
    return by_outcome ? by_outcome : by_weight ? by_weight : strcmp(a->after->name, b->after->name);
}

static double largest_regression_percent(const struct comparison *comparison)
{
    double percent = 0;
    vec_foreach(subject, &comparison->subjects)
        for (size_t i = 0; i < subject->figures.count; i++) {
            const struct diff_figure *figure = &subject->figures.items[i];
            if (figure->outcome == OUTCOME_WORSE)
                percent = fmax(percent, change_percent(figure->before_ns, figure->after_ns));
        }
    return percent;
}

void comparison_init(struct comparison *comparison, const struct summary *before,
                     const struct summary *after)
{
    *comparison = (struct comparison){.before = before, .after = after};
    pair_endpoints(comparison);
    judge_endpoints(comparison);
    vec_sort(&comparison->subjects, compare_subjects);
    if (!comparison->subjects.count)
        judge_targets(comparison);
    vec_foreach(subject, &comparison->subjects)
        subject->lead = leading_figure(subject);
    for (size_t i = 0; i < min_u64(comparison->subjects.count, EXPLAINED_SUBJECTS); i++)
        if (outcome_is_change(comparison->subjects.items[i].outcome))
            find_reasons(&comparison->subjects.items[i], before, after);
    comparison->outcome = comparison->subjects.items[0].outcome;
    comparison->regression_percent = largest_regression_percent(comparison);
    word_comparison(comparison);
}

void comparison_fini(struct comparison *comparison)
{
    vec_foreach(subject, &comparison->subjects) {
        vec_foreach(reason, &subject->reasons) {
            vec_fini(&reason->functions);
            vec_fini(&reason->culprits);
        }
        vec_fini(&subject->reasons);
    }
    vec_fini(&comparison->subjects);
    vec_fini(&comparison->sentences);
    vec_fini(&comparison->caveats);
    vec_fini(&comparison->only_before);
    vec_fini(&comparison->only_after);
    arena_fini(&comparison->arena);
}

const char *diff_unit_name(enum diff_unit unit)
{
    static const char *const names[] = {
        [PER_REQUEST] = "request", [PER_SECOND] = "second", [PER_RUN] = "run"};
    return names[unit];
}

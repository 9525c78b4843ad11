#include "report/diff/wording.h"

#include "report/phrase.h"

#include <math.h>
#include <string.h>

#define NAME_COLUMNS 40
#define LIMIT_COLUMNS 90
/* A load that differs by this factor is worth a remark, as is a figure that may hide a change. */
#define LOAD_FACTOR 1.25
#define SUSPECT_FACTOR 1.5

static const char *kept(struct comparison *comparison, const struct phrase *phrase)
{
    return arena_text(&comparison->arena, phrase->text, strlen(phrase->text));
}

static bool differs_by(double a, double b, double factor)
{
    return fmax(a, b) > factor * fmin(a, b);
}

/* ---- The verdict ---- */

static void add_subject(struct phrase *phrase, const struct diff_subject *subject)
{
    if (subject->unit == PER_REQUEST) {
        phrase_add(phrase, "requests to ");
        phrase_path(phrase, subject->after->name, NAME_COLUMNS);
    } else {
        phrase_add(phrase, subject->unit == PER_RUN ? "the command" : "the targets, each second");
    }
}

static void add_figure(struct phrase *phrase, const struct diff_figure *figure)
{
    phrase_add(phrase, "%s went from %s to %s (%s)", figure_label(figure->kind),
               amount_text(figure->before_ns).text, amount_text(figure->after_ns).text,
               change_text(figure->before_ns, figure->after_ns).text);
}

static void add_doubt(struct phrase *phrase, const struct comparison *comparison,
                      const struct diff_subject *subject, const struct diff_figure *figure)
{
    if (subject->unit != PER_REQUEST &&
        (comparison->only_before.count || comparison->only_after.count))
        phrase_add(phrase, "No endpoint has requests in both recordings.");
    else if (figure->basis == BASIS_TOO_UNSTEADY)
        phrase_add(phrase, "It varies too much within the recordings; record for longer, under a "
                           "steady load.");
    else if (figure->basis == BASIS_SIZE)
        phrase_add(phrase, "%s, so only a doubling or halving would count.",
                   subject->unit == PER_RUN ? "One run of each shows no spread"
                                            : "The spread over time is not known");
    else if (subject->unit == PER_REQUEST)
        phrase_add(phrase,
                   "There are %s and %s requests; it takes %d in each, spread over the recording.",
                   text_count((uint64_t)rounded(subject->before->count)).text,
                   text_count((uint64_t)rounded(subject->after->count)).text, LEAST_REQUESTS);
    else if (fmin(comparison->before->duration_ns, comparison->after->duration_ns) <
             LEAST_DURATION_NS)
        phrase_add(phrase, "A recording is shorter than half a second; record for longer.");
    else
        phrase_add(phrase, "A recording has neither scheduling nor samples that tell CPU time.");
}

static void add_reason(struct phrase *phrase, const struct diff_reason *reason, bool rose)
{
    phrase_add(phrase, "%s %s in ", amount_text(reason->after_ns - reason->before_ns).text,
               rose ? "more" : "less");
    phrase_name(phrase, reason->cause, NAME_COLUMNS);
    const char *limit = rose ? reason->limit_after : reason->limit_before;
    const char *function = reason->functions.count ? reason->functions.items->name : NULL;
    const char *caller = reason->caller.name;
    if (limit) {
        phrase_add(phrase, ", by ");
        phrase_name(phrase, limit, LIMIT_COLUMNS);
    } else if (reason->culprits.count) {
        phrase_add(phrase, ", due to ");
        phrase_name(phrase, reason->culprits.items->name, NAME_COLUMNS);
    } else if (function || caller) {
        phrase_add(phrase, ", above all in ");
        phrase_function(phrase, caller ? caller : function, NAME_COLUMNS);
    }
}

static void add_reasons(struct phrase *phrase, const struct diff_subject *subject)
{
    if (!subject->reasons.count) {
        phrase_add(phrase, "The inputs do not show why.");
        return;
    }
    static const char *const openings[] = {[PER_REQUEST] = "The average request spends",
                                           [PER_SECOND] = "They spend",
                                           [PER_RUN] = "It spends"};
    phrase_add(phrase, "%s ", openings[subject->unit]);
    for (size_t i = 0; i < min_u64(subject->reasons.count, 2); i++) {
        phrase_add(phrase, "%s", i ? "; and " : "");
        add_reason(phrase, &subject->reasons.items[i], subject->outcome == OUTCOME_WORSE);
    }
    phrase_add(phrase, ".");
}

/* A figure that moved far, and still is no proof. */
static void add_suspect(struct phrase *phrase, const struct diff_subject *subject)
{
    for (size_t i = 0; i < subject->figures.count; i++) {
        const struct diff_figure *figure = &subject->figures.items[i];
        if (figure->basis == BASIS_TOO_LITTLE || figure->before_ns <= 0 ||
            !differs_by(figure->before_ns, figure->after_ns, SUSPECT_FACTOR) ||
            (figure->outcome == OUTCOME_UNCHANGED &&
             fabs(figure->after_ns - figure->before_ns) <= figure->noise * figure->before_ns))
            continue;
        phrase_add(phrase, " The ");
        add_figure(phrase, figure);
        phrase_add(phrase, ", which one burst can do; longer recordings would tell.");
        return;
    }
}

static void word_verdict(struct comparison *comparison)
{
    static const char *const openings[] = {[OUTCOME_WORSE] = "Worse",
                                           [OUTCOME_BETTER] = "Better",
                                           [OUTCOME_UNKNOWN] = "Cannot tell",
                                           [OUTCOME_UNCHANGED] = "Unchanged"};
    const struct diff_subject *subject = comparison->subjects.items;
    const struct diff_figure *figure = &subject->figures.items[subject->lead];
    struct phrase headline = {0}, detail = {0};
    phrase_add(&headline, "%s: for ", openings[subject->outcome]);
    add_subject(&headline, subject);
    phrase_add(&headline, ", ");
    add_figure(&headline, figure);
    phrase_add(&headline, ".");
    if (outcome_is_change(subject->outcome)) {
        add_reasons(&detail, subject);
    } else if (subject->outcome == OUTCOME_UNKNOWN) {
        add_doubt(&detail, comparison, subject, figure);
    } else {
        phrase_add(&detail, "That is noise");
        if (figure->noise > 0)
            phrase_add(&detail, ", as a rise of up to %.0f%% would be", 100 * figure->noise);
        phrase_add(&detail, ".");
        add_suspect(&detail, subject);
    }
    *vec_add(&comparison->sentences) = kept(comparison, &headline);
    *vec_add(&comparison->sentences) = kept(comparison, &detail);
}

/* ---- Caveats ---- */

#define add_caveat(comparison, ...) \
    (*vec_add(&(comparison)->caveats) = arena_printf(&(comparison)->arena, __VA_ARGS__))

/* NULL for neither. */
static const char *which(bool before, bool after)
{
    return before && after ? "both" : before ? "BEFORE" : after ? "AFTER" : NULL;
}

static void note_load(struct comparison *comparison)
{
    const struct diff_subject *subject = comparison->subjects.items;
    if (subject->unit == PER_REQUEST && subject->figures.items[0].basis != BASIS_TOO_LITTLE &&
        differs_by(subject->before_per_s, subject->after_per_s, LOAD_FACTOR))
        add_caveat(comparison,
                   "The load differs: the rate of requests changed by %s, which can be a cause or "
                   "an effect.",
                   change_text(subject->before_per_s, subject->after_per_s).text);
    const double before_ns = comparison->before->duration_ns,
                 after_ns = comparison->after->duration_ns;
    if (subject->unit == PER_SECOND && differs_by(before_ns, after_ns, LOAD_FACTOR))
        add_caveat(comparison,
                   "Not compared: the recordings' lengths, %s and %s. To compare a "
                   "command's run time, launch it with --kernel.",
                   amount_text(before_ns).text, amount_text(after_ns).text);
}

static void note_unpaired(struct comparison *comparison, const struct diff_endpoints *endpoints,
                          const char *side)
{
    if (!endpoints->count)
        return;
    struct phrase names = {0};
    phrase_path(&names, endpoints->items[0]->name, NAME_COLUMNS);
    if (endpoints->count > 1)
        phrase_add(&names, " and %zu more", endpoints->count - 1);
    add_caveat(comparison, "Not compared: requests to %s, which only %s has.", names.text, side);
}

static void note_difference(struct comparison *comparison, const char *what, const char *before,
                            const char *after)
{
    if (before && after && strcmp(before, after) != 0)
        add_caveat(comparison, "The %s differs: %s, then %s.", what,
                   text_name(before, NAME_COLUMNS).text, text_name(after, NAME_COLUMNS).text);
}

static void word_caveats(struct comparison *comparison)
{
    const struct summary *before = comparison->before, *after = comparison->after;
    const char *side = which(before->lost_count > 0, after->lost_count > 0);
    if (side)
        add_caveat(comparison, "Lost: data in %s, so requests and stalls may be missing.", side);
    if ((side = which(before->is_cut_off, after->is_cut_off)))
        add_caveat(comparison, "Lost: the end of %s, which was cut off.", side);
    if ((side = which(!before->has_profile, !after->has_profile)))
        add_caveat(comparison,
                   "Not compared: means, functions and the spread over time, for which the JSON of "
                   "%s is too old. Give the capture if you have it.",
                   side);
    if ((side = which(!before->has_scheduling, !after->has_scheduling)))
        add_caveat(comparison, "Not compared: stalled time, for lack of scheduling in %s.", side);
    else if (before->has_wakeups != after->has_wakeups)
        add_caveat(comparison,
                   "Not compared: stalled time, since %s has no wake-ups. Record both with "
                   "--kernel.",
                   which(!before->has_wakeups, !after->has_wakeups));
    note_unpaired(comparison, &comparison->only_before, "BEFORE");
    note_unpaired(comparison, &comparison->only_after, "AFTER");
    note_load(comparison);
    note_difference(comparison, "source of calls", before->call_source, after->call_source);
    note_difference(comparison, "host", before->host, after->host);
    note_difference(comparison, "kernel", before->kernel, after->kernel);
}

void word_comparison(struct comparison *comparison)
{
    word_verdict(comparison);
    word_caveats(comparison);
}

#include "report/diff/reasons.h"

#include <math.h>
#include <string.h>

#define MAX_ROWS 10
/* Of the subject's change for a cause, and of the cause's for a function or culprit. */
#define LEAST_SHARE 0.1
/* A caller explains a change if it has this much of the most that any function has. */
#define CALLER_SHARE 0.8
#define SAMPLING_ERRORS 2.5

/* A name's time in both recordings. */
struct tally_row {
    struct diff_row row;
    double variance;  /* that sampling gives the difference */
    double change_ns; /* positive if it moved as the subject did */
};

struct tally {
    VEC(struct tally_row);
};

/* Two lists to compare, and what each side's times are divided by. */
struct tally_input {
    const struct summary_shares *before;
    const struct summary_shares *after;
    double before_units;
    double after_units;
    double direction; /* 1 if the subject's time rose, else -1 */
};

static int compare_names(const void *left, const void *right)
{
    const struct tally_row *a = left, *b = right;
    const int by_name = strcmp(a->row.name, b->row.name);
    return by_name ? by_name : (a->change_ns < b->change_ns) - (a->change_ns > b->change_ns);
}

static int compare_changes(const void *left, const void *right)
{
    const struct tally_row *a = left, *b = right;
    const int by_change = (a->change_ns < b->change_ns) - (a->change_ns > b->change_ns);
    return by_change ? by_change : strcmp(a->row.name, b->row.name);
}

static void add_side(struct tally *tally, const struct tally_input *input, const char *cause,
                     bool is_after)
{
    vec_foreach(share, is_after ? input->after : input->before) {
        if (cause && strcmp(share->cause, cause) != 0)
            continue;
        const double time_ns =
            share->time_ns / (is_after ? input->after_units : input->before_units);
        *vec_add(tally) = (struct tally_row){
            {cause ? share->name : share->cause, share->function, is_after ? 0 : time_ns,
             is_after ? time_ns : 0},
            .variance = share->samples >= 1 ? time_ns * time_ns / share->samples : 0,
            .change_ns = input->direction * (is_after ? time_ns : -time_ns),
        };
    }
}

/* By name within one cause; or by cause, if that is NULL. The largest change comes first. */
static struct tally tally_of(const struct tally_input *input, const char *cause)
{
    struct tally tally = {0};
    add_side(&tally, input, cause, false);
    add_side(&tally, input, cause, true);
    vec_sort(&tally, compare_names);
    size_t kept = 0;
    vec_foreach(next, &tally) {
        if (!kept || strcmp(tally.items[kept - 1].row.name, next->row.name) != 0) {
            tally.items[kept++] = *next;
            continue;
        }
        struct tally_row *sum = &tally.items[kept - 1];
        sum->row.before_ns += next->row.before_ns;
        sum->row.after_ns += next->row.after_ns;
        sum->variance += next->variance;
        sum->change_ns += next->change_ns;
    }
    tally.count = kept;
    vec_sort(&tally, compare_changes);
    return tally;
}

static bool is_beyond_sampling(const struct tally_row *row)
{
    return row->change_ns > SAMPLING_ERRORS * sqrt(row->variance);
}

static struct diff_rows rows_above(const struct tally_input *input, const char *cause,
                                   double least_ns)
{
    struct tally tally = tally_of(input, cause);
    struct diff_rows rows = {0};
    vec_foreach(row, &tally)
        if (*row->row.name && row->change_ns >= least_ns && is_beyond_sampling(row) &&
            rows.count < MAX_ROWS)
            *vec_add(&rows) = row->row;
    vec_fini(&tally);
    return rows;
}

static double self_ns_of(const struct tally *self_times, const char *function)
{
    vec_foreach(row, self_times)
        if (strcmp(row->row.name, function) == 0)
            return row->row.before_ns + row->row.after_ns;
    return 0;
}

/*
 * Work that has grown is often spread over many small functions. Every function above them has
 * grown by as much, and the innermost of those is the one with the least time in all; or, where a
 * caller has no other time, the one with some of its own. The profile is of the whole recording, so
 * it counts only if it changed by about as much as the subject.
 */
static struct diff_row find_caller(const struct summary *before, const struct summary *after,
                                   struct tally_input input, double change_ns)
{
    input.before = &before->profile;
    input.after = &after->profile;
    struct tally self_times = tally_of(&input, "running");
    input.before = &before->callers;
    input.after = &after->callers;
    struct tally tally = tally_of(&input, "running");
    struct diff_row caller = {0};
    double least_ns = INFINITY;
    vec_foreach(row, &tally) {
        if (row->change_ns < CALLER_SHARE * fmin(tally.items[0].change_ns, change_ns) ||
            row->change_ns < change_ns / 2)
            break;
        const bool is_named = *row->row.name && !strstr(row->row.name, "+0x");
        if (!is_named || row->change_ns > 2 * change_ns || !is_beyond_sampling(row))
            continue;
        const double rank_ns =
            row->row.before_ns + row->row.after_ns - self_ns_of(&self_times, row->row.name) / 2;
        if (rank_ns < least_ns) {
            least_ns = rank_ns;
            caller = row->row;
        }
    }
    vec_fini(&tally);
    vec_fini(&self_times);
    return caller;
}

static const char *limit_behind(const struct summary *summary, const char *cause)
{
    vec_foreach(limit, &summary->limits)
        if (strcmp(limit->cause, cause) == 0)
            return limit->text;
    return NULL;
}

static double seconds_of(const struct summary *summary)
{
    return fmax(summary->duration_ns, 1) / NS_PER_S;
}

/* Culprits are known for the stalls of the whole recording, and not for each endpoint. */
static struct diff_rows find_culprits(const struct summary *before, const struct summary *after,
                                      const struct tally_input *subject,
                                      const struct diff_reason *reason)
{
    const struct tally_input input = {&before->culprits, &after->culprits, seconds_of(before),
                                      seconds_of(after), subject->direction};
    const bool rose = subject->direction > 0;
    const struct summary *stalled = rose ? after : before;
    /* One stall can hold up many requests, but a few stalls do not explain a great deal of waiting.
     */
    double least_ns = (rose ? reason->after_ns * subject->after_units
                            : reason->before_ns * subject->before_units) /
                      1000;
    vec_foreach(total, &stalled->causes)
        if (strcmp(total->cause, reason->cause) == 0)
            least_ns = fmax(least_ns, LEAST_SHARE * total->time_ns);
    return rows_above(&input, reason->cause, least_ns / seconds_of(stalled));
}

/* How much the average moved, or must have. Sets `is_tail_alone` if only the p99 changed. */
static double change_to_explain_ns(const struct diff_subject *subject, bool *is_tail_alone)
{
    double change_ns = 0;
    *is_tail_alone = true;
    for (size_t i = 0; i < subject->figures.count; i++) {
        const struct diff_figure *figure = &subject->figures.items[i];
        if (figure->outcome != subject->outcome)
            continue;
        const bool is_tail = figure->kind == FIGURE_P99;
        *is_tail_alone &= is_tail;
        change_ns =
            fmax(change_ns, fabs(figure->after_ns - figure->before_ns) / (is_tail ? 100 : 1));
    }
    return change_ns;
}

static struct tally_input choose_input(struct diff_subject *subject, const struct summary *before,
                                       const struct summary *after, bool is_tail_alone)
{
    const double direction = subject->outcome == OUTCOME_WORSE ? 1 : -1;
    if (subject->unit == PER_RUN)
        return (struct tally_input){&before->command, &after->command, 1, 1, direction};
    if (subject->unit == PER_SECOND) {
        const bool has_profiles = before->has_profile && after->has_profile;
        return (struct tally_input){has_profiles ? &before->profile : &before->causes,
                                    has_profiles ? &after->profile : &after->causes,
                                    seconds_of(before), seconds_of(after), direction};
    }
    const struct summary_endpoint *earlier = subject->before, *later = subject->after;
    subject->explains_excess = !earlier->paths.count || !later->paths.count ||
                               (is_tail_alone && (direction > 0 ? later : earlier)->excess.count);
    return (struct tally_input){subject->explains_excess ? &earlier->excess : &earlier->paths,
                                subject->explains_excess ? &later->excess : &later->paths,
                                earlier->count, later->count, direction};
}

void find_reasons(struct diff_subject *subject, const struct summary *before,
                  const struct summary *after)
{
    bool is_tail_alone = false;
    const double change_ns = change_to_explain_ns(subject, &is_tail_alone);
    const struct tally_input input = choose_input(subject, before, after, is_tail_alone);
    /* A function that one side could not see would seem to be new. */
    const bool has_functions =
        (strcmp(before->call_source, "none") == 0) == (strcmp(after->call_source, "none") == 0);

    struct tally causes = tally_of(&input, NULL);
    vec_foreach(cause, &causes) {
        if (cause->change_ns < LEAST_SHARE * fmax(change_ns, causes.items[0].change_ns) ||
            subject->reasons.count == MAX_ROWS)
            break;
        const char *name = cause->row.name;
        struct diff_reason reason = {name, cause->row.before_ns, cause->row.after_ns,
                                     .limit_before = limit_behind(before, name),
                                     .limit_after = limit_behind(after, name)};
        if (has_functions)
            reason.functions = rows_above(&input, name, LEAST_SHARE * cause->change_ns);
        if (has_functions && strcmp(name, "running") == 0 && before->has_profile &&
            after->has_profile)
            reason.caller = find_caller(before, after, input, cause->change_ns);
        if (reason.caller.name && reason.functions.count == 1 &&
            strcmp(reason.caller.name, reason.functions.items->name) == 0)
            reason.caller = (struct diff_row){0};
        reason.culprits = find_culprits(before, after, &input, &reason);
        *vec_add(&subject->reasons) = reason;
    }
    vec_fini(&causes);
}

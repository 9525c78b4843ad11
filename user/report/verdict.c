#include "report/verdict.h"

#include "base/text.h"
#include "report/blind_spots.h"
#include "report/crowds.h"
#include "report/path_verdict.h"
#include "report/phrase.h"

#define UNUSUAL_FACTOR 5

struct candidate {
    enum verdict_kind kind;
    const struct finding *finding;
    uint64_t length_ns;
    uint64_t alike;
    const char *name; /* a probed call's function, or a trigger as it was typed */
};

const char *verdict_kind_name(enum verdict_kind kind)
{
    static const char *const names[] = {
        [VERDICT_NONE] = "none",       [VERDICT_STALL] = "stall",    [VERDICT_RUN] = "run",
        [VERDICT_WAIT] = "wait",       [VERDICT_CALL] = "call",      [VERDICT_REQUEST] = "request",
        [VERDICT_COMMAND] = "command", [VERDICT_TRIGGER] = "trigger"};
    return names[kind];
}

static struct candidate of_group(enum verdict_kind kind, const struct finding_groups *groups,
                                 size_t index)
{
    if (index >= groups->count || !groups->items[index].longest)
        return (struct candidate){0};
    const struct finding *finding = groups->items[index].longest;
    return (struct candidate){kind, finding, finding->duration_ns,
                              group_count_alike(&groups->items[index]), NULL};
}

/* A loss of events or an idle reader may look like a stall, so one that is certain comes first. */
static struct candidate longest_stall(const struct report *report)
{
    for (size_t i = 0;
         i < min_u64(report->stall_groups.count, report_explained_groups(&report->options)); i++)
        if (!report->stall_groups.items[i].longest->is_unproven)
            return of_group(VERDICT_STALL, &report->stall_groups, i);
    return of_group(VERDICT_STALL, &report->stall_groups, 0);
}

/* All of its window but the tracer's share. */
static uint64_t parts_ns(const struct finding *finding)
{
    uint64_t sum_ns = 0;
    vec_foreach(part, &finding->parts)
        sum_ns += part->share_ns;
    return sum_ns;
}

/* A holder's run is as long as the wait for its lock, and the wait says more. */
static bool is_told_by(const struct candidate *run, const struct candidate *stall)
{
    const struct finding *held = stall->finding;
    return held && held->culprits.count &&
           held->culprits.items[0].task.tid == run->finding->task.tid &&
           run->length_ns / 2 < stall->length_ns;
}

static bool is_one_stall(const struct candidate *run)
{
    const struct finding *finding = run->finding;
    return is_most_of(finding->longest_stall_ns, run->length_ns) &&
           finding->longest_stall_ns >= finding->stalled_ns - finding->stalled_ns / 8;
}

/* Where a stall keeps coming, some run is bound to be one such stall and a little more. */
static bool is_one_of_many_stalls(const struct candidate *run, const struct candidate *stall)
{
    return stall->alike && is_most_of(run->finding->longest_stall_ns, run->length_ns) &&
           stall->length_ns >= run->length_ns - run->length_ns / 4;
}

/* A thread that computes all the time keeps no request waiting, as far as anyone can tell. */
static bool is_background(const struct report *report, const struct candidate *run,
                          const struct candidate *stall)
{
    return run->finding->is_endless && stall->finding &&
           ((stall->length_ns >= ROUTINE_STALL_NS &&
             stall->finding->task.tid != run->finding->task.tid) ||
            report->counts.stalled_ns >= run->finding->duration_ns / 10);
}

/* A run holds work up for as long as it is on a CPU or stalled. */
static struct candidate longest_run(const struct report *report, const struct candidate *stall,
                                    bool in_background)
{
    struct candidate best = {0};
    for (size_t i = 0; i < min_u64(report->runs.count, report_explained_groups(&report->options));
         i++) {
        struct candidate run = of_group(VERDICT_RUN, &report->runs, i);
        if (!run.finding)
            break;
        run.length_ns = parts_ns(run.finding);
        if (run.length_ns > best.length_ns && !is_told_by(&run, stall) && !is_one_stall(&run) &&
            !is_one_of_many_stalls(&run, stall) &&
            is_background(report, &run, stall) == in_background)
            best = run;
    }
    return best;
}

/* Only a call that stands out from its function's others, which may all be meant to block. */
static struct candidate slowest_call(const struct report *report)
{
    vec_foreach(probe, &report->probes) {
        const struct finding *call = probe->slowest.count ? probe->slowest.items[0] : NULL;
        if (call && parts_ns(call) >= report->options.min_stall_ns &&
            parts_ns(call) / UNUSUAL_FACTOR >= histogram_percentile(&probe->durations, 50))
            return (struct candidate){
                VERDICT_CALL, call, call->duration_ns,
                histogram_count_from(&probe->durations, (call->duration_ns + 1) / 2) - 1,
                probe->function};
    }
    return (struct candidate){0};
}

/* The longest that a trigger timed in a thread. */
static struct candidate longest_hit(const struct report *report)
{
    struct candidate best = {0};
    vec_foreach(trigger, &report->triggers) {
        const struct finding *finding = trigger->stall_says_all ? trigger->stall : trigger->timed;
        if (finding->task.name && finding->duration_ns > best.length_ns)
            best = (struct candidate){trigger->stall_says_all ? VERDICT_STALL : VERDICT_TRIGGER,
                                      finding, finding->duration_ns, 0, trigger->spec};
    }
    return best;
}

/* The user asked for the hit, so it comes first: as the finding that it is, if there is one. */
static void put_hit_first(struct candidate ranked[2], const struct candidate *hit)
{
    const struct candidate first = ranked[0];
    if (first.finding && findings_coincide(first.finding, hit->finding))
        return;
    ranked[0] =
        ranked[1].finding && findings_coincide(ranked[1].finding, hit->finding) ? ranked[1] : *hit;
    ranked[1] = first;
}

static void say(struct report *report, const struct phrase *sentence)
{
    *vec_add(&report->verdict.sentences) = store_text(&report->store, sentence->text);
}

static uint64_t start_ns_of(const struct finding *finding)
{
    return finding->ready_ns ? finding->ready_ns : finding->window.start_ns;
}

static void add_what_happened(struct phrase *text, const struct report *report,
                              const struct candidate *what)
{
    const struct finding *finding = what->finding;
    const bool was_mostly_stalled =
        what->kind == VERDICT_RUN && is_most_of(finding->stalled_ns, what->length_ns);
    phrase_task(text, finding->task);
    if (what->kind == VERDICT_STALL)
        phrase_add(text, finding->is_unproven ? " may have been held up for"
                         : finding->is_inferred && finding->chain.count
                             ? " was probably held up for"
                             : " was held up for");
    else if (what->kind == VERDICT_WAIT)
        phrase_add(text, " waited for");
    else if (was_mostly_stalled)
        phrase_add(text, " needed");
    else if (what->kind == VERDICT_CALL || what->kind == VERDICT_TRIGGER)
        phrase_add(text, " took");
    else
        phrase_add(text, finding->stalled_ns > what->length_ns / 10 ? " was busy for" : " ran for");
    phrase_add(text, " %s%s at ", text_duration(what->length_ns).text,
               finding->began_earlier ? " or longer" : "");
    phrase_moment(text, report, start_ns_of(finding));
    if (was_mostly_stalled)
        phrase_add(text, " for %s of CPU work", text_duration(finding->duration_ns).text);
    else if (what->kind == VERDICT_RUN)
        phrase_add(text, " without a pause");
    if (what->kind == VERDICT_CALL) {
        phrase_add(text, " for a call of ");
        phrase_function(text, what->name, 40);
    } else {
        phrase_add(text, finding->place.function || finding->place.syscall ? "," : "");
        phrase_place(text, &finding->place);
    }
    if (finding->caller) {
        phrase_add(text, " under ");
        phrase_function(text, finding->caller, 40);
    }
    if (what->kind == VERDICT_WAIT && !finding->usual_ns)
        phrase_add(text, ", %s", finding->remark);
    else if (what->kind == VERDICT_WAIT)
        phrase_add(text, ", where %s is usual", text_duration(finding->usual_ns).text);
    if (what->kind == VERDICT_TRIGGER) {
        phrase_add(text, ", and so fired ");
        phrase_name(text, what->name, 40);
    }
    if (what->alike)
        phrase_add(text, "; %s more like it", text_count(what->alike).text);
    phrase_add(text, ".");
}

static void tell_lead(struct report *report, const struct candidate *lead)
{
    struct phrase headline = {0};
    add_what_happened(&headline, report, lead);
    say(report, &headline);
    uint32_t told = 0;
    vec_foreach(part, &lead->finding->parts) {
        const bool is_headline = lead->kind == VERDICT_RUN && !part->is_stall;
        const bool is_small = part->share_ns < scale_u64(lead->length_ns, TOLD_PERCENT, 100);
        if (is_headline || (is_small && part != lead->finding->parts.items))
            continue;
        struct phrase why = {0};
        phrase_percent(&why, part->share_ns, lead->length_ns);
        phrase_add(&why, "%s was %s: %s.", told++ ? "" : " of that", part->cause, part->text);
        say(report, &why);
    }
}

static void tell_totals(struct report *report, const struct candidate *lead)
{
    const struct report_counts *counts = &report->counts;
    if (counts->stalls < 1 + (lead->kind == VERDICT_STALL))
        return;
    const struct cause_total *chief = report->causes.items;
    struct phrase text = {0};
    phrase_add(&text, "In %s, ", text_duration(window_ns(report->window)).text);
    phrase_count(&text, counts->stalls, "stall");
    phrase_add(&text, " cost %s: ", text_duration(counts->stalled_ns).text);
    phrase_percent(&text, chief->stalled_ns, counts->stalled_ns);
    phrase_add(&text, " %s", chief->cause);
    struct crowds crowds = crowds_of(chief);
    if (crowds.count && is_most_of(crowds.items->share_ns, chief->stalled_ns)) {
        phrase_add(&text, ", mostly due to ");
        phrase_task(&text, crowds.items->largest->worst.task);
        phrase_crowd_rest(&text, crowds.items);
    }
    vec_fini(&crowds);
    phrase_add(&text, ".");
    say(report, &text);
}

static void tell_runner_up(struct report *report, const struct candidate *other)
{
    struct phrase text = {0};
    phrase_add(&text, "Also, ");
    add_what_happened(&text, report, other);
    say(report, &text);
}

static void tell_nothing(struct report *report)
{
    struct phrase text = {0};
    if (!report->threads.count)
        phrase_add(&text, "Nothing can be said: the recording has no events of a target.");
    else if (!blind_spots_include_switches(report))
        phrase_add(&text, "Nothing stalled or ran for %s or more in %s%s.",
                   text_duration(report->options.min_stall_ns).text,
                   text_duration(window_ns(report->window)).text,
                   report->gaps.count || report->is_cut_off || !report->has_wakeups ||
                           !report->has_syscalls
                       ? ", as far as the recording shows"
                       : "");
    else
        phrase_add(&text, "Nothing can be said about stalls: the recording has no scheduling.");
    say(report, &text);
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->length_ns != b->length_ns ? compare_u64(b->length_ns, a->length_ns)
                                        : compare_u64(a->kind, b->kind);
}

void verdict_give(struct report *report)
{
    blind_spots_list(report);
    const struct candidate stall = longest_stall(report);
    struct candidate all[] = {stall, longest_run(report, &stall, false),
                              of_group(VERDICT_WAIT, &report->unusual_waits, 0)};
    qsort(all, ARRAY_SIZE(all), sizeof(*all), compare_candidates);
    if (all[0].finding && all[0].finding->is_unproven && all[1].length_ns >= ROUTINE_STALL_NS) {
        const struct candidate unproven = all[0];
        all[0] = all[1];
        all[1] = unproven;
    }
    /* A slow call holds the stall or run that made it so, which then says more. */
    const struct candidate call = slowest_call(report);
    if (call.finding && !is_most_of(all[0].length_ns, call.length_ns)) {
        all[1] = all[0];
        all[0] = call;
    }

    const struct candidate hit = longest_hit(report);
    const struct candidate *lead = &all[0];
    if ((!hit.finding || requests_cover(report, hit.finding->window)) &&
        verdict_lead_with_requests(report, hit.finding ? 0 : lead->length_ns)) {
        if (lead->finding &&
            lead->length_ns >= max_u64(ROUTINE_STALL_NS, report->verdict.duration_ns / 2) &&
            !requests_tell_of(report, lead->finding))
            tell_runner_up(report, lead);
        tell_totals(report, &(struct candidate){.kind = VERDICT_STALL});
        return;
    }
    if (hit.finding) {
        put_hit_first(all, &hit);
    } else if (verdict_lead_with_command(report, lead->length_ns)) {
        tell_totals(report, &(struct candidate){.kind = VERDICT_COMMAND});
        return;
    }
    if (lead->length_ns < ROUTINE_STALL_NS && !report->endpoints.count && !hit.finding)
        blind_spots_add_idleness(report);
    if (!lead->finding) {
        tell_nothing(report);
        verdict_mention_requests(report);
        return;
    }
    report->verdict.kind = lead->kind;
    report->verdict.finding = lead->finding;
    report->verdict.start_ns = start_ns_of(lead->finding);
    report->verdict.duration_ns = lead->length_ns;
    tell_lead(report, lead);
    const struct candidate background = longest_run(report, &stall, true);
    const struct candidate *next =
        all[1].length_ns < ROUTINE_STALL_NS && background.finding ? &background : &all[1];
    if (next->finding != lead->finding && next->finding &&
        (next->length_ns >= ROUTINE_STALL_NS || next->length_ns > lead->length_ns / 2))
        tell_runner_up(report, next);
    tell_totals(report, lead);
    verdict_mention_requests(report);
}

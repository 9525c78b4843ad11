#include "report/path_verdict.h"

#include "base/text.h"
#include "report/phrase.h"
#include "report/verdict.h"

#include <string.h>

#define ENDPOINT_COLUMNS 40

static void say(struct report *report, const struct phrase *sentence)
{
    *vec_add(&report->verdict.sentences) = store_text(&report->store, sentence->text);
}

static void lead_with(struct report *report, enum verdict_kind kind, const struct finding *finding)
{
    report->verdict.kind = kind;
    report->verdict.finding = finding;
    report->verdict.start_ns = finding->window.start_ns;
    report->verdict.duration_ns = finding->duration_ns;
}

/* "Requests to 127.0.0.1:8080 take 310 us". */
static void add_usual(struct phrase *text, const struct report_endpoint *endpoint)
{
    phrase_add(text, endpoint->source == REQUEST_SOCKET ? "Requests to " : "Requests in ");
    phrase_path(text, endpoint->name, ENDPOINT_COLUMNS);
    phrase_add(text, " take %s",
               text_duration(histogram_percentile(&endpoint->durations, 50)).text);
}

static void tell_excess(struct report *report, const struct report_endpoint *endpoint)
{
    vec_foreach(part, &endpoint->parts) {
        const bool is_first = part == endpoint->parts.items;
        if (!part->share_ns ||
            (!is_first && part->share_ns < scale_u64(endpoint->excess_ns, TOLD_PERCENT, 100)))
            break;
        struct phrase why = {0};
        phrase_percent(&why, part->share_ns, endpoint->excess_ns);
        phrase_add(&why, "%s was %s: %s.",
                   !is_first              ? ""
                   : endpoint->typical_ns ? " of the excess"
                                          : " of their time",
                   part->cause, part->text);
        say(report, &why);
    }
}

bool verdict_lead_with_requests(struct report *report, uint64_t other_ns)
{
    const struct report_endpoint *endpoint = report->endpoints.items;
    if (!report->endpoints.count || !endpoint->slowest.count || !endpoint->parts.count ||
        !endpoint->parts.items[0].share_ns || strcmp(endpoint->parts.items[0].cause, "tracer") == 0)
        return false;
    const struct finding *slowest = endpoint->slowest.items[0];
    if (slowest->duration_ns < ROUTINE_STALL_NS && slowest->duration_ns < other_ns / 2)
        return false;
    lead_with(report, VERDICT_REQUEST, slowest);
    struct phrase headline = {0};
    add_usual(&headline, endpoint);
    if (endpoint->typical_ns)
        phrase_add(&headline, ", but %s of %s took %s%s.", text_count(endpoint->slow_count).text,
                   text_count(endpoint->durations.count).text,
                   endpoint->slow_count == 1 ? "" : "up to ",
                   text_duration(slowest->duration_ns).text);
    else if (endpoint->durations.count > 1)
        phrase_add(&headline, ", and the slowest of %s took %s.",
                   text_count(endpoint->durations.count).text,
                   text_duration(slowest->duration_ns).text);
    else
        phrase_add(&headline, ", by the only one that was seen.");
    say(report, &headline);
    tell_excess(report, endpoint);
    return true;
}

void verdict_mention_requests(struct report *report)
{
    const struct report_endpoint *endpoint = report->endpoints.items;
    if (!report->endpoints.count || !endpoint->durations.count)
        return;
    struct phrase text = {0};
    add_usual(&text, endpoint);
    phrase_add(&text, ", and none of %s took over %s.", text_count(endpoint->durations.count).text,
               text_duration(endpoint->durations.max_ns).text);
    say(report, &text);
}

bool requests_cover(const struct report *report, struct window window)
{
    vec_foreach(endpoint, &report->endpoints)
        vec_foreach(request, &endpoint->slowest)
            if (is_most_of(window_ns(window_clip((*request)->window, window)), window_ns(window)))
                return true;
    return false;
}

bool requests_tell_of(const struct report *report, const struct finding *finding)
{
    return (finding->parts.count && finding->parts.items[0].is_stall &&
            strcmp(finding->parts.items[0].root_cause,
                   report->endpoints.items[0].parts.items[0].root_cause) == 0) ||
           requests_cover(report, finding->window);
}

/* One program's own stalls and runs say more than its path does. */
bool verdict_lead_with_command(struct report *report, uint64_t other_ns)
{
    const struct finding *command = report->command;
    uint64_t children_ns = 0, children = 0;
    if (!command)
        return false;
    vec_foreach(part, &command->parts)
        if (part->task.pid != command->task.pid) {
            children_ns += part->share_ns;
            children++;
        }
    const uint64_t own_ns = command->parts.items[0].task.pid == command->task.pid
                                ? command->parts.items[0].share_ns
                                : 0;
    if (children < 2 || children_ns < own_ns || other_ns > command->duration_ns / 10 * 9)
        return false;
    lead_with(report, VERDICT_COMMAND, command);
    struct phrase headline = {0};
    phrase_task(&headline, command->task);
    phrase_add(&headline, " took %s, and its critical path goes through %s processes.",
               text_duration(command->duration_ns).text, text_count(command->process_count).text);
    say(report, &headline);
    vec_foreach(part, &command->parts) {
        const bool is_first = part == command->parts.items;
        if (!is_first && part->share_ns < scale_u64(command->duration_ns, TOLD_PERCENT, 100))
            break;
        struct phrase why = {0};
        phrase_percent(&why, part->share_ns, command->duration_ns);
        phrase_add(&why, "%s: %s.", is_first ? " of that" : "", part->text);
        say(report, &why);
    }
    return true;
}

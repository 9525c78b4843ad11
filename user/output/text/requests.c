#include "output/text/requests.h"

#include "output/text/findings.h"
#include "report/verdict.h"

#define ENDPOINT_COLUMNS 40
#define SHOWN_ENDPOINTS 3
#define SHOWN_PARTS 5
/* A smaller part of the excess, or a shorter request beside the slowest, is not listed. */
#define SHOWN_ONE_IN 50

static void put_excess(const struct page *page, const struct report_endpoint *endpoint)
{
    bool adds_to_verdict = endpoint != page->report->endpoints.items && endpoint->parts.count > 1;
    vec_foreach(part, &endpoint->parts)
        adds_to_verdict |= part->share_ns > endpoint->excess_ns / SHOWN_ONE_IN &&
                           part->share_ns < scale_u64(endpoint->excess_ns, TOLD_PERCENT, 100);
    if (!adds_to_verdict)
        return;
    fprintf(page->out, "\n%*s%s%s, %s in all%s\n", PAGE_INDENT, "", page->faint,
            endpoint->typical_ns ? "their excess over the median" : "their time",
            text_duration(endpoint->excess_ns).text, page->plain);
    for (size_t i = 0; i < min_u64(endpoint->parts.count, SHOWN_PARTS); i++) {
        const struct excess_part *part = &endpoint->parts.items[i];
        if (part->share_ns > endpoint->excess_ns / SHOWN_ONE_IN)
            page_share(page, part->share_ns, endpoint->excess_ns, part->text);
    }
}

static void put_endpoint(const struct page *page, const struct report_endpoint *endpoint)
{
    struct phrase title = {0};
    phrase_add(&title, "Slowest requests %s ", endpoint->source == REQUEST_SOCKET ? "to" : "in");
    phrase_path(&title, endpoint->name, ENDPOINT_COLUMNS);
    page_heading(page, title.text, "");
    const struct finding_groups *groups = &endpoint->groups;
    const struct finding *slowest = endpoint->slowest.items[0];
    /* Of very many slow requests only a sample is in a group. */
    if (!groups->count || groups->items[0].rank.duration_ns < slowest->duration_ns / 2)
        text_finding(page, slowest, 0);
    for (size_t i = 0; i < min_u64(groups->count, text_short_list_length(page)); i++) {
        if (groups->items[i].rank.duration_ns < slowest->duration_ns / 10)
            break;
        fputs(i ? "\n" : "", page->out);
        text_finding(page, groups->items[i].longest, group_count_alike(&groups->items[i]));
    }
    put_excess(page, endpoint);
}

void text_slow_requests(const struct page *page)
{
    const struct report_endpoints *endpoints = &page->report->endpoints;
    for (size_t i = 0; i < min_u64(endpoints->count, SHOWN_ENDPOINTS); i++)
        if (endpoints->items[i].slowest.count)
            put_endpoint(page, &endpoints->items[i]);
}

void text_command(const struct page *page)
{
    const struct finding *command = page->report->command;
    if (!command || command->process_count < 2)
        return;
    page_heading(page, "Critical path", ", in the order of time");
    text_finding(page, command, 0);
}

void text_endpoints(const struct page *page)
{
    const struct report *report = page->report;
    size_t shown = 0;
    vec_foreach(endpoint, &report->endpoints) {
        const struct histogram *durations = &endpoint->durations;
        if (!durations->count || shown == report->options.top)
            continue;
        if (!shown++) {
            page_heading(page, "Requests", "");
            fprintf(page->out, "%s  %-*s %11s %9s %9s %9s %9s%s\n", page->faint, ENDPOINT_COLUMNS,
                    "endpoint", "count", "p50", "p99", "max", "slow", page->plain);
        }
        struct phrase name = {0};
        phrase_path(&name, endpoint->name, ENDPOINT_COLUMNS);
        fprintf(page->out, "  %s%*s %11s %9s %9s %9s %9s\n", name.text,
                (int)sub_or_zero(ENDPOINT_COLUMNS, phrase_columns(&name)), "",
                text_count(durations->count).text,
                text_duration(histogram_percentile(durations, 50)).text,
                text_duration(histogram_percentile(durations, 99)).text,
                text_duration(durations->max_ns).text, text_count(endpoint->slow_count).text);
    }
}

#include "output/text/report.h"

#include "base/output_file.h"
#include "output/text/findings.h"
#include "output/text/functions.h"
#include "output/text/requests.h"
#include "output/text/services.h"
#include "output/text/totals.h"
#include "report/losses.h"

#include <string.h>
#include <unistd.h>

bool report_text_wants_colour(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(fileno(out)) && !(no_colour && *no_colour) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Then its line stands beneath the verdict, and else at the end. */
static bool tracer_mattered(const struct report *report)
{
    return report->counts.tracer_stalled_ns >= report->options.min_stall_ns;
}

/* "Recorded nginx.service on web-3 with Linux 6.1.0 from 2026-03-14 14:02:10 +01:00." */
static void put_machine(const struct page *page)
{
    const struct report *report = page->report;
    struct phrase text = {0};
    phrase_add(&text, "Recorded");
    if (report->services.count == 1 && report->services.items[0].service) {
        phrase_add(&text, " ");
        phrase_path(&text, service_name(report->services.items[0].service), PAGE_COLUMNS);
    }
    if (report->host)
        phrase_add(&text, " on %s", text_name(report->host, PAGE_COLUMNS).text);
    if (report->kernel)
        phrase_add(&text, " with Linux %s", text_name(report->kernel, PAGE_COLUMNS).text);
    if (report->wall_clock.count)
        phrase_add(&text, " from %s",
                   wall_clock_date(&report->wall_clock, report->window.start_ns).text);
    phrase_add(&text, ".");
    if (strchr(text.text, ' '))
        page_sentence(page, "", text.text);
}

static void put_summary(const struct page *page)
{
    const struct report *report = page->report;
    const struct report_counts *counts = &report->counts;
    fprintf(page->out, "\nTraced %s thread%s for %s: ", text_count(report->threads.count).text,
            plural(report->threads.count), text_duration(window_ns(report->window)).text);
    if (counts->kernel_events)
        fprintf(page->out, "%s kernel event%s, ", text_count(counts->kernel_events).text,
                plural(counts->kernel_events));
    fprintf(page->out, "%s context switch%s.\n", text_count(counts->switches).text,
            counts->switches == 1 ? "" : "es");
    put_machine(page);

    if (counts->pt_skipped_bytes)
        fprintf(page->out, "Calls: %s, from the %s that were needed of %s of Intel PT.\n",
                text_count(counts->calls).text,
                text_size(counts->pt_bytes - counts->pt_skipped_bytes).text,
                text_size(counts->pt_bytes).text);
    else if (report->call_source == CALL_SOURCE_INTEL_PT && !counts->pt_bytes)
        fprintf(page->out, "Calls: %s, from branches that were already decoded.\n",
                text_count(counts->calls).text);
    else if (report->call_source == CALL_SOURCE_INTEL_PT)
        fprintf(page->out, "Calls: %s, from %s of Intel PT.\n", text_count(counts->calls).text,
                text_size(counts->pt_bytes).text);
    else if (report->call_source == CALL_SOURCE_SAMPLES)
        fprintf(page->out, "Calls: inferred from %s sample%s.\n", text_count(counts->samples).text,
                plural(counts->samples));
    if (!report->has_wakeups && counts->switches)
        fputs("Without wake-ups, a wait for a CPU that follows a sleep counts as blocked.\n",
              page->out);
    if (report->verdict.tracer && !tracer_mattered(report))
        page_sentence(page, "", report->verdict.tracer);
}

static void put_losses(const struct page *page)
{
    const struct report_losses losses = report_losses(page->report);
    for (size_t i = 0; i < losses.count; i++)
        fprintf(page->out, "%sLost: %s.%s %s\n", page->alarm, losses.items[i].what, page->plain,
                losses.items[i].effect);
}

static void put_verdict(const struct page *page)
{
    const struct report_verdict *verdict = &page->report->verdict;
    vec_foreach(sentence, &verdict->sentences)
        page_sentence(page, sentence == verdict->sentences.items ? page->bold : "", *sentence);
    put_losses(page);
    vec_foreach(unseen, &verdict->unseen) {
        struct phrase text = {0};
        phrase_add(&text, "Not seen: %s.", *unseen);
        page_sentence(page, "", text.text);
    }
    if (verdict->tracer && tracer_mattered(page->report))
        page_sentence(page, page->faint, verdict->tracer);
}

/* The list that the verdict is from comes first. */
static void put_findings(const struct page *page)
{
    static void (*const lists[])(const struct page *) = {
        [VERDICT_STALL] = text_worst_stalls,
        [VERDICT_RUN] = text_runs,
        [VERDICT_WAIT] = text_unusual_waits,
        [VERDICT_CALL] = text_probes,
        [VERDICT_REQUEST] = text_slow_requests,
        [VERDICT_COMMAND] = text_command,
        [VERDICT_TRIGGER] = NULL /* which stands before all these */};
    const enum verdict_kind lead = page->report->verdict.kind;
    if (lists[lead])
        lists[lead](page);
    for (size_t kind = 0; kind < ARRAY_SIZE(lists); kind++)
        if (lists[kind] && kind != lead)
            lists[kind](page);
}

int report_text_write(FILE *out, const char *name, const struct report *report, bool colour,
                      struct error *error)
{
    const struct page page = page_of(out, report, colour);
    put_verdict(&page);
    text_triggers(&page);
    text_services_by_time_lost(&page);
    put_findings(&page);
    text_endpoints(&page);
    text_causes(&page);
    text_latency(&page);
    text_hottest_functions(&page);
    text_services(&page);
    text_threads(&page);
    put_summary(&page);
    return flush_stream(out, name, error);
}

#include "output/text/findings.h"

/* Of --top, for the lists other than that of stalls. */
#define SHORT_LIST_DIVISOR 3

size_t text_short_list_length(const struct page *page)
{
    const uint64_t top = page->report->options.top;
    return max_u64(top / SHORT_LIST_DIVISOR, min_u64(top, 3));
}

static void add_time(const struct page *page, struct phrase *text, uint64_t time_ns)
{
    phrase_add(text, " at ");
    phrase_moment(text, page->report, time_ns);
}

static void put_lines(const struct page *page, const struct finding *finding)
{
    vec_foreach(line, &finding->lines)
        page_detail(page, line->label, line->text);
}

void text_finding(const struct page *page, const struct finding *finding, uint64_t alike)
{
    struct phrase text = {0};
    phrase_task(&text, finding->task);
    if (finding->peer)
        phrase_add(&text, ", from %s,", finding->peer);
    add_time(page, &text, finding->window.start_ns);
    if (alike)
        phrase_add(&text, ", %s like it", text_count(alike).text);
    if (finding->began_earlier)
        phrase_add(&text, ", or from earlier");
    if (*finding->remark)
        phrase_add(&text, "   %s", finding->remark);
    fprintf(page->out, "%s%*s%s  ", page->bold, PAGE_INDENT - 2,
            finding->duration_ns ? text_duration(finding->duration_ns).text : "", page->plain);
    page_wrap(page, PAGE_INDENT, text.text);
    put_lines(page, finding);
}

static void put_groups(const struct page *page, const char *title,
                       const struct finding_groups *groups, size_t length, const char *between)
{
    if (groups->count)
        page_heading(page, title, "");
    for (size_t i = 0; i < min_u64(groups->count, length); i++) {
        fputs(i ? between : "", page->out);
        text_finding(page, groups->items[i].longest, group_count_alike(&groups->items[i]));
    }
}

void text_triggers(const struct page *page)
{
    vec_foreach(trigger, &page->report->triggers) {
        struct phrase note = {0};
        phrase_add(&note, " ");
        phrase_name(&note, trigger->spec, PAGE_COLUMNS / 2);
        add_time(page, &note, trigger->time_ns);
        page_heading(page, "Triggered by", note.text);
        if (trigger->stall_says_all)
            text_finding(page, trigger->stall, 0);
        if (trigger->timed->task.name && !trigger->stall_says_all)
            text_finding(page, trigger->timed, 0);
        else
            put_lines(page, trigger->timed);
        if (trigger->stall && !trigger->stall_says_all)
            text_finding(page, trigger->stall, 0);
    }
}

void text_worst_stalls(const struct page *page)
{
    put_groups(page, "Worst stalls", &page->report->stall_groups, page->report->options.top, "\n");
}

void text_runs(const struct page *page)
{
    put_groups(page, "Longest runs on a CPU", &page->report->runs, text_short_list_length(page),
               "");
}

void text_unusual_waits(const struct page *page)
{
    put_groups(page, "Waits that are unusual for their call site", &page->report->unusual_waits,
               text_short_list_length(page), "");
}

void text_probes(const struct page *page)
{
    vec_foreach(probe, &page->report->probes) {
        if (report_probe_has_only_hits(page->report, probe))
            continue;
        struct phrase title = {0}, note = {0};
        phrase_add(&title, "Slowest calls of ");
        phrase_function(&title, probe->function, PAGE_COLUMNS / 3);
        phrase_add(&note, ": ");
        if (probe->durations.count)
            phrase_add(&note, "p50 %s, of ",
                       text_duration(histogram_percentile(&probe->durations, 50)).text);
        phrase_count(&note, probe->durations.count, "call");
        if (probe->unpaired_count)
            phrase_add(&note, "; %s more not seen whole", text_count(probe->unpaired_count).text);
        page_heading(page, title.text, note.text);
        for (size_t i = 0; i < min_u64(probe->slowest.count, text_short_list_length(page)); i++)
            text_finding(page, probe->slowest.items[i], 0);
    }
}

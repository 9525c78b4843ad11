#include "output/text/totals.h"

#include "report/crowds.h"

#include <inttypes.h>

#define BAR_COLUMNS 50
#define THREAD_COLUMNS 28
#define CAUSE_COLUMNS 16
#define SHOWN_CULPRITS 3
#define LEAST_SHARE_PERCENT 5

static void put_culprits(const struct page *page, const struct cause_total *total)
{
    const uint64_t least_ns = scale_u64(total->stalled_ns, LEAST_SHARE_PERCENT, 100);
    struct crowds crowds = crowds_of(total);
    for (size_t i = 0; i < min_u64(crowds.count, SHOWN_CULPRITS); i++) {
        const struct crowd *crowd = &crowds.items[i];
        const struct culprit_total *culprit = crowd->largest;
        if (i && crowd->share_ns < least_ns)
            break;
        struct phrase share = {0}, who = {0};
        phrase_percent(&share, crowd->share_ns, total->stalled_ns);
        phrase_task(&who, culprit->worst.task);
        if (crowd->count == 1)
            phrase_place(&who, &culprit->worst.place);
        phrase_crowd_rest(&who, crowd);
        fprintf(page->out, "%*s%8s %5s  ", PAGE_INDENT, "", text_duration(crowd->share_ns).text,
                share.text);
        page_wrap(page, PAGE_INDENT + CAUSE_COLUMNS, who.text);
    }
    vec_fini(&crowds);
}

void text_causes(const struct page *page)
{
    const struct report *report = page->report;
    if (report->causes.count)
        page_heading(page, "Stalled time by cause and culprit", "");
    vec_foreach(total, &report->causes) {
        /* Nearly every stall ends with a few microseconds of wake-up. */
        if (!total->stalls && total->stalled_ns < report->counts.stalled_ns / 100)
            continue;
        struct phrase head = {0};
        if (total->stalls)
            phrase_count(&head, total->stalls, "stall");
        else
            phrase_add(&head, "within other stalls");
        phrase_add(&head, ", at worst %s", text_duration(total->longest_ns).text);
        if (!total->culprits.count && *total->text)
            phrase_add(&head, ": %s", total->text);
        fprintf(page->out, "%s%*s  %-*s%s", page->bold, PAGE_INDENT - 2,
                text_duration(total->stalled_ns).text, CAUSE_COLUMNS, total->cause, page->plain);
        page_wrap(page, PAGE_INDENT + CAUSE_COLUMNS, head.text);
        put_culprits(page, total);
    }
}

void text_latency(const struct page *page)
{
    static const char *const labels[LATENCY_DECADES] = {"< 10 us", "< 100 us", "< 1 ms",
                                                        "< 10 ms", "< 100 ms", "longer"};
    const struct histogram *latency = &page->report->wakeup_latency;
    const uint64_t *decades = page->report->counts.latency_decades;
    if (!latency->count)
        return;
    struct phrase note = {0};
    phrase_add(&note, ": p50 %s, p99 %s, max %s, of ",
               text_duration(histogram_percentile(latency, 50)).text,
               text_duration(histogram_percentile(latency, 99)).text,
               text_duration(latency->max_ns).text);
    phrase_count(&note, latency->count, "wake-up");
    page_heading(page, "Wake-up latency", note.text);

    uint64_t most = 0, shown = 0;
    for (size_t i = 0; i < LATENCY_DECADES; i++)
        most = max_u64(most, decades[i]);
    for (size_t i = 0; i < LATENCY_DECADES && shown < latency->count; i++) {
        const uint64_t count = decades[i];
        shown += count;
        if (!shown)
            continue;
        fprintf(page->out, "%*s  %13s%s", PAGE_INDENT - 2, labels[i], text_count(count).text,
                count ? "  " : "");
        for (uint64_t left = max_u64(scale_u64(BAR_COLUMNS, count, most), count > 0); left; left--)
            fputc('#', page->out);
        fputc('\n', page->out);
    }
}

static struct short_text duration_or_dash(uint64_t duration_ns)
{
    return duration_ns ? text_duration(duration_ns) : (struct short_text){"-"};
}

/* "worker (7012)", padded to THREAD_COLUMNS. */
static void put_thread(const struct page *page, struct report_task task)
{
    char id[16];
    const uint32_t id_columns = (uint32_t)snprintf(id, sizeof(id), " (%" PRIu32 ")", task.tid);
    const struct shown_name name = text_name(task.name, THREAD_COLUMNS - id_columns);
    fprintf(page->out, "%s%-*s", name.text, (int)(THREAD_COLUMNS - name.columns), id);
}

static int compare_busiest_first(const void *left, const void *right)
{
    const struct report_thread *a = *(const struct report_thread *const *)left;
    const struct report_thread *b = *(const struct report_thread *const *)right;
    const int order = compare_u64(b->times.running_ns + b->times.runnable_ns,
                                  a->times.running_ns + a->times.runnable_ns);
    return order ? order : (a > b) - (a < b);
}

static void put_totals(const struct page *page, const struct report_thread *totals,
                       bool with_unknown)
{
    fprintf(page->out, " %10s %10s %10s %13s", duration_or_dash(totals->times.running_ns).text,
            duration_or_dash(totals->times.runnable_ns).text,
            duration_or_dash(totals->times.blocked_ns).text,
            totals->syscalls ? text_count(totals->syscalls).text : "-");
    if (with_unknown)
        fprintf(page->out, " %10s", duration_or_dash(totals->times.unknown_ns).text);
    fputc('\n', page->out);
}

static void add_totals(struct report_thread *sum, const struct report_thread *totals)
{
    sum->times.running_ns += totals->times.running_ns;
    sum->times.runnable_ns += totals->times.runnable_ns;
    sum->times.blocked_ns += totals->times.blocked_ns;
    sum->times.unknown_ns += totals->times.unknown_ns;
    sum->syscalls += totals->syscalls;
}

void text_threads(const struct page *page)
{
    const struct report *report = page->report;
    if (!report->threads.count)
        return;
    VEC(const struct report_thread *) order = {0};
    bool with_unknown = false;
    vec_foreach(totals, &report->threads) {
        *vec_add(&order) = totals;
        with_unknown |= totals->times.unknown_ns > 0;
    }
    vec_sort(&order, compare_busiest_first);

    fprintf(page->out, "\n%sThreads, busiest first%s\n%s  %-*s %10s %10s %10s %13s%s%s\n",
            page->bold, page->plain, page->faint, THREAD_COLUMNS, "thread", "running", "runnable",
            "blocked", "syscalls", with_unknown ? "    unknown" : "", page->plain);
    const size_t shown = min_u64(order.count, report->options.top);
    struct report_thread rest = {0};
    for (size_t i = 0; i < order.count; i++) {
        if (i >= shown) {
            add_totals(&rest, order.items[i]);
            continue;
        }
        fputs("  ", page->out);
        put_thread(page, order.items[i]->task);
        put_totals(page, order.items[i], with_unknown);
    }
    if (shown < order.count) {
        char label[64];
        snprintf(label, sizeof(label), "%s more", text_count(order.count - shown).text);
        fprintf(page->out, "  %-*s", THREAD_COLUMNS, label);
        put_totals(page, &rest, with_unknown);
    }
    vec_fini(&order);
}

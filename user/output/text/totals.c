#include "output/text/totals.h"

#include "report/crowds.h"

#include <inttypes.h>

#define BAR_COLUMNS 50
#define THREAD_COLUMNS 28
/* For titles and services. */
#define WIDE_COLUMNS 40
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
        struct phrase who = {0};
        phrase_task(&who, culprit->worst.task);
        if (crowd->count == 1)
            phrase_place(&who, &culprit->worst.place);
        phrase_crowd_rest(&who, crowd);
        page_share(page, crowd->share_ns, total->stalled_ns, who.text);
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

/* A table of times, whose rows from --top on are summed in one. */
struct times_table {
    const struct page *page;
    uint32_t columns; /* of a row's label */
    bool with_unknown;
    uint64_t rows;
    struct state_times rest;
    uint64_t rest_syscalls;
};

static struct times_table begin_table(const struct page *page, const char *title, const char *noun,
                                      uint32_t columns)
{
    struct times_table table = {.page = page, .columns = columns};
    vec_foreach(totals, &page->report->threads)
        table.with_unknown |= totals->times.unknown_ns > 0;
    page_heading(page, title, "");
    fprintf(page->out, "%s  %-*s %10s %10s %10s %13s%s%s\n", page->faint, (int)columns, noun,
            "running", "runnable", "blocked", "syscalls", table.with_unknown ? "    unknown" : "",
            page->plain);
    return table;
}

static void put_row(const struct times_table *table, const struct phrase *label,
                    struct state_times times, uint64_t syscalls)
{
    FILE *out = table->page->out;
    fprintf(out, "  %s%*s %10s %10s %10s %13s", label->text,
            (int)sub_or_zero(table->columns, phrase_columns(label)), "",
            duration_or_dash(times.running_ns).text, duration_or_dash(times.runnable_ns).text,
            duration_or_dash(times.blocked_ns).text, syscalls ? text_count(syscalls).text : "-");
    if (table->with_unknown)
        fprintf(out, " %10s", duration_or_dash(times.unknown_ns).text);
    fputc('\n', out);
}

static void add_row(struct times_table *table, const struct phrase *label, struct state_times times,
                    uint64_t syscalls)
{
    if (table->rows++ < table->page->report->options.top) {
        put_row(table, label, times, syscalls);
        return;
    }
    state_times_add(&table->rest, times);
    table->rest_syscalls += syscalls;
}

static void end_table(const struct times_table *table)
{
    const uint64_t rest = sub_or_zero(table->rows, table->page->report->options.top);
    struct phrase label = {0};
    phrase_add(&label, "%s more", text_count(rest).text);
    if (rest)
        put_row(table, &label, table->rest, table->rest_syscalls);
}

static int compare_busiest_service_first(const void *left, const void *right)
{
    const struct service_total *a = *(const struct service_total *const *)left;
    const struct service_total *b = *(const struct service_total *const *)right;
    const int order = compare_u64(b->times.running_ns + b->times.runnable_ns,
                                  a->times.running_ns + a->times.runnable_ns);
    return order ? order : (a > b) - (a < b);
}

void text_services(const struct page *page)
{
    if (page->report->services.count < 2)
        return;
    VEC(const struct service_total *) order = {0};
    vec_foreach(total, &page->report->services)
        *vec_add(&order) = total;
    vec_sort(&order, compare_busiest_service_first);
    struct times_table table =
        begin_table(page, "Services, busiest first", "service", WIDE_COLUMNS);
    vec_foreach(total, &order) {
        struct phrase label = {0};
        phrase_path(&label, service_name((*total)->service), table.columns);
        add_row(&table, &label, (*total)->times, (*total)->syscalls);
    }
    end_table(&table);
    vec_fini(&order);
}

void text_threads(const struct page *page)
{
    const struct report *report = page->report;
    if (!report->threads.count)
        return;
    VEC(const struct report_thread *) order = {0};
    bool is_wide = report->services.count > 1;
    vec_foreach(totals, &report->threads) {
        *vec_add(&order) = totals;
        is_wide |= totals->task.title && totals->task.goes_by_title;
    }
    vec_sort(&order, report_compare_busiest_threads);
    struct times_table table = begin_table(page, "Threads, busiest first", "thread",
                                           is_wide ? WIDE_COLUMNS : THREAD_COLUMNS);
    vec_foreach(totals, &order) {
        char id[16];
        const int id_columns = snprintf(id, sizeof(id), " (%" PRIu32 ")", (*totals)->task.tid);
        struct phrase label = {0};
        phrase_label(&label, (*totals)->task, table.columns - (uint32_t)id_columns);
        phrase_add(&label, "%s", id);
        add_row(&table, &label, (*totals)->times, (*totals)->syscalls);
    }
    end_table(&table);
    vec_fini(&order);
}

#include "output/text/report.h"

#include "base/output_file.h"
#include "output/text/lists.h"
#include "output/text/stalls.h"
#include "output/triggers.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define THREAD_COLUMNS 28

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

static struct short_text duration_or_dash(uint64_t duration_ns)
{
    return duration_ns ? text_duration(duration_ns) : (struct short_text){"-"};
}

/* "worker (7012)", padded to THREAD_COLUMNS. */
static void put_thread(const struct page *page, const struct thread *thread)
{
    char id[16];
    const uint32_t id_columns = (uint32_t)snprintf(id, sizeof(id), " (%" PRIu32 ")", thread->tid);
    const struct shown_name name = text_name(thread->name, THREAD_COLUMNS - id_columns);
    fprintf(page->out, "%s%-*s", name.text, (int)(THREAD_COLUMNS - name.columns), id);
}

static void put_summary(const struct page *page)
{
    const struct report *report = page->report;
    const struct model *model = report->model;
    fprintf(page->out, "\nTraced %s thread%s for %s: ", text_count(report->threads.count).text,
            plural(report->threads.count), text_duration(model->end_ns - model->start_ns).text);
    if (model->counts.kernel_events)
        fprintf(page->out, "%s kernel event%s, ", text_count(model->counts.kernel_events).text,
                plural(model->counts.kernel_events));
    fprintf(page->out, "%s context switch%s.\n", text_count(model->counts.switches).text,
            model->counts.switches == 1 ? "" : "es");

    const struct call_counts *calls = &report->call_counts;
    if (calls->pt_skipped_bytes)
        fprintf(page->out, "Calls: %s, from the %s that were needed of %s of Intel PT.\n",
                text_count(calls->calls).text,
                text_size(calls->pt_bytes - calls->pt_skipped_bytes).text,
                text_size(calls->pt_bytes).text);
    else if (report->call_source == CALL_SOURCE_INTEL_PT && !calls->pt_bytes)
        fprintf(page->out, "Calls: %s, from branches that were already decoded.\n",
                text_count(calls->calls).text);
    else if (report->call_source == CALL_SOURCE_INTEL_PT)
        fprintf(page->out, "Calls: %s, from %s of Intel PT.\n", text_count(calls->calls).text,
                text_size(calls->pt_bytes).text);
    else if (report->call_source == CALL_SOURCE_SAMPLES)
        fprintf(page->out, "Calls: inferred from %s sample%s.\n",
                text_count(model->counts.samples).text, plural(model->counts.samples));
    if (!model->has_wakeups)
        fputs("Without wake-ups (--kernel, or perf sched record), most causes cannot be seen, and "
              "a wait\n"
              "for a CPU that follows a sleep counts as blocked.\n",
              page->out);
}

static void put_loss(const struct page *page, uint64_t count, const char *what, const char *effect)
{
    if (count)
        fprintf(page->out, "%sLost: %s %s%s.%s %s\n", page->alarm, text_count(count).text, what,
                plural(count), page->plain, effect);
}

static void put_losses(const struct page *page)
{
    const struct report *report = page->report;
    const struct model_counts *counts = &report->model->counts;
    const struct call_counts *calls = &report->call_counts;
    put_loss(page, counts->lost_kernel_events, "kernel event",
             "Totals are incomplete; the timeline marks the gaps.");
    put_loss(page, counts->lost_samples, "sample", "The timeline marks the gaps.");
    put_loss(page, counts->lost_probe_hits, "probe hit",
             "Spans are missing; probe less, or raise --buffer-size.");
    put_loss(page, report->lost_perf_records, "perf record",
             "Names or switches may be missing; the timeline marks the gaps.");
    put_loss(page, calls->pt_gaps, "Intel PT section", "The calls in each are missing.");
    put_loss(page, sub_or_zero(calls->decode_errors, calls->pt_gaps),
             "undecodable Intel PT section", "The calls in each are missing.");
    if (report->model->is_cut_off)
        fprintf(page->out, "%sLost: the end of the file.%s What came before it is shown.\n",
                page->alarm, page->plain);
    if (report->model->gaps.count && !counts->lost_kernel_events && !counts->lost_samples &&
        !report->lost_perf_records && !counts->lost_probe_hits)
        fprintf(page->out, "%sLost: an unknown number of events.%s The timeline marks the gaps.\n",
                page->alarm, page->plain);
}

static int compare_busiest_first(const void *left, const void *right)
{
    const struct thread_totals *a = *(const struct thread_totals *const *)left;
    const struct thread_totals *b = *(const struct thread_totals *const *)right;
    const int order = compare_u64(b->running_ns + b->runnable_ns, a->running_ns + a->runnable_ns);
    return order ? order : (a > b) - (a < b);
}

static void put_totals(const struct page *page, const struct thread_totals *totals,
                       bool with_unknown)
{
    fprintf(page->out, " %10s %10s %10s %13s", duration_or_dash(totals->running_ns).text,
            duration_or_dash(totals->runnable_ns).text, duration_or_dash(totals->blocked_ns).text,
            totals->syscalls ? text_count(totals->syscalls).text : "-");
    if (with_unknown)
        fprintf(page->out, " %10s", duration_or_dash(totals->unknown_ns).text);
    fputc('\n', page->out);
}

static void add_totals(struct thread_totals *sum, const struct thread_totals *totals)
{
    sum->running_ns += totals->running_ns;
    sum->runnable_ns += totals->runnable_ns;
    sum->blocked_ns += totals->blocked_ns;
    sum->unknown_ns += totals->unknown_ns;
    sum->syscalls += totals->syscalls;
}

static void put_threads(const struct page *page)
{
    const struct report *report = page->report;
    VEC(const struct thread_totals *) order = {0};
    bool with_unknown = false;
    vec_foreach(totals, &report->threads) {
        *vec_add(&order) = totals;
        with_unknown |= totals->unknown_ns > 0;
    }
    vec_sort(&order, compare_busiest_first);

    fprintf(page->out, "\n%sThreads, busiest first%s\n%s  %-*s %10s %10s %10s %13s%s%s\n",
            page->bold, page->plain, page->faint, THREAD_COLUMNS, "thread", "running", "runnable",
            "blocked", "syscalls", with_unknown ? "    unknown" : "", page->plain);
    const size_t shown = min_u64(order.count, report->options.top);
    struct thread_totals rest = {0};
    for (size_t i = 0; i < order.count; i++) {
        if (i >= shown) {
            add_totals(&rest, order.items[i]);
            continue;
        }
        fputs("  ", page->out);
        put_thread(page, order.items[i]->thread);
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

int report_text_write(FILE *out, const char *name, const struct report *report, bool colour,
                      struct error *error)
{
    const struct page page = colour ? (struct page){out,          report,     "\033[1m", "\033[2m",
                                                    "\033[1;31m", "\033[32m", "\033[0m"}
                                    : (struct page){out, report, "", "", "", "", ""};
    text_verdict(&page);
    put_losses(&page);
    text_triggers(&page);
    text_causes(&page);
    text_latency(&page);
    text_worst_stalls(&page);
    text_outliers(&page);
    text_probes(&page);
    if (report->threads.count)
        put_threads(&page);
    put_summary(&page);
    return flush_stream(out, name, error);
}

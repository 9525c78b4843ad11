#include "output/html/report.h"

#include "base/text.h"
#include "output/html/findings.h"
#include "output/html/flames.h"
#include "output/html/page.h"
#include "report/losses.h"
#include "report/phrase.h"

/*
 * The data may be this large once it has the findings' paths, and once it has the flame graphs too.
 * With the scripts, that keeps a page under 2 MB.
 */
#define FINDINGS_LIMIT_BYTES 900000
#define DATA_LIMIT_BYTES 1600000
/* For the stacks of the causes' culprits. */
#define CULPRITS_BYTES 100000

#define GAP_LIMIT 500
#define THREAD_LIMIT 200
#define COMMAND_COLUMNS 200

HTML_PAGE(report_page, "report");

static void put_verdict(struct html_writer *writer)
{
    const struct report_verdict *verdict = &writer->report->verdict;
    struct json *json = writer->json;
    json_open_array(json, "sentences");
    vec_foreach(sentence, &verdict->sentences)
        html_put_text(writer, NULL, *sentence);
    json_close_array(json);
    html_put_text(writer, "advice", verdict->finding ? verdict->finding->advice : NULL);
    html_put_text(writer, "tracer", verdict->tracer);
    json_open_array(json, "unseen");
    vec_foreach(unseen, &verdict->unseen)
        html_put_text(writer, NULL, *unseen);
    json_close_array(json);
}

/* Counting from the start keeps times exact in JavaScript's numbers. */
static void put_clock(struct html_writer *writer)
{
    const struct report *report = writer->report;
    json_open_array(writer->json, "clock");
    vec_foreach(setting, &report->wall_clock) {
        const bool is_first = setting == report->wall_clock.items;
        const uint64_t from_ns = max_u64(is_first ? 0 : setting->from_ns, report->window.start_ns);
        json_open_object(writer->json, NULL);
        html_put_moment(writer, "from_ns", from_ns);
        json_string(writer->json, "stamp", wall_clock_stamp(&report->wall_clock, from_ns).text);
        json_close_object(writer->json);
    }
    json_close_array(writer->json);
}

static void put_losses(struct html_writer *writer)
{
    const struct report *report = writer->report;
    const struct report_losses losses = report_losses(report);
    json_open_array(writer->json, "losses");
    for (size_t i = 0; i < losses.count; i++) {
        const uint32_t what = html_text(writer, losses.items[i].what);
        HTML_PUT_ROW(writer, what, html_text(writer, losses.items[i].effect));
    }
    json_close_array(writer->json);
    html_put_number(writer, "gap_count", report->gaps.count);
    /* Beyond the limit, neighbours are marked as one. */
    const size_t stride = report->gaps.count / GAP_LIMIT + 1;
    json_open_array(writer->json, "gaps");
    for (size_t first = 0; first < report->gaps.count; first += stride) {
        struct window window = report->gaps.items[first].window;
        for (size_t i = first; i < min_u64(first + stride, report->gaps.count); i++) {
            window.start_ns = min_u64(window.start_ns, report->gaps.items[i].window.start_ns);
            window.end_ns = max_u64(window.end_ns, report->gaps.items[i].window.end_ns);
        }
        HTML_PUT_ROW(writer, sub_or_zero(window.start_ns, report->window.start_ns),
                     window_ns(window));
    }
    json_close_array(writer->json);
}

/* The command that was launched, or else the title of the target with the lowest pid. */
static void put_command(struct html_writer *writer)
{
    const struct report *report = writer->report;
    struct report_task task =
        report->threads.count ? report->threads.items[0].task : (struct report_task){0};
    if (report->command)
        task = report->command->task;
    const char *title = task.title ? task.title : task.name;
    html_put_text(writer, "command", title ? text_name(title, COMMAND_COLUMNS).text : NULL);
    html_put_number(writer, "pid", task.pid);
    uint64_t processes = 0;
    vec_foreach(thread, &report->threads)
        processes += thread == report->threads.items || thread->task.pid != thread[-1].task.pid;
    html_put_number(writer, "process_count", processes);
}

static void put_recording(struct html_writer *writer)
{
    const struct report *report = writer->report;
    const struct report_counts *counts = &report->counts;
    html_put_text(writer, "host", report->host);
    html_put_text(writer, "kernel", report->kernel);
    html_put_text(writer, "date",
                  wall_clock_date(&report->wall_clock, report->window.start_ns).text);
    html_put_number(writer, "duration_ns", window_ns(report->window));
    html_put_number(writer, "min_stall_ns", report->options.min_stall_ns);
    html_put_number(writer, "endpoints_left_out",
                    sub_or_zero(report->endpoints.count, report->options.top));
    html_put_number(writer, "kernel_events", counts->kernel_events);
    html_put_number(writer, "switches", counts->switches);
    html_put_number(writer, "samples", counts->samples);
    html_put_number(writer, "calls", counts->calls);
    html_put_number(writer, "stalled_ns", counts->stalled_ns);
    json_bool(writer->json, "has_pt", report->call_source == CALL_SOURCE_INTEL_PT);
    json_bool(writer->json, "has_wakeups", report->has_wakeups);
    json_bool(writer->json, "has_syscalls", report->has_syscalls && !report->has_waits_only);
    put_clock(writer);
    put_command(writer);
}

static void put_causes(struct html_writer *writer)
{
    const struct report *report = writer->report;
    writer->stack_limit_bytes = writer->size_bytes + CULPRITS_BYTES;
    json_open_array(writer->json, "causes");
    vec_foreach(total, &report->causes) {
        json_open_object(writer->json, NULL);
        html_put_text(writer, "cause", total->cause);
        html_put_text(writer, "text", total->text);
        html_put_number(writer, "stalled_ns", total->stalled_ns);
        html_put_number(writer, "longest_ns", total->longest_ns);
        html_put_number(writer, "stalls", total->stalls);
        html_put_number(writer, "culprit_count", total->culprits.count);
        json_open_array(writer->json, "culprits");
        for (size_t i = 0; i < min_u64(total->culprits.count, report->options.top); i++)
            html_put_culprit(writer, &total->culprits.items[i].worst,
                             total->culprits.items[i].share_ns);
        json_close_array(writer->json);
        json_close_object(writer->json);
    }
    json_close_array(writer->json);
}

static void put_times(struct html_writer *writer, uint32_t label, struct state_times times,
                      uint64_t syscalls)
{
    HTML_PUT_ROW(writer, label, times.running_ns, times.runnable_ns, times.blocked_ns,
                 times.unknown_ns, syscalls);
}

static void put_threads(struct html_writer *writer)
{
    const struct report *report = writer->report;
    VEC(const struct report_thread *) order = {0};
    vec_foreach(thread, &report->threads)
        *vec_add(&order) = thread;
    vec_sort(&order, report_compare_busiest_threads);
    html_put_number(writer, "thread_count", order.count);
    json_open_array(writer->json, "threads");
    for (size_t i = 0; i < min_u64(order.count, THREAD_LIMIT); i++)
        put_times(writer, html_task(writer, order.items[i]->task), order.items[i]->times,
                  order.items[i]->syscalls);
    json_close_array(writer->json);
    vec_fini(&order);

    html_put_number(writer, "service_count", report->services.count);
    json_open_array(writer->json, "services");
    for (size_t i = 0; i < min_u64(report->services.count, THREAD_LIMIT); i++) {
        const struct service_total *total = &report->services.items[i];
        put_times(writer, html_text(writer, service_name(total->service)), total->times,
                  total->syscalls);
    }
    json_close_array(writer->json);
    json_bool(writer->json, "has_one_service",
              report->services.count == 1 && report->services.items[0].service);
}

static void put_report(struct json *json, const void *report)
{
    struct html_writer writer = {.json = json, .report = report};
    put_verdict(&writer);
    put_recording(&writer);
    put_losses(&writer);
    put_causes(&writer);
    put_threads(&writer);
    html_put_findings(&writer, FINDINGS_LIMIT_BYTES);
    html_put_flames(&writer, DATA_LIMIT_BYTES);
    html_finish(&writer);
}

int report_html_write(FILE *out, const char *name, const struct report *report, struct error *error)
{
    return html_page_write(out, name, &report_page, put_report, report, error);
}

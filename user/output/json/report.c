#include "output/json/report.h"

#include "base/output_file.h"
#include "output/json/findings.h"
#include "output/json/lists.h"
#include "output/json/profile.h"
#include "output/json/requests.h"
#include "report/verdict.h"

#define SCHEMA 1

static const char *const call_sources[] = {
    [CALL_SOURCE_NONE] = "none",
    [CALL_SOURCE_SAMPLES] = "samples",
    [CALL_SOURCE_INTEL_PT] = "intel_pt",
};

static const char *const lost_kinds[] = {
    [LOST_KERNEL_EVENTS] = "kernel_events", [LOST_SAMPLES] = "samples",
    [LOST_SIDEBAND] = "perf_records",       [LOST_PROBES] = "probe_hits",
    [LOST_SYSCALLS] = "kernel_events",      [LOST_TRANSFERS] = "kernel_events",
};

static void put_verdict(struct json *json, const struct report_verdict *verdict)
{
    const struct finding *finding = verdict->finding;
    struct arena arena = {0};
    const char *text = "";
    vec_foreach(sentence, &verdict->sentences)
        text = arena_printf(&arena, "%s%s%s", text, *text ? " " : "", *sentence);
    json_open_object(json, "verdict");
    json_string(json, "kind", verdict_kind_name(verdict->kind));
    json_string(json, "text", text);
    json_task(json, "thread", finding ? finding->task : (struct report_task){0});
    json_uint_if(json, "start_ns", finding, verdict->start_ns);
    if (finding)
        json_date(json, "start_time", verdict->start_ns);
    else
        json_null(json, "start_time");
    json_uint_if(json, "duration_ns", finding, verdict->duration_ns);
    json_open_array(json, "unseen");
    vec_foreach(unseen, &verdict->unseen)
        json_string(json, NULL, *unseen);
    json_close_array(json);
    json_close_object(json);
    arena_fini(&arena);
}

static void put_tracer(struct json *json, const struct report *report)
{
    json_open_object(json, "tracer");
    json_uint_if(json, "cpu_ns", report->has_tracer, report->counts.tracer_cpu_ns);
    json_uint_if(json, "stalled_targets_ns", report->has_tracer, report->counts.tracer_stalled_ns);
    json_close_object(json);
}

static void put_counts(struct json *json, const struct report *report)
{
    const struct report_counts *counts = &report->counts;
    json_open_object(json, "counts");
    json_uint(json, "kernel_events", counts->kernel_events);
    json_uint(json, "switches", counts->switches);
    json_uint(json, "samples", counts->samples);
    json_uint(json, "calls", counts->calls);
    json_uint(json, "pt_bytes", counts->pt_bytes);
    json_uint(json, "decode_errors", counts->decode_errors);
    json_uint(json, "pt_skipped_bytes", counts->pt_skipped_bytes);
    json_close_object(json);

    json_open_object(json, "lost");
    json_uint(json, "kernel_events", counts->lost_kernel_events);
    json_uint(json, "samples", counts->lost_samples);
    json_uint(json, "pt_gaps", counts->lost_pt_gaps);
    json_uint(json, "perf_records", counts->lost_perf_records);
    json_uint(json, "probe_hits", counts->lost_probe_hits);
    json_close_object(json);
}

static void put_gaps(struct json *json, const struct report *report)
{
    json_open_array(json, "gaps");
    vec_foreach(gap, &report->gaps) {
        json_open_object(json, NULL);
        json_string(json, "lost",
                    gap->what < ARRAY_SIZE(lost_kinds) ? lost_kinds[gap->what] : NULL);
        json_uint_if(json, "cpu", gap->cpu != CPU_UNKNOWN, gap->cpu);
        json_times(json, gap->window.start_ns, window_ns(gap->window));
        json_uint(json, "count", gap->count);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_threads(struct json *json, const struct report *report)
{
    json_open_array(json, "threads");
    vec_foreach(totals, &report->threads) {
        json_open_object(json, NULL);
        json_task(json, "name", totals->task);
        json_bool(json, "has_exited", totals->died);
        json_states(json, totals->times);
        json_uint_if(json, "syscalls", !report->has_waits_only, totals->syscalls);
        json_close_object(json);
    }
    json_close_array(json);
}

int report_json_write(FILE *out, const char *name, const struct report *report, struct error *error)
{
    struct json json = {.out = out, .wall_clock = &report->wall_clock};
    json_open_object(&json, NULL);
    json_uint(&json, "schema", SCHEMA);
    json_string(&json, "call_source", call_sources[report->call_source]);
    json_string(&json, "host", report->host);
    json_string(&json, "kernel", report->kernel);
    json_times(&json, report->window.start_ns, window_ns(report->window));
    json_bool(&json, "is_cut_off", report->is_cut_off);
    json_bool(&json, "has_wakeups", report->has_wakeups);
    put_verdict(&json, &report->verdict);
    put_tracer(&json, report);
    put_counts(&json, report);
    put_gaps(&json, report);
    json_triggers(&json, report);
    put_threads(&json, report);
    json_requests(&json, report);
    json_lists(&json, report);
    json_profile(&json, report);
    json_close_object(&json);
    return flush_stream(out, name, error);
}

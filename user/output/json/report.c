#include "output/json/report.h"

#include "arch/x86_64/syscall.h"
#include "base/output_file.h"
#include "output/json/lists.h"
#include "output/json/parts.h"
#include "output/json/stalls.h"
#include "output/triggers.h"

#define SCHEMA 1

static const char *const call_sources[] = {
    [CALL_SOURCE_NONE] = "none",
    [CALL_SOURCE_SAMPLES] = "samples",
    [CALL_SOURCE_INTEL_PT] = "intel_pt",
};

static const char *const lost_kinds[] = {
    [LOST_KERNEL_EVENTS] = "kernel_events",
    [LOST_SAMPLES] = "samples",
    [LOST_SIDEBAND] = "perf_records",
    [LOST_PROBES] = "probe_hits",
};

static void put_counts(struct json *json, const struct report *report)
{
    const struct model_counts *counts = &report->model->counts;
    json_open_object(json, "counts");
    json_uint(json, "kernel_events", counts->kernel_events);
    json_uint(json, "switches", counts->switches);
    json_uint(json, "samples", counts->samples);
    json_uint(json, "calls", report->call_counts.calls);
    json_uint(json, "pt_bytes", report->call_counts.pt_bytes);
    json_uint(json, "decode_errors", report->call_counts.decode_errors);
    json_uint(json, "pt_skipped_bytes", report->call_counts.pt_skipped_bytes);
    json_close_object(json);

    json_open_object(json, "lost");
    json_uint(json, "kernel_events", counts->lost_kernel_events);
    json_uint(json, "samples", counts->lost_samples);
    json_uint(json, "pt_gaps", report->call_counts.pt_gaps);
    json_uint(json, "perf_records", report->lost_perf_records);
    json_uint(json, "probe_hits", counts->lost_probe_hits);
    json_close_object(json);
}

static void put_gaps(struct json *json, const struct model *model)
{
    json_open_array(json, "gaps");
    vec_foreach(gap, &model->gaps) {
        json_open_object(json, NULL);
        json_string(json, "lost",
                    gap->what < ARRAY_SIZE(lost_kinds) ? lost_kinds[gap->what] : NULL);
        json_cpu(json, "cpu", gap->cpu);
        json_stretch(json, gap->start_ns, gap->end_ns - gap->start_ns);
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
        json_thread(json, "name", totals->thread);
        json_states(json, totals);
        json_uint(json, "syscalls", totals->syscalls);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_queue_waits(struct json *json, const struct report *report)
{
    json_open_array(json, "run_queue_waits");
    vec_foreach(wait, &report->queue_waits) {
        json_open_object(json, NULL);
        json_thread(json, "thread", wait->thread);
        json_stretch(json, wait->start_ns, wait->duration_ns);
        json_cpu(json, "cpu", wait->cpu);
        json_bool(json, "preempted", wait->preempted);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_slow_syscalls(struct json *json, const struct report *report)
{
    json_open_array(json, "slowest_syscalls");
    vec_foreach(slow, &report->slow_syscalls) {
        const struct syscall *call = slow->syscall;
        char scratch[SYSCALL_NAME_BYTES];
        json_open_object(json, NULL);
        json_thread(json, "thread", slow->during.thread);
        json_stretch(json, call->start_ns, call->end_ns - call->start_ns);
        json_string(json, "syscall", syscall_name(call->abi, call->number, scratch));
        json_int(json, "result", call->result);
        json_string(json, "errno", syscall_error_name(call->result));
        json_states(json, &slow->during);
        json_close_object(json);
    }
    json_close_array(json);
}

int report_json_write(FILE *out, const char *name, const struct report *report, struct error *error)
{
    const struct model *model = report->model;
    struct json json = {.out = out};
    json_open_object(&json, NULL);
    json_uint(&json, "schema", SCHEMA);
    json_string(&json, "call_source", call_sources[report->call_source]);
    json_stretch(&json, model->start_ns, model->end_ns - model->start_ns);
    json_bool(&json, "is_cut_off", model->is_cut_off);
    json_bool(&json, "has_wakeups", model->has_wakeups);
    put_counts(&json, report);
    put_gaps(&json, model);
    json_triggers(&json, report);
    put_threads(&json, report);
    json_stalls(&json, report);
    json_lists(&json, report);
    put_queue_waits(&json, report);
    put_slow_syscalls(&json, report);
    json_close_object(&json);
    return flush_stream(out, name, error);
}

#include "output/json/lists.h"

#include "output/json/findings.h"

#include <string.h>

static void put_trigger(struct json *json, const struct report_trigger *trigger)
{
    const struct finding *timed = trigger->timed;
    json_open_object(json, NULL);
    json_string(json, "spec", trigger->spec);
    json_task(json, "thread", timed->task);
    json_uint(json, "time_ns", trigger->time_ns);
    json_date(json, "time", trigger->time_ns);
    json_uint_if(json, "duration_ns", timed->duration_ns, timed->duration_ns);
    json_states(json, timed->times);
    json_string(json, "syscall", timed->place.syscall);
    json_place(json, &timed->place);
    json_breakdown(json, timed);
    json_string(json, "signal", trigger->signal);
    if (trigger->has_indicator) {
        json_open_object(json, "indicator");
        json_uint(json, "start_tsc", trigger->start_tsc);
        json_int(json, "value", trigger->value);
        json_close_object(json);
    } else {
        json_null(json, "indicator");
    }
    json_uint(json, "freeze_delay_ns", trigger->freeze_delay_ns);
    json_uint_if(json, "pt_before_ns", trigger->has_pt, trigger->pt_before_ns);
    json_uint_if(json, "pt_after_ns", trigger->has_pt, trigger->freeze_delay_ns);
    json_stall(json, "stall", trigger->stall);
    json_close_object(json);
}

void json_triggers(struct json *json, const struct report *report)
{
    json_open_array(json, "triggers");
    vec_foreach(trigger, &report->triggers)
        put_trigger(json, trigger);
    json_close_array(json);
}

static void put_cause(struct json *json, const struct cause_total *total, uint32_t top)
{
    json_open_object(json, NULL);
    json_string(json, "cause", total->cause);
    json_uint(json, "stalls", total->stalls);
    json_uint(json, "stalled_ns", total->stalled_ns);
    json_uint(json, "longest_ns", total->longest_ns);
    json_open_array(json, "culprits");
    for (size_t i = 0; i < min_u64(total->culprits.count, top); i++) {
        const struct culprit_total *culprit = &total->culprits.items[i];
        json_open_object(json, NULL);
        json_culprit(json, &culprit->worst, culprit->share_ns);
        json_uint(json, "stalls", culprit->stalls);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void put_service(struct json *json, const struct report *report,
                        const struct service_total *total)
{
    json_open_object(json, NULL);
    json_service(json, total->service);
    json_uint(json, "threads", total->threads);
    json_states(json, total->times);
    json_uint_if(json, "syscalls", !report->has_waits_only, total->syscalls);
    json_uint(json, "stalls", total->stalls);
    json_uint(json, "stalled_ns", total->stalled_ns);
    json_uint(json, "longest_ns", total->longest_ns);
    json_open_array(json, "causes");
    vec_foreach(cause, &total->causes) {
        json_open_object(json, NULL);
        json_string(json, "cause", cause->name);
        json_uint(json, "stalls", cause->count);
        json_uint(json, "stalled_ns", cause->share_ns);
        json_close_object(json);
    }
    json_close_array(json);
    json_open_array(json, "culprits");
    for (size_t i = 0; i < min_u64(total->culprits.count, report->options.top); i++) {
        const struct service_culprit *culprit = &total->culprits.items[i];
        json_open_object(json, NULL);
        json_culprit(json, &culprit->worst, culprit->share_ns);
        json_uint(json, "stalls", culprit->stalls);
        json_bool(json, "is_several", culprit->is_several);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void put_stalls(struct json *json, const struct report *report)
{
    json_open_array(json, "services");
    vec_foreach(total, &report->services)
        put_service(json, report, total);
    json_close_array(json);
    json_open_array(json, "causes");
    vec_foreach(total, &report->causes)
        put_cause(json, total, report->options.top);
    json_close_array(json);
    json_open_array(json, "stalls");
    vec_foreach(stall, &report->stalls)
        json_stall(json, NULL, *stall);
    json_close_array(json);
}

static void put_latency(struct json *json, const struct report *report)
{
    const struct histogram *latency = &report->wakeup_latency;
    json_open_object(json, "wakeup_latency");
    json_uint(json, "wakeups", latency->count);
    json_uint_if(json, "p50_ns", latency->count, histogram_percentile(latency, 50));
    json_uint_if(json, "p99_ns", latency->count, histogram_percentile(latency, 99));
    json_uint_if(json, "max_ns", latency->count, latency->max_ns);
    json_open_array(json, "histogram");
    for (size_t i = 0; i < LATENCY_DECADES; i++) {
        json_open_object(json, NULL);
        json_uint(json, "from_ns", latency_decade_ns(i));
        json_uint(json, "count", report->counts.latency_decades[i]);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void put_outliers(struct json *json, const char *key, const struct report *report,
                         const struct finding_groups *groups)
{
    json_open_array(json, key);
    for (size_t i = 0; i < min_u64(groups->count, report->options.top); i++) {
        const struct finding *finding = groups->items[i].longest;
        json_open_object(json, NULL);
        json_task(json, "thread", finding->task);
        json_times(json, finding->window.start_ns, finding->duration_ns);
        json_bool(json, "began_earlier", finding->began_earlier);
        json_uint(json, "end_ns", finding->window.end_ns);
        json_uint(json, "count", groups->items[i].durations.count);
        json_string(json, "syscall", finding->place.syscall);
        json_place(json, &finding->place);
        json_stack(json, "kernel_stack", finding->place.kernel_stack);
        json_breakdown(json, finding);
        if (groups == &report->unusual_waits) {
            json_uint(json, "usual_ns", finding->usual_ns);
            json_uint_if(json, "waker_tid", finding->waker.name, finding->waker.tid);
        }
        json_close_object(json);
    }
    json_close_array(json);
}

/* Several parts may have one cause, and a key may come only once. */
static void put_stalled_by_cause(struct json *json, const struct finding *call)
{
    json_open_object(json, "stalled_ns");
    vec_foreach(part, &call->parts) {
        uint64_t stalled_ns = 0;
        const struct report_part *first = NULL;
        vec_foreach(other, &call->parts)
            if (other->is_stall && strcmp(other->cause, part->cause) == 0) {
                first = first ? first : other;
                stalled_ns += other->share_ns;
            }
        if (first == part)
            json_uint(json, part->cause, stalled_ns);
    }
    json_close_object(json);
}

static void put_probe(struct json *json, const struct report_probe *probe)
{
    json_open_object(json, NULL);
    json_string(json, "function", probe->function);
    json_uint(json, "calls", probe->durations.count);
    json_uint(json, "unpaired", probe->unpaired_count);
    json_uint(json, "p50_ns", histogram_percentile(&probe->durations, 50));
    json_open_array(json, "slowest");
    vec_foreach(call, &probe->slowest) {
        json_open_object(json, NULL);
        json_task(json, "thread", (*call)->task);
        json_times(json, (*call)->window.start_ns, (*call)->duration_ns);
        json_states(json, (*call)->times);
        put_stalled_by_cause(json, *call);
        json_breakdown(json, *call);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void put_queue_waits(struct json *json, const struct report *report)
{
    json_open_array(json, "run_queue_waits");
    vec_foreach(wait, &report->queue_waits) {
        json_open_object(json, NULL);
        json_task(json, "thread", wait->task);
        json_times(json, wait->window.start_ns, window_ns(wait->window));
        json_uint_if(json, "cpu", wait->cpu != CPU_UNKNOWN, wait->cpu);
        json_bool(json, "preempted", wait->preempted);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_slow_syscalls(struct json *json, const struct report *report)
{
    json_open_array(json, "slowest_syscalls");
    vec_foreach(call, &report->slow_syscalls) {
        json_open_object(json, NULL);
        json_task(json, "thread", call->task);
        json_times(json, call->window.start_ns, window_ns(call->window));
        json_string(json, "syscall", call->name);
        json_int(json, "result", call->result);
        json_string(json, "errno", call->error_name);
        json_states(json, call->times);
        json_close_object(json);
    }
    json_close_array(json);
}

void json_lists(struct json *json, const struct report *report)
{
    put_stalls(json, report);
    put_latency(json, report);
    put_outliers(json, "longest_runs", report, &report->runs);
    put_outliers(json, "unusual_waits", report, &report->unusual_waits);
    json_open_array(json, "probes");
    vec_foreach(probe, &report->probes)
        put_probe(json, probe);
    json_close_array(json);
    put_queue_waits(json, report);
    put_slow_syscalls(json, report);
}

#include "output/json/lists.h"

#include "output/json/parts.h"

static void put_latency(struct json *json, const struct latency *latency)
{
    json_open_object(json, "wakeup_latency");
    json_uint(json, "wakeups", latency->wakeups);
    json_uint_if(json, "p50_ns", latency->wakeups, latency->p50_ns);
    json_uint_if(json, "p99_ns", latency->wakeups, latency->p99_ns);
    json_uint_if(json, "max_ns", latency->wakeups, latency->max_ns);
    json_open_array(json, "histogram");
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        json_open_object(json, NULL);
        json_uint(json, "from_ns", latency_bucket_ns(i));
        json_uint(json, "count", latency->buckets[i]);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void put_outliers(struct json *json, const char *key, const struct outliers *outliers,
                         bool are_waits)
{
    json_open_array(json, key);
    vec_foreach(outlier, outliers) {
        json_open_object(json, NULL);
        json_thread(json, "thread", outlier->thread);
        json_stretch(json, outlier->start_ns, outlier->duration_ns);
        json_uint(json, "count", outlier->count);
        json_syscall(json, outlier->syscall);
        json_place(json, outlier->place.user);
        json_stack(json, "kernel_stack", outlier->place.kernel);
        if (are_waits) {
            json_uint(json, "usual_ns", outlier->usual_ns);
            json_uint_if(json, "waker_tid", outlier->waker,
                         outlier->waker ? outlier->waker->tid : 0);
        }
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_call(struct json *json, const struct probed_call *call)
{
    json_open_object(json, NULL);
    json_thread(json, "thread", call->during.thread);
    json_stretch(json, call->span->start_ns, call->span->end_ns - call->span->start_ns);
    json_states(json, &call->during);
    json_open_object(json, "stalled_ns");
    for (enum cause cause = 0; cause < CAUSES; cause++)
        if (call->stalled_ns[cause])
            json_uint(json, cause_name(cause), call->stalled_ns[cause]);
    json_close_object(json);
    json_close_object(json);
}

static void put_probes(struct json *json, const struct probed_functions *functions)
{
    json_open_array(json, "probes");
    vec_foreach(function, functions) {
        json_open_object(json, NULL);
        json_string(json, "function", function->function->name);
        json_uint(json, "calls", function->calls);
        json_uint(json, "p50_ns", function->p50_ns);
        json_open_array(json, "slowest");
        vec_foreach(call, &function->slowest)
            put_call(json, call);
        json_close_array(json);
        json_close_object(json);
    }
    json_close_array(json);
}

void json_lists(struct json *json, const struct report *report)
{
    put_latency(json, &report->latency);
    put_outliers(json, "longest_runs", &report->runs, false);
    put_outliers(json, "unusual_waits", &report->unusual_waits, true);
    put_probes(json, &report->probed);
}

#include "output/json/requests.h"

#include "output/json/findings.h"
#include "output/json/profile.h"

static void put_step(struct json *json, const struct report_step *step)
{
    json_open_object(json, NULL);
    json_uint(json, "start_ns", step->window.start_ns);
    json_uint(json, "duration_ns", window_ns(step->window));
    json_task(json, "thread", step->task);
    json_string(json, "cause", step->cause);
    json_string(json, "root_cause", step->root_cause);
    json_bool(json, "is_estimate", step->is_estimate);
    json_string(json, "syscall", step->place.syscall);
    json_place(json, &step->place);
    json_string(json, "peer", step->peer);
    json_uint_if(json, "retransmits", step->peer, step->retransmits);
    json_open_array(json, "culprits");
    vec_foreach(culprit, &step->culprits) {
        json_open_object(json, NULL);
        json_culprit(json, culprit, culprit->share_ns);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void put_path(struct json *json, const char *key, const struct finding *finding)
{
    json_open_object(json, key);
    json_task(json, "thread", finding->task);
    json_times(json, finding->window.start_ns, finding->duration_ns);
    json_string(json, "peer", finding->peer);
    json_bool(json, "is_inferred", finding->is_inferred);
    json_string(json, "advice", finding->advice);
    json_open_array(json, "path");
    vec_foreach(step, &finding->path)
        put_step(json, step);
    json_close_array(json);
    json_close_object(json);
}

static void put_excess(struct json *json, const struct report_endpoint *endpoint)
{
    json_uint(json, "slow_count", endpoint->slow_count);
    json_uint(json, "excess_ns", endpoint->excess_ns);
    json_open_array(json, "excess");
    vec_foreach(part, &endpoint->parts) {
        if (!part->share_ns)
            break;
        json_open_object(json, NULL);
        json_string(json, "cause", part->cause);
        json_string(json, "root_cause", part->root_cause);
        json_uint(json, "share_ns", part->share_ns);
        json_task(json, "thread", part->task);
        json_string(json, "function", part->function);
        json_string(json, "text", part->text);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_endpoint(struct json *json, const struct report_endpoint *endpoint)
{
    static const char *const sources[] = {
        [REQUEST_SOCKET] = "socket", [REQUEST_FUNCTION] = "function", [REQUEST_USDT] = "usdt"};
    static const char *const reasons[UNPAIRED_REASONS] = {[UNPAIRED_OVERLAP] = "overlapping",
                                                          [UNPAIRED_STREAM] = "streams",
                                                          [UNPAIRED_IO_URING] = "io_uring"};
    const struct histogram *durations = &endpoint->durations;
    json_open_object(json, NULL);
    json_string(json, "source", sources[endpoint->source]);
    json_string(json, "name", endpoint->name);
    json_uint(json, "count", durations->count);
    json_uint_if(json, "p50_ns", durations->count, histogram_percentile(durations, 50));
    json_uint_if(json, "p99_ns", durations->count, histogram_percentile(durations, 99));
    json_uint_if(json, "max_ns", durations->count, durations->max_ns);
    json_open_object(json, "unpaired");
    for (size_t i = 0; i < UNPAIRED_REASONS; i++)
        json_uint(json, reasons[i], endpoint->unpaired_counts[i]);
    json_close_object(json);
    put_excess(json, endpoint);
    json_open_array(json, "slowest");
    vec_foreach(request, &endpoint->slowest)
        put_path(json, NULL, *request);
    json_close_array(json);
    json_endpoint_profile(json, endpoint);
    json_close_object(json);
}

void json_requests(struct json *json, const struct report *report)
{
    json_open_array(json, "requests");
    vec_foreach(endpoint, &report->endpoints)
        put_endpoint(json, endpoint);
    json_close_array(json);
    if (report->command)
        put_path(json, "command", report->command);
    else
        json_null(json, "command");
}

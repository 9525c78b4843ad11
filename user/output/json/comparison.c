#include "output/json/comparison.h"

#include "base/output_file.h"

#include <math.h>

#define SCHEMA 1

/* null if it is infinite. */
static void put_number(struct json *json, const char *key, double value)
{
    if (isfinite(value))
        json_int(json, key, rounded(value));
    else
        json_null(json, key);
}

static void put_times(struct json *json, double before_ns, double after_ns)
{
    put_number(json, "before_ns", before_ns);
    put_number(json, "after_ns", after_ns);
}

static void put_recording(struct json *json, const char *key, const struct summary *summary)
{
    json_open_object(json, key);
    json_string(json, "input", summary->input_name);
    json_string(json, "host", summary->host);
    json_string(json, "kernel", summary->kernel);
    json_string(json, "start_time", summary->start_time);
    put_number(json, "duration_ns", summary->duration_ns);
    json_close_object(json);
}

static void put_endpoint(struct json *json, const char *key,
                         const struct summary_endpoint *endpoint)
{
    if (!endpoint) {
        json_null(json, key);
        return;
    }
    json_open_object(json, key);
    json_string(json, "source", endpoint->source);
    json_string(json, "name", endpoint->name);
    put_number(json, "count", endpoint->count);
    json_close_object(json);
}

static void put_stretches(struct json *json, const char *key, const double *stretches_ns,
                          bool has_any)
{
    json_open_array(json, key);
    for (size_t i = 0; has_any && i < STRETCHES; i++)
        put_number(json, NULL, stretches_ns[i]);
    json_close_array(json);
}

static void put_figure(struct json *json, const struct diff_figure *figure)
{
    json_open_object(json, NULL);
    json_string(json, "figure", figure_name(figure->kind));
    json_string(json, "label", figure_label(figure->kind));
    put_times(json, figure->before_ns, figure->after_ns);
    put_number(json, "change_percent", change_percent(figure->before_ns, figure->after_ns));
    put_number(json, "noise_percent", figure->noise > 0 ? 100 * figure->noise : INFINITY);
    json_string(json, "outcome", outcome_name(figure->outcome));
    json_string(json, "text", figure_judgement(figure));
    put_stretches(json, "before_stretches_ns", figure->before_stretches_ns, figure->noise > 0);
    put_stretches(json, "after_stretches_ns", figure->after_stretches_ns, figure->noise > 0);
    json_close_object(json);
}

static void put_function(struct json *json, const char *key, const struct diff_row *row)
{
    if (!row->name) {
        json_null(json, key);
        return;
    }
    json_open_object(json, key);
    json_string(json, "function", row->name);
    put_times(json, row->before_ns, row->after_ns);
    json_close_object(json);
}

static void put_reason(struct json *json, const struct diff_reason *reason)
{
    json_open_object(json, NULL);
    json_string(json, "cause", reason->cause);
    put_times(json, reason->before_ns, reason->after_ns);
    put_function(json, "caller", &reason->caller);
    json_open_array(json, "functions");
    vec_foreach(function, &reason->functions)
        put_function(json, NULL, function);
    json_close_array(json);
    json_open_array(json, "culprits");
    vec_foreach(culprit, &reason->culprits) {
        json_open_object(json, NULL);
        json_string(json, "thread", culprit->name);
        json_string(json, "function", culprit->function);
        put_times(json, culprit->before_ns, culprit->after_ns);
        json_close_object(json);
    }
    json_close_array(json);
    json_string(json, "limit_before", reason->limit_before);
    json_string(json, "limit_after", reason->limit_after);
    json_close_object(json);
}

static void put_subject(struct json *json, const struct diff_subject *subject)
{
    json_open_object(json, NULL);
    json_string(json, "per", diff_unit_name(subject->unit));
    put_endpoint(json, "before", subject->before);
    put_endpoint(json, "after", subject->after);
    json_string(json, "outcome", outcome_name(subject->outcome));
    json_open_array(json, "figures");
    for (size_t i = 0; i < subject->figures.count; i++)
        put_figure(json, &subject->figures.items[i]);
    json_close_array(json);
    json_bool(json, "explains_excess", subject->explains_excess);
    json_open_array(json, "reasons");
    vec_foreach(reason, &subject->reasons)
        put_reason(json, reason);
    json_close_array(json);
    json_close_object(json);
}

static void put_unpaired(struct json *json, const char *key, const struct diff_endpoints *endpoints)
{
    json_open_array(json, key);
    vec_foreach(endpoint, endpoints)
        put_endpoint(json, NULL, *endpoint);
    json_close_array(json);
}

void json_comparison(struct json *json, const struct comparison *comparison)
{
    json_uint(json, "schema", SCHEMA);
    json_string(json, "outcome", outcome_name(comparison->outcome));
    put_number(json, "regression_percent", comparison->regression_percent);
    json_open_array(json, "verdict");
    vec_foreach(sentence, &comparison->sentences)
        json_string(json, NULL, *sentence);
    json_close_array(json);
    json_open_array(json, "caveats");
    vec_foreach(caveat, &comparison->caveats)
        json_string(json, NULL, *caveat);
    json_close_array(json);
    put_recording(json, "before", comparison->before);
    put_recording(json, "after", comparison->after);
    json_open_array(json, "subjects");
    vec_foreach(subject, &comparison->subjects)
        put_subject(json, subject);
    json_close_array(json);
    put_unpaired(json, "only_before", &comparison->only_before);
    put_unpaired(json, "only_after", &comparison->only_after);
}

int comparison_json_write(FILE *out, const char *name, const struct comparison *comparison,
                          struct error *error)
{
    struct json json = {.out = out};
    json_open_object(&json, NULL);
    json_comparison(&json, comparison);
    json_close_object(&json);
    return flush_stream(out, name, error);
}

#include "input/json/keys.h"

#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define SCHEMA 1
#define NUMBER_LIMIT 0x1p64

struct key_reader {
    struct summary *summary;
    struct map name_by_tid;
    struct map pid_by_tid;
    struct map exited_tids;
    const char *bad_key; /* the first, and what is wrong with it */
    const char *fault;
};

static void refuse(struct key_reader *reader, const char *key, const char *fault)
{
    if (reader->bad_key)
        return;
    reader->bad_key = key;
    reader->fault = fault;
}

/* NULL if it is absent or null, as in an object that is NULL itself. */
static const json_t *member(struct key_reader *reader, const json_t *object, const char *key,
                            json_type type)
{
    static const char *const faults[] = {[JSON_OBJECT] = "is not an object",
                                         [JSON_ARRAY] = "is not a list",
                                         [JSON_STRING] = "is not text",
                                         [JSON_REAL] = "is not a number",
                                         [JSON_TRUE] = "is not true or false"};
    const json_t *value = json_object_get(object, key);
    if (!value || json_is_null(value))
        return NULL;
    if ((json_is_false(value) ? JSON_TRUE : json_typeof(value)) == type)
        return value;
    refuse(reader, key, faults[type]);
    return NULL;
}

static double number_or_zero(struct key_reader *reader, const json_t *object, const char *key)
{
    const double value = json_number_value(member(reader, object, key, JSON_REAL));
    if (value >= 0 && value < NUMBER_LIMIT)
        return round(value);
    refuse(reader, key, "is out of range");
    return 0;
}

static void require(struct key_reader *reader, const json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        refuse(reader, key, "is missing");
}

static double number(struct key_reader *reader, const json_t *object, const char *key)
{
    require(reader, object, key);
    return number_or_zero(reader, object, key);
}

static bool flag(struct key_reader *reader, const json_t *object, const char *key)
{
    const json_t *value = member(reader, object, key, JSON_TRUE);
    return json_is_true(value);
}

static const char *stored(struct key_reader *reader, const char *text)
{
    return text ? string_pool_add(&reader->summary->strings, text, strlen(text)) : NULL;
}

static const char *text_or_null(struct key_reader *reader, const json_t *object, const char *key)
{
    return stored(reader, json_string_value(member(reader, object, key, JSON_STRING)));
}

static const char *text(struct key_reader *reader, const json_t *object, const char *key)
{
    require(reader, object, key);
    const char *value = text_or_null(reader, object, key);
    return value ? value : "";
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here. */
#define each_item(item, reader, object, key)                                                \
    for (const json_t *item##_list = member(reader, object, key, JSON_ARRAY), *item = NULL; \
         item##_list; item##_list = NULL)                                                   \
        for (size_t item##_index = 0; (item = json_array_get(item##_list, item##_index));   \
             item##_index++)
/* NOLINTEND(bugprone-macro-parentheses) */

/*
 * "" for the rows that stand for no one function. The compiler's marks on its copies of a function,
 * as in parse.isra.0, change from build to build.
 */
static const char *function_of(struct key_reader *reader, const json_t *object)
{
    static const char *const marks[] = {".isra.", ".constprop.", ".part.", ".lto_priv.", ".llvm."};
    const char *name = text_or_null(reader, object, "function");
    if (!name || strcmp(name, "[other]") == 0 || strcmp(name, "[no stack]") == 0)
        return "";
    size_t length = strlen(name);
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
        const char *mark = strstr(name, marks[i]);
        if (mark && mark[strlen(marks[i])] >= '0' && mark[strlen(marks[i])] <= '9')
            length = min_u64(length, (size_t)(mark - name));
    }
    return string_pool_add(&reader->summary->strings, name, length);
}

static void read_series(struct key_reader *reader, const json_t *object, const char *key,
                        struct summary_series *series)
{
    const json_t *from = member(reader, object, key, JSON_OBJECT);
    series->bucket_ns = from ? fmax(number(reader, from, "bucket_ns"), 1) : 0;
    each_item(bucket, reader, from, "buckets") {
        *vec_add(series) = (struct summary_bucket){
            .start_ns = number(reader, bucket, "start_ns"),
            .count = fmax(number(reader, bucket, "count"), 1),
            .sum_ns = number(reader, bucket, "sum_ns"),
            .typical_ns = number_or_zero(reader, bucket, "typical_ns"),
            .max_ns = number_or_zero(reader, bucket, "max_ns"),
        };
    }
}

/* ---- The targets ---- */

static void read_threads(struct key_reader *reader, const json_t *root)
{
    struct summary *summary = reader->summary;
    each_item(thread, reader, root, "threads") {
        const double running_ns = number(reader, thread, "running_ns");
        summary->running_ns += running_ns;
        summary->has_scheduling |= running_ns + number(reader, thread, "blocked_ns") > 0;
        const uint64_t tid = (uint64_t)number(reader, thread, "tid");
        map_set_pointer(&reader->name_by_tid, tid, text(reader, thread, "name"));
        map_set(&reader->exited_tids, tid, flag(reader, thread, "has_exited"));
        map_set(&reader->pid_by_tid, tid, (uint64_t)number(reader, thread, "pid"));
    }
    *vec_add(&summary->causes) =
        (struct summary_share){"running", "", .time_ns = summary->running_ns};
}

/* One that -d cut short has no run time, and that of one which only starts a daemon says nothing.
 */
static void read_command(struct key_reader *reader, const json_t *command)
{
    struct summary *summary = reader->summary;
    const double tid = number_or_zero(reader, command, "tid");
    const double life_ns = number_or_zero(reader, command, "duration_ns");
    if (!map_get(&reader->exited_tids, (uint64_t)tid) || life_ns < summary->duration_ns / 2)
        return;
    summary->command_ns = life_ns;
    each_item(step, reader, command, "path") {
        const bool is_child = number_or_zero(reader, step, "pid") != tid;
        *vec_add(&summary->command) = (struct summary_share){
            text(reader, step, "cause"),
            is_child ? text(reader, step, "thread") : function_of(reader, step),
            .time_ns = number(reader, step, "duration_ns")};
    }
}

/* Threads whose names differ only in a number, and those of another run, are one culprit. */
static const char *culprit_name(struct key_reader *reader, const json_t *culprit)
{
    const char *thread = text(reader, culprit, "thread");
    size_t length = strlen(thread);
    if (strncmp(thread, "kworker/", strlen("kworker/")) == 0)
        length = strlen("kworker");
    size_t stem = length;
    while (stem && strchr("0123456789", thread[stem - 1]))
        stem--;
    const bool is_numbered = stem > 1 && stem < length && strchr("-_/#: ", thread[stem - 1]);
    return string_pool_add(&reader->summary->strings, thread, is_numbered ? stem - 1 : length);
}

static void read_causes(struct key_reader *reader, const json_t *root)
{
    struct summary *summary = reader->summary;
    each_item(total, reader, root, "causes") {
        const char *cause = text(reader, total, "cause");
        const double stalled_ns = number(reader, total, "stalled_ns");
        summary->stalled_ns += stalled_ns;
        *vec_add(&summary->causes) = (struct summary_share){cause, "", .time_ns = stalled_ns};
        each_item(culprit, reader, total, "culprits") {
            *vec_add(&summary->culprits) = (struct summary_share){
                cause, culprit_name(reader, culprit), text_or_null(reader, culprit, "function"),
                .time_ns = number(reader, culprit, "share_ns")};
        }
    }
}

static void read_limit(struct key_reader *reader, const json_t *stall)
{
    const json_t *limit = member(reader, stall, "limit", JSON_OBJECT);
    const uint64_t quota_ns = (uint64_t)number_or_zero(reader, stall, "quota_ns");
    const char *setting = text_or_null(reader, limit, "setting");
    const char *cgroup = text_or_null(reader, quota_ns ? stall : limit, "cgroup");
    if (!quota_ns && !setting)
        return;
    const uint64_t value = (uint64_t)number_or_zero(reader, limit, "value");
    char *what = NULL;
    if (quota_ns)
        what = xasprintf("a CPU quota of %s in %s", text_duration(quota_ns).text,
                         text_duration((uint64_t)number_or_zero(reader, stall, "period_ns")).text);
    else if (value)
        what = xasprintf("%s of %s", setting,
                         strstr(setting, "iops") ? text_count(value).text : text_size(value).text);
    char *whole =
        xasprintf("%s%s%s", what ? what : setting, cgroup ? " for " : "", cgroup ? cgroup : "");
    *vec_add(&reader->summary->limits) =
        (struct summary_limit){text(reader, stall, "cause"), stored(reader, whole)};
    free(whole);
    free(what);
}

static void read_profile(struct key_reader *reader, const json_t *root)
{
    struct summary *summary = reader->summary;
    const json_t *profile = member(reader, root, "profile", JSON_OBJECT);
    summary->has_profile = profile != NULL;
    if (!summary->has_scheduling) /* as from a plain `perf record` */
        summary->running_ns = number_or_zero(reader, profile, "cpu_ns");
    read_series(reader, profile, "series", &summary->cpu_series);
    each_item(function, reader, profile, "functions") {
        const char *name = function_of(reader, function);
        *vec_add(&summary->profile) =
            (struct summary_share){"running", name, .time_ns = number(reader, function, "self_ns"),
                                   .samples = number(reader, function, "self_samples")};
        *vec_add(&summary->callers) =
            (struct summary_share){"running", name, .time_ns = number(reader, function, "total_ns"),
                                   .samples = number(reader, function, "total_samples")};
    }
    each_item(wait, reader, profile, "waits") {
        if (!flag(reader, wait, "is_idle"))
            *vec_add(&summary->profile) =
                (struct summary_share){text(reader, wait, "cause"), function_of(reader, wait),
                                       .time_ns = number(reader, wait, "time_ns")};
    }
}

/* ---- Requests ---- */

/* Scales a sample of paths up to the `count` requests of its kind. False if there is none. */
static bool read_paths(struct key_reader *reader, const json_t *paths, double count,
                       struct summary_shares *shares)
{
    const double sampled = number_or_zero(reader, paths, "requests");
    if (sampled < 1)
        return false;
    each_item(part, reader, paths, "parts") {
        *vec_add(shares) = (struct summary_share){
            text(reader, part, "cause"), function_of(reader, part),
            .time_ns = number(reader, part, "time_ns") * count / sampled,
            .samples = flag(reader, part, "on_cpu") ? number(reader, part, "samples") : 0};
    }
    return true;
}

/* The name of the main thread of a process that answered a request. */
static const char *server_of(struct key_reader *reader, const json_t *endpoint)
{
    const json_t *series = member(reader, endpoint, "series", JSON_OBJECT);
    const json_t *bucket = json_array_get(member(reader, series, "buckets", JSON_ARRAY), 0);
    const json_t *slowest = json_array_get(member(reader, endpoint, "slowest", JSON_ARRAY), 0);
    const uint64_t tid = (uint64_t)(bucket ? number_or_zero(reader, bucket, "max_tid")
                                           : number_or_zero(reader, slowest, "tid"));
    const char *name = map_get_pointer(&reader->name_by_tid, map_get(&reader->pid_by_tid, tid));
    return name && tid ? name : "";
}

static void read_endpoint(struct key_reader *reader, const json_t *from)
{
    const double count = number(reader, from, "count");
    if (count < 1)
        return;
    struct summary_endpoint endpoint = {
        .source = text(reader, from, "source"),
        .name = text(reader, from, "name"),
        .server = server_of(reader, from),
        .count = count,
        .p50_ns = number(reader, from, "p50_ns"),
        .p99_ns = number(reader, from, "p99_ns"),
        .sum_ns = number_or_zero(reader, from, "sum_ns"),
    };
    read_series(reader, from, "series", &endpoint.series);
    const double slow_count = fmin(number_or_zero(reader, from, "slow_count"), count);
    read_paths(reader, member(reader, from, "slow", JSON_OBJECT), slow_count, &endpoint.paths);
    if (!read_paths(reader, member(reader, from, "typical", JSON_OBJECT), count - slow_count,
                    &endpoint.paths) &&
        slow_count < count)
        endpoint.paths.count = 0;
    each_item(part, reader, from, "excess") {
        *vec_add(&endpoint.excess) =
            (struct summary_share){text(reader, part, "cause"), function_of(reader, part),
                                   .time_ns = number(reader, part, "share_ns")};
    }
    *vec_add(&reader->summary->endpoints) = endpoint;
}

static void read_report(struct key_reader *reader, const json_t *root)
{
    static const char *const required[] = {"schema", "threads", "causes", "has_wakeups"};
    static const char *const losses[] = {"kernel_events", "samples", "pt_gaps", "perf_records",
                                         "probe_hits"};
    struct summary *summary = reader->summary;
    for (size_t i = 0; i < ARRAY_SIZE(required); i++)
        require(reader, root, required[i]);
    summary->host = text_or_null(reader, root, "host");
    summary->kernel = text_or_null(reader, root, "kernel");
    summary->start_time = text_or_null(reader, root, "start_time");
    summary->call_source = text(reader, root, "call_source");
    summary->start_ns = number(reader, root, "start_ns");
    summary->duration_ns = number(reader, root, "duration_ns");
    summary->is_cut_off = flag(reader, root, "is_cut_off");
    summary->has_wakeups = flag(reader, root, "has_wakeups");
    for (size_t i = 0; i < ARRAY_SIZE(losses); i++)
        summary->lost_count +=
            number_or_zero(reader, member(reader, root, "lost", JSON_OBJECT), losses[i]);
    read_threads(reader, root);
    read_command(reader, member(reader, root, "command", JSON_OBJECT));
    read_causes(reader, root);
    read_profile(reader, root);
    read_series(reader, root, "stall_series", &summary->stall_series);
    each_item(stall, reader, root, "stalls") {
        read_limit(reader, stall);
    }
    each_item(endpoint, reader, root, "requests") {
        read_endpoint(reader, endpoint);
    }
}

int summary_from_keys(struct summary *summary, const json_t *root, const char *name,
                      struct error *error)
{
    struct key_reader reader = {.summary = summary};
    const double schema = number_or_zero(&reader, root, "schema");
    if (schema > SCHEMA)
        return error_set(error, ENOTSUP,
                         "%s is a report of schema %.0f, and this version reads %d; use a later "
                         "hybridtrace",
                         name, schema, SCHEMA);
    summary->input_name = stored(&reader, name);
    read_report(&reader, root);
    map_fini(&reader.name_by_tid);
    map_fini(&reader.pid_by_tid);
    map_fini(&reader.exited_tids);
    if (reader.bad_key)
        return error_set(error, EINVAL,
                         "%s is JSON, but not a whole report of hybridtrace: the key \"%s\" %s; "
                         "give what `hybridtrace report --json` wrote",
                         name, reader.bad_key, reader.fault);
    return 0;
}

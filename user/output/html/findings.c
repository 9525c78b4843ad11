#include "output/html/findings.h"

#include "report/phrase.h"

#include <math.h>
#include <string.h>

#define BINS_PER_OCTAVE 4
#define OCTAVES 64
/* Of a finding's brackets and keys that html_writer does not count. */
#define FINDING_BYTES 64
/* One finding adds no more stacks from this size on, so that others have room. */
#define DETAIL_BYTES 100000

struct listed_finding {
    const struct finding *finding;
    uint64_t alike; /* how many others are like it */
};

struct finding_list {
    const char *kind;
    const char *name; /* of an endpoint, function or trigger; else NULL */
    enum verdict_kind verdict;
    const struct histogram *durations; /* these three may be NULL */
    const struct series *series;
    const struct report_endpoint *endpoint;
    VEC(struct listed_finding) findings;
};

struct finding_lists {
    VEC(struct finding_list);
    struct histogram stall_durations;
    struct map thread_by_tid; /* its index + 1, or UINT64_MAX if several had that id */
};

/* ---- Gathering ---- */

static bool are_same(const struct finding *a, const struct finding *b)
{
    return rank_compare(finding_rank(a), finding_rank(b)) == 0;
}

static void add_finding(struct finding_list *list, const struct finding *finding, uint64_t alike)
{
    if (!finding)
        return;
    vec_foreach(listed, &list->findings)
        if (are_same(listed->finding, finding))
            return;
    *vec_add(&list->findings) = (struct listed_finding){finding, alike};
}

static void add_groups(struct finding_list *list, const struct finding_groups *groups, uint32_t top)
{
    for (size_t i = 0; i < min_u64(groups->count, top); i++)
        add_finding(list, groups->items[i].longest, group_count_alike(&groups->items[i]));
}

static struct finding_list *add_list(struct finding_lists *lists, const char *kind,
                                     const char *name, enum verdict_kind verdict)
{
    *vec_add(lists) = (struct finding_list){.kind = kind, .name = name, .verdict = verdict};
    return vec_last(lists);
}

static void gather_endpoints(struct finding_lists *lists, const struct report *report)
{
    for (size_t i = 0; i < min_u64(report->endpoints.count, report->options.top); i++) {
        const struct report_endpoint *endpoint = &report->endpoints.items[i];
        struct finding_list *list = add_list(lists, "request", endpoint->name, VERDICT_REQUEST);
        list->endpoint = endpoint;
        list->durations = &endpoint->durations;
        list->series = &endpoint->series;
        add_groups(list, &endpoint->groups, report->options.top);
        vec_foreach(request, &endpoint->slowest)
            add_finding(list, *request, 0);
    }
}

static void gather_stalls(struct finding_lists *lists, const struct report *report)
{
    struct finding_list *list = add_list(lists, "stall", NULL, VERDICT_STALL);
    vec_foreach(group, &report->stall_groups)
        histogram_merge(&lists->stall_durations, &group->durations);
    list->durations = &lists->stall_durations;
    list->series = &report->stall_series;
    add_groups(list, &report->stall_groups, report->options.top);
    vec_foreach(stall, &report->stalls)
        add_finding(list, *stall, 0);
}

static int compare_listed(const void *left, const void *right)
{
    const struct listed_finding *a = left, *b = right;
    return finding_compare(&a->finding, &b->finding);
}

static void gather(struct finding_lists *lists, const struct report *report)
{
    const uint32_t top = report->options.top;
    for (size_t i = 0; i < min_u64(report->triggers.count, top); i++) {
        const struct report_trigger *trigger = &report->triggers.items[i];
        struct finding_list *list =
            add_list(lists, "trigger", trigger->spec,
                     trigger->timed == report->verdict.finding ? VERDICT_TRIGGER : VERDICT_NONE);
        add_finding(list, trigger->timed, 0);
        add_finding(list, trigger->stall, 0);
    }
    gather_endpoints(lists, report);
    gather_stalls(lists, report);
    add_groups(add_list(lists, "run", NULL, VERDICT_RUN), &report->runs, top);
    add_groups(add_list(lists, "wait", NULL, VERDICT_WAIT), &report->unusual_waits, top);
    for (size_t i = 0; i < min_u64(report->probes.count, top); i++) {
        const struct report_probe *probe = &report->probes.items[i];
        if (report_probe_has_only_hits(report, probe))
            continue;
        struct finding_list *list = add_list(lists, "call", probe->function, VERDICT_CALL);
        list->durations = &probe->durations;
        vec_foreach(call, &probe->slowest)
            add_finding(list, *call, 0);
    }
    add_finding(add_list(lists, "command", NULL, VERDICT_COMMAND), report->command, 0);
    /* A small --top can leave the verdict's finding out. The first list of its kind is its own. */
    vec_foreach(list, lists) {
        if (list->verdict == report->verdict.kind) {
            add_finding(list, report->verdict.finding, 0);
            break;
        }
    }
    vec_foreach(list, lists)
        vec_sort(&list->findings, compare_listed);
    for (size_t i = 0; i < report->threads.count; i++) {
        const uint32_t tid = report->threads.items[i].task.tid;
        map_set(&lists->thread_by_tid, tid,
                map_get(&lists->thread_by_tid, tid) ? UINT64_MAX : i + 1);
    }
}

/* ---- A list ---- */

static void put_distribution(struct html_writer *writer, const struct histogram *durations)
{
    uint64_t counts[BINS_PER_OCTAVE * OCTAVES + 1] = {0};
    vec_foreach(bucket, &durations->buckets)
        counts[(size_t)(BINS_PER_OCTAVE * log2((double)max_u64(bucket->max_ns, 1)))] +=
            bucket->count;
    html_put_number(writer, "count", durations->count);
    html_put_number(writer, "p50_ns", histogram_percentile(durations, 50));
    html_put_number(writer, "p99_ns", histogram_percentile(durations, 99));
    html_put_number(writer, "max_ns", durations->max_ns);
    html_put_number(writer, "bins_per_octave", BINS_PER_OCTAVE);
    json_open_array(writer->json, "bins");
    for (size_t bin = 0; bin < ARRAY_SIZE(counts); bin++)
        if (counts[bin])
            HTML_PUT_ROW(writer, bin, counts[bin]);
    json_close_array(writer->json);
}

static uint32_t thread_text(struct html_writer *writer, const struct finding_lists *lists,
                            uint32_t tid)
{
    const uint64_t known = map_get(&lists->thread_by_tid, tid);
    if (known && known != UINT64_MAX)
        return html_task(writer, writer->report->threads.items[known - 1].task);
    return html_task(writer, (struct report_task){.tid = tid, .name = "thread"});
}

static void put_series(struct html_writer *writer, const struct finding_lists *lists,
                       const struct series *series)
{
    html_put_number(writer, "bucket_ns", series->bucket_ns);
    json_open_array(writer->json, "buckets");
    vec_foreach(bucket, &series->buckets)
        HTML_PUT_ROW(writer, sub_or_zero(bucket->longest.start_ns, writer->report->window.start_ns),
                     bucket->longest.duration_ns, thread_text(writer, lists, bucket->longest.tid),
                     bucket->count, series_typical_ns(bucket));
    json_close_array(writer->json);
}

static void put_excess(struct html_writer *writer, const struct report_endpoint *endpoint)
{
    html_put_number(writer, "slow_count", endpoint->slow_count);
    html_put_number(writer, "typical_ns", endpoint->typical_ns);
    html_put_number(writer, "excess_ns", endpoint->excess_ns);
    json_open_array(writer->json, "excess");
    for (size_t i = 0; i < min_u64(endpoint->parts.count, writer->report->options.top); i++) {
        const struct excess_part *part = &endpoint->parts.items[i];
        if (part->share_ns)
            HTML_PUT_ROW(writer, part->share_ns, html_text(writer, part->cause),
                         html_text(writer, part->root_cause), html_text(writer, part->text));
    }
    json_close_array(writer->json);
}

/* The cause of most of it; NULL if it has neither parts nor a path. */
static const char *main_cause(const struct finding *finding)
{
    struct map sums = {0};
    const char *cause = finding->parts.count ? finding->parts.items[0].cause : NULL;
    uint64_t most_ns = 0;
    for (size_t i = 0; !finding->parts.count && i < finding->path.count; i++) {
        const struct report_step *step = &finding->path.items[i];
        const uint64_t key = hash_bytes(step->cause, strlen(step->cause));
        const uint64_t sum_ns = map_get(&sums, key) + window_ns(step->window);
        map_set(&sums, key, sum_ns);
        if (sum_ns > most_ns) {
            most_ns = sum_ns;
            cause = step->cause;
        }
    }
    map_fini(&sums);
    return cause;
}

static void put_summary(struct html_writer *writer, const struct finding_list *list,
                        const struct listed_finding *listed)
{
    const struct finding *finding = listed->finding;
    const struct report_verdict *verdict = &writer->report->verdict;
    struct json *json = writer->json;
    json_open_object(json, NULL);
    html_put_moment(writer, "start_ns", finding->window.start_ns);
    html_put_number(writer, "duration_ns", finding->duration_ns);
    html_put_number(writer, "thread", html_task(writer, finding->task));
    html_put_number(writer, "alike", listed->alike);
    html_put_text(writer, "cause", main_cause(finding));
    html_put_text(writer, "peer", finding->peer);
    html_put_text(writer, "remark", finding->remark);
    if (finding->began_earlier)
        json_bool(json, "began_earlier", true);
    if (verdict->finding && list->verdict == verdict->kind && are_same(finding, verdict->finding))
        json_bool(json, "is_verdict", true);
    json_open_array(json, "lines");
    vec_foreach(line, &finding->lines)
        HTML_PUT_ROW(writer, html_text(writer, line->label), html_text(writer, line->text));
    json_close_array(json);
    json_close_object(json);
    writer->size_bytes += FINDING_BYTES;
}

static void put_list(struct html_writer *writer, const struct finding_lists *lists,
                     const struct finding_list *list)
{
    json_open_object(writer->json, NULL);
    json_string(writer->json, "kind", list->kind);
    html_put_text(writer, "name", list->name);
    if (list->durations)
        put_distribution(writer, list->durations);
    if (list->series)
        put_series(writer, lists, list->series);
    if (list->endpoint)
        put_excess(writer, list->endpoint);
    json_open_array(writer->json, "findings");
    vec_foreach(listed, &list->findings)
        put_summary(writer, list, listed);
    json_close_array(writer->json);
    json_close_object(writer->json);
}

/* ---- A finding's evidence ---- */

static void put_place(struct html_writer *writer, const struct report_place *place)
{
    struct phrase where = {0};
    phrase_place(&where, place);
    const uint32_t text = html_text(writer, where.text);
    const uint32_t syscall = html_text(writer, place->syscall);
    const uint32_t stack = html_stack(writer, place->stack);
    const uint32_t kernel_stack = html_stack(writer, place->kernel_stack);
    const bool is_left_out = (place->stack && !stack) || (place->kernel_stack && !kernel_stack);
    HTML_PUT_ROW(writer, text, syscall, stack, kernel_stack, place->is_partial, place->is_inferred,
                 is_left_out);
}

void html_put_culprit(struct html_writer *writer, const struct report_culprit *culprit,
                      uint64_t share_ns)
{
    struct phrase priority = {0};
    if (culprit->has_rt_priority)
        phrase_add(&priority, "%s %d", culprit->policy ? culprit->policy : "real-time",
                   culprit->rt_priority);
    else if (culprit->has_nice && culprit->nice)
        phrase_add(&priority, "nice %d", culprit->nice);
    json_open_array(writer->json, NULL);
    html_put_number(writer, NULL, html_task(writer, culprit->task));
    html_put_number(writer, NULL, share_ns);
    html_put_text(writer, NULL, priority.text);
    put_place(writer, &culprit->place);
    json_close_array(writer->json);
}

static void put_step(struct html_writer *writer, const struct finding *finding,
                     const struct report_step *step)
{
    json_open_array(writer->json, NULL);
    html_put_number(writer, NULL, sub_or_zero(step->window.start_ns, finding->window.start_ns));
    html_put_number(writer, NULL, window_ns(step->window));
    html_put_number(writer, NULL, html_task(writer, step->task));
    html_put_text(writer, NULL, step->cause);
    html_put_text(writer, NULL, step->root_cause);
    html_put_text(writer, NULL, step->peer);
    html_put_number(writer, NULL, step->is_estimate);
    put_place(writer, &step->place);
    vec_foreach(culprit, &step->culprits)
        html_put_culprit(writer, culprit, culprit->share_ns);
    json_close_array(writer->json);
    writer->size_bytes += strlen("[]") * (1 + step->culprits.count);
}

static void put_parts(struct html_writer *writer, const struct finding *finding)
{
    struct json *json = writer->json;
    json_open_array(json, "parts");
    vec_foreach(part, &finding->parts) {
        const uint32_t thread = html_task(writer, part->task);
        HTML_PUT_ROW(writer, part->share_ns, html_text(writer, part->cause),
                     html_text(writer, part->root_cause), html_text(writer, part->text), thread);
    }
    json_close_array(json);
    json_open_array(json, "chain");
    vec_foreach(link, &finding->chain) {
        json_open_array(json, NULL);
        html_put_number(writer, NULL, html_task(writer, link->task));
        html_put_number(writer, NULL, link->stalled_ns);
        html_put_text(writer, NULL, link->cause);
        put_place(writer, &link->place);
        json_close_array(json);
    }
    json_close_array(json);
    json_open_array(json, "culprits");
    for (size_t i = 0; i < min_u64(finding->culprits.count, writer->report->options.top); i++)
        html_put_culprit(writer, &finding->culprits.items[i], finding->culprits.items[i].share_ns);
    json_close_array(json);
    json_open_array(json, "places");
    put_place(writer, &finding->place);
    json_close_array(json);
}

/* The page opens on that step, so its stacks must not be among those that find no room. */
static void keep_longest_step(struct html_writer *writer, const struct finding *finding)
{
    const struct report_step *longest = finding->path.items;
    vec_foreach(step, &finding->path)
        if (window_ns(step->window) > window_ns(longest->window))
            longest = step;
    html_stack(writer, longest->place.stack);
    html_stack(writer, longest->place.kernel_stack);
    vec_foreach(culprit, &longest->culprits)
        html_stack(writer, culprit->place.stack);
}

static void put_detail(struct html_writer *writer, const struct finding_lists *lists, size_t list,
                       size_t rank)
{
    const struct finding *finding = lists->items[list].findings.items[rank].finding;
    writer->stack_limit_bytes = writer->size_bytes + DETAIL_BYTES;
    json_open_object(writer->json, NULL);
    html_put_number(writer, "list", list);
    html_put_number(writer, "rank", rank);
    if (finding->path.count) {
        keep_longest_step(writer, finding);
        json_open_array(writer->json, "path");
        vec_foreach(step, &finding->path)
            put_step(writer, finding, step);
        json_close_array(writer->json);
    } else {
        put_parts(writer, finding);
    }
    json_close_object(writer->json);
    writer->size_bytes += FINDING_BYTES;
}

/* The longest of each list, then the second longest of each, and so on. The verdict has one. */
static void put_details(struct html_writer *writer, const struct finding_lists *lists,
                        size_t limit_bytes)
{
    const struct report_verdict *verdict = &writer->report->verdict;
    size_t ranks = 0;
    vec_foreach(list, lists)
        ranks = max_u64(ranks, list->findings.count);
    json_open_array(writer->json, "details");
    for (size_t rank = 0; rank < ranks; rank++) {
        vec_foreach(list, lists) {
            if (rank >= list->findings.count)
                continue;
            if (writer->size_bytes < limit_bytes ||
                (verdict->finding &&
                 are_same(list->findings.items[rank].finding, verdict->finding)))
                put_detail(writer, lists, (size_t)(list - lists->items), rank);
        }
    }
    json_close_array(writer->json);
}

void html_put_findings(struct html_writer *writer, size_t limit_bytes)
{
    struct finding_lists lists = {0};
    gather(&lists, writer->report);
    json_open_array(writer->json, "lists");
    vec_foreach(list, &lists)
        put_list(writer, &lists, list);
    json_close_array(writer->json);
    put_details(writer, &lists, limit_bytes);
    vec_foreach(list, &lists)
        vec_fini(&list->findings);
    vec_fini(&lists);
    histogram_fini(&lists.stall_durations);
    map_fini(&lists.thread_by_tid);
}

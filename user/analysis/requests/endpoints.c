/*
 * Each endpoint's requests: how long they take, which are slow, and where those spend their time.
 *
 * Following a path costs far more than counting a request, so where there are many, a sample stands
 * for the slow ones, and another for the typical ones. A request is drawn by a hash of its start,
 * with a chance that grows with its excess, so the sample does not depend on where windows are cut.
 */
#include "analysis/context.h"
#include "analysis/requests/narration.h"
#include "analysis/requests/path_profile.h"

#include <string.h>

#define SLOW_SAMPLE 1000
#define TYPICAL_SAMPLE 200
#define TYPICAL_PROFILE_SAMPLE 1000
/* A slow request takes so many times the median, and --min-stall more than it. */
#define SLOW_FACTOR 3
/* Where none does, but the median is so many times --min-stall, they are all slow. */
#define ALL_SLOW_FACTOR 10

struct served_request {
    const struct thread *thread;
    const struct request *request;
};

/* One endpoint, while this model's requests are gone through. */
struct endpoint_tally {
    size_t index; /* into report.endpoints */
    uint64_t slow_from_ns;
    uint64_t excess_per_draw_ns;
    uint64_t typical_per_draw;
    uint64_t profiled_per_draw;
    struct profile_tally slow_paths;
    struct profile_tally typical_paths;
    VEC(struct served_request) slowest;
    VEC(struct served_request) leaders; /* each was the longest of its group when it came */
};

struct endpoint_tallies {
    struct analysis *analysis;
    VEC(struct endpoint_tally) all;
    struct map by_name; /* by the pooled name's address */
    struct path_steps steps;
    struct model_index profiled; /* lacks Intel PT unless the profile is to have its calls */
};

static bool counts(const struct model_index *index, const struct thread *thread,
                   const struct request *request)
{
    return thread->is_target && window_ns(request->window) &&
           model_owns(index->model, request->window.end_ns) &&
           !(request->connection && map_get(&index->lessons->unpaired, request->connection)) &&
           !thread_was_absent(thread, request->window);
}

static struct histogram *durations_of(struct lessons *lessons, const char *endpoint)
{
    const uint64_t key = hash_bytes(endpoint, strlen(endpoint));
    if (!map_get(&lessons->endpoint_by_name, key)) {
        *vec_add(&lessons->endpoints) = (struct histogram){0};
        map_set(&lessons->endpoint_by_name, key, lessons->endpoints.count);
    }
    return &lessons->endpoints.items[map_get(&lessons->endpoint_by_name, key) - 1];
}

void endpoints_learn(const struct model_index *index)
{
    struct lessons *lessons = index->lessons;
    vec_foreach(unpaired, &index->model->unpaired)
        if (unpaired->connection)
            map_set(&lessons->unpaired, unpaired->connection, true);
    const char *endpoint = NULL;
    struct histogram *durations = NULL;
    vec_foreach(thread, &index->model->threads)
        vec_foreach(request, &thread->requests) {
            if (!counts(index, thread, request))
                continue;
            if (!durations || request->endpoint != endpoint)
                durations = durations_of(lessons, endpoint = request->endpoint);
            histogram_add(durations, window_ns(request->window));
        }
    lessons->knows_endpoints = true;
}

static struct endpoint_tally new_tally(struct analysis *analysis, const char *name,
                                       enum request_source source)
{
    struct report *report = analysis->report;
    const struct histogram *durations = durations_of(analysis->index.lessons, name);
    const uint64_t least_ns = analysis->options.min_stall_ns;
    const uint64_t median_ns = histogram_percentile(durations, 50);
    struct report_endpoint *endpoint =
        endpoints_find(&report->endpoints, &report->store, name, source);
    struct endpoint_tally tally = {
        .index = (size_t)(endpoint - report->endpoints.items),
        .slow_from_ns = max_u64(SLOW_FACTOR * median_ns, median_ns + least_ns),
        .typical_per_draw = durations->count / TYPICAL_SAMPLE + 1,
        .profiled_per_draw = durations->count / TYPICAL_PROFILE_SAMPLE + 1};
    endpoint->typical_ns = median_ns;
    if (durations->max_ns < tally.slow_from_ns && median_ns / ALL_SLOW_FACTOR >= least_ns)
        tally.slow_from_ns = endpoint->typical_ns = 0;
    vec_foreach(bucket, &durations->buckets)
        if (bucket->max_ns >= tally.slow_from_ns)
            tally.excess_per_draw_ns +=
                scale_u64(bucket->max_ns - endpoint->typical_ns, bucket->count, SLOW_SAMPLE);
    return tally;
}

static struct endpoint_tally *tally_of(struct endpoint_tallies *tallies, const char *name,
                                       enum request_source source)
{
    if (!map_get(&tallies->by_name, (uintptr_t)name)) {
        const struct endpoint_tally tally = new_tally(tallies->analysis, name, source);
        *vec_add(&tallies->all) = tally;
        map_set(&tallies->by_name, (uintptr_t)name, tallies->all.count);
    }
    return &tallies->all.items[map_get(&tallies->by_name, (uintptr_t)name) - 1];
}

static struct report_endpoint *endpoint_of(const struct endpoint_tallies *tallies,
                                           const struct endpoint_tally *tally)
{
    return &tallies->analysis->report->endpoints.items[tally->index];
}

static void follow(struct endpoint_tallies *tallies, struct served_request owned,
                   enum effort effort)
{
    const struct attributor *attributor = &tallies->analysis->attributor;
    legs_of_request(attributor, owned.thread, owned.request, &tallies->steps.legs);
    steps_find(&tallies->steps, attributor, effort);
}

/* What sets a group apart from others with its causes; may be NULL. */
static const char *subject_of(struct explainer *explainer, const struct step_group *group)
{
    const struct segment *root = &group->longest.longest;
    if (group->longest.answer)
        return group->longest.answer->server;
    if (!root->is_stall)
        return group_function(group);
    if (group->share_ns < explainer->index->min_piece_ns)
        return NULL;
    const struct finding *stall =
        explain_begin(explainer, root->thread, root->observed,
                      (struct attribute_options){EFFORT_BRIEF, .is_work = true}, LIST_STALLS);
    return stall->culprits.count ? stall->culprits.items[0].task.name : NULL;
}

/* Made of names, so that one pool's threads count together. */
static const char *key_of(struct analysis *analysis, const struct step_group *group)
{
    const struct path_step *step = &group->longest;
    const char *subject = subject_of(&analysis->explainer, group);
    const struct thread *thread = step->longest.thread;
    struct phrase key = {0};
    phrase_add(&key, "%s\n%s\n%u\n%.100s\n%.400s", cause_name(step->cause),
               cause_name(step->longest.cause), step->kind, thread->owner->name,
               subject ? subject : "");
    return store_text(&analysis->report->store, key.text);
}

/* The path counts as `weight_ns` of requests. */
static void add_parts(struct endpoint_tallies *tallies, struct report_endpoint *endpoint,
                      uint64_t duration_ns, uint64_t weight_ns, bool is_slow)
{
    struct report_store *store = &tallies->analysis->report->store;
    vec_foreach(group, &tallies->steps.groups) {
        struct excess_part *part = endpoint_part(endpoint, key_of(tallies->analysis, group));
        *(is_slow ? &part->slow_ns : &part->typical_ns) +=
            scale_u64(group->share_ns, weight_ns, duration_ns);
        if (!is_slow || group->share_ns <= part->longest_ns)
            continue;
        struct phrase text = {0};
        narrate_group(&text, &tallies->analysis->explainer, group, NARRATE_BRIEFLY);
        part->longest_ns = group->share_ns;
        part->cause = cause_name(group->longest.cause);
        part->root_cause = cause_name(group->longest.longest.cause);
        part->task = task_copy(store, group_task(group));
        part->function = store_text(store, group_function(group));
        part->text = store_text(store, text.text);
    }
}

static struct rank rank_of(struct served_request owned)
{
    return (struct rank){window_ns(owned.request->window), owned.request->window.start_ns,
                         owned.thread->tid};
}

static int compare_requests(const void *left, const void *right)
{
    return rank_compare(rank_of(*(const struct served_request *)left),
                        rank_of(*(const struct served_request *)right));
}

static void add_slow(struct endpoint_tallies *tallies, struct endpoint_tally *tally,
                     struct served_request owned, uint64_t draw)
{
    struct report_endpoint *endpoint = endpoint_of(tallies, tally);
    const uint64_t duration_ns = window_ns(owned.request->window);
    const uint64_t excess_ns = duration_ns - endpoint->typical_ns;
    endpoint->slow_count++;
    endpoint->slow_paths.request_count++;
    endpoint->excess_ns += excess_ns;
    top_offer(&tally->slowest, compare_requests, tallies->analysis->options.top, owned);
    const uint64_t stands_for_ns = max_u64(tally->excess_per_draw_ns, excess_ns);
    if (draw % stands_for_ns >= excess_ns)
        return;
    follow(tallies, owned, EFFORT_BRIEF);
    const uint64_t weight_ns = scale_u64(duration_ns, stands_for_ns, excess_ns);
    add_parts(tallies, endpoint, duration_ns, weight_ns, true);
    if (!tallies->analysis->options.is_for_text_only)
        path_profile_add(&tally->slow_paths, &tallies->profiled, &tallies->steps,
                         &(struct request_kind){owned.thread,
                                                owned.request->endpoint,
                                                {tally->slow_from_ns, UINT64_MAX},
                                                weight_ns});
    const char *key = key_of(tallies->analysis, steps_largest_group(&tallies->steps));
    for (uint64_t i = 0; i < (stands_for_ns + excess_ns / 2) / excess_ns; i++) {
        struct finding_group *led = groups_count(&endpoint->groups, key, rank_of(owned));
        if (led) {
            led->origin = tally->leaders.count;
            *vec_add(&tally->leaders) = owned;
        }
    }
}

static void add_typical(struct endpoint_tallies *tallies, struct endpoint_tally *tally,
                        struct served_request owned, uint64_t draw)
{
    struct report_endpoint *endpoint = endpoint_of(tallies, tally);
    const uint64_t duration_ns = window_ns(owned.request->window);
    const bool is_compared = tally->excess_per_draw_ns && draw % tally->typical_per_draw == 0 &&
                             duration_ns <= 2 * endpoint->typical_ns;
    const bool is_profiled =
        !tallies->analysis->options.is_for_text_only && draw % tally->profiled_per_draw == 0;
    if (is_compared || is_profiled)
        follow(tallies, owned, EFFORT_BRIEF);
    if (is_compared)
        add_parts(tallies, endpoint, duration_ns, duration_ns, false);
    if (!is_profiled)
        return;
    endpoint->typical_paths.request_count += tally->profiled_per_draw;
    path_profile_add(&tally->typical_paths, &tallies->profiled, &tallies->steps,
                     &(struct request_kind){owned.thread,
                                            owned.request->endpoint,
                                            {0, tally->slow_from_ns},
                                            duration_ns * tally->profiled_per_draw});
}

static void add_request(struct endpoint_tallies *tallies, struct served_request owned)
{
    const struct request *request = owned.request;
    struct endpoint_tally *tally = tally_of(tallies, request->endpoint, request->source);
    struct report_endpoint *endpoint = endpoint_of(tallies, tally);
    const uint64_t duration_ns = window_ns(request->window);
    const uint64_t draw = hash_u64(hash_u64(request->window.start_ns));
    histogram_add(&endpoint->durations, duration_ns);
    series_add(&endpoint->series, rank_of(owned));
    if (duration_ns >= tally->slow_from_ns)
        add_slow(tallies, tally, owned, draw);
    else
        add_typical(tallies, tally, owned, draw);
}

static const struct finding *explain(struct endpoint_tallies *tallies, struct served_request owned,
                                     struct map *explained)
{
    if (!map_get(explained, (uintptr_t)owned.request)) {
        follow(tallies, owned, EFFORT_FULL);
        map_set_pointer(explained, (uintptr_t)owned.request,
                        narrate_request(&tallies->analysis->explainer,
                                        &tallies->analysis->report->store, &tallies->steps,
                                        owned.thread, owned.request));
    }
    return map_get_pointer(explained, (uintptr_t)owned.request);
}

static void finish_tally(struct endpoint_tallies *tallies, struct endpoint_tally *tally)
{
    const struct report_options *options = &tallies->analysis->options;
    struct report_endpoint *endpoint = endpoint_of(tallies, tally);
    struct report_store *store = &tallies->analysis->report->store;
    profile_tally_move(&tally->slow_paths, &endpoint->slow_paths, store, true);
    profile_tally_move(&tally->typical_paths, &endpoint->typical_paths, store, true);
    struct map explained = {0};
    vec_keep_top(&tally->slowest, compare_requests, options->top);
    vec_foreach(owned, &tally->slowest)
        *vec_add(&endpoint->slowest) = explain(tallies, *owned, &explained);
    groups_rank(&endpoint->groups);
    for (size_t i = 0; i < min_u64(endpoint->groups.count, report_explained_groups(options)); i++) {
        struct finding_group *group = &endpoint->groups.items[i];
        if (group->origin < tally->leaders.count)
            group->longest = explain(tallies, tally->leaders.items[group->origin], &explained);
    }
    map_fini(&explained);
    vec_fini(&tally->slowest);
    vec_fini(&tally->leaders);
}

static bool is_covered(const struct model_index *index, const struct thread *thread)
{
    return thread >= index->covered.items && thread < index->covered.items + index->covered.count;
}

void endpoints_add(struct analysis *analysis)
{
    const struct model_index *index = &analysis->index;
    if (!index->lessons->knows_endpoints)
        endpoints_learn(index);
    struct endpoint_tallies tallies = {.analysis = analysis, .profiled = *index};
    tallies.profiled.exact = analysis->profiles_calls ? index->exact : NULL;
    vec_foreach(unpaired, &index->model->unpaired) {
        const struct thread *thread = index_thread(index, unpaired->thread);
        if (thread->is_target && is_covered(index, thread) &&
            model_owns(index->model, unpaired->time_ns))
            endpoint_of(&tallies, tally_of(&tallies, unpaired->endpoint, REQUEST_SOCKET))
                ->unpaired_counts[unpaired->reason]++;
    }
    vec_foreach(thread, &index->covered)
        vec_foreach(request, &thread->requests)
            if (counts(index, thread, request))
                add_request(&tallies, (struct served_request){thread, request});
    vec_foreach(tally, &tallies.all)
        finish_tally(&tallies, tally);
    vec_fini(&tallies.all);
    map_fini(&tallies.by_name);
    steps_fini(&tallies.steps);
}

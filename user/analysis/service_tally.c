#include "analysis/service_tally.h"

#include "analysis/families.h"

struct family_sum {
    size_t service; /* its index in the report */
    const char *key;
    struct culprit worst;
    uint64_t share_ns;
    uint64_t stalls;
    uint64_t last_stall;
    bool is_several;
};

struct service_tally {
    struct analysis *analysis;
    const char *cause_names[CAUSES]; /* these two are in the report's store */
    const char **keys;               /* by thread; NULL until needed */
    uint64_t stall_count;
    VEC(struct family_sum) sums;
    VEC(struct map) sums_by_key; /* by service: index + 1 */
};

struct service_tally *service_tally_new(struct analysis *analysis)
{
    const struct model *model = analysis->index.model;
    if (!model->has_services)
        return NULL;
    struct service_tally *tally = xcalloc(1, sizeof(*tally));
    tally->analysis = analysis;
    tally->keys = xcalloc(model->threads.count + 1, sizeof(*tally->keys));
    for (enum cause cause = 0; cause < CAUSES; cause++)
        tally->cause_names[cause] = store_text(&analysis->report->store, cause_name(cause));
    return tally;
}

static const char *key_of(struct service_tally *tally, const struct thread *thread)
{
    struct analysis *analysis = tally->analysis;
    const char **key = &tally->keys[index_id_of(&analysis->index, thread)];
    if (!*key) {
        struct phrase text = {0};
        phrase_family(&text, analysis->index.model, thread);
        phrase_add(&text, "\n%.600s", service_name(thread->service));
        *key = store_text(&analysis->report->store, text.text);
    }
    return *key;
}

static void add_culprit(struct service_tally *tally, size_t service, const struct culprit *culprit)
{
    const char *key = key_of(tally, culprit->thread);
    struct map *by_key = &tally->sums_by_key.items[service];
    uint64_t index = map_get(by_key, (uintptr_t)key);
    if (!index) {
        *vec_add(&tally->sums) =
            (struct family_sum){.service = service, .key = key, .worst = *culprit};
        map_set(by_key, (uintptr_t)key, index = tally->sums.count);
    }
    struct family_sum *sum = &tally->sums.items[index - 1];
    sum->share_ns += culprit->share_ns;
    sum->stalls += sum->last_stall != tally->stall_count;
    sum->last_stall = tally->stall_count;
    sum->is_several |= culprit->thread != sum->worst.thread;
    if (culprit->share_ns > sum->worst.share_ns)
        sum->worst = *culprit;
}

void service_tally_add(struct service_tally *tally, const struct stall *stall,
                       const struct breakdown *breakdown)
{
    if (!tally)
        return;
    struct report *report = tally->analysis->report;
    struct service_total *total =
        services_total_of(&report->services, store_service(&report->store, stall->thread->service));
    while (tally->sums_by_key.count < report->services.count)
        *vec_add(&tally->sums_by_key) = (struct map){0};
    tally->stall_count++;
    total->stalls++;
    total->stalled_ns += stall->duration_ns;
    total->longest_ns = max_u64(total->longest_ns, stall->duration_ns);
    const struct part *main = breakdown_main_stall(breakdown);
    vec_foreach(part, &breakdown->parts) {
        if (!part->is_stall)
            continue;
        service_add_cause(total, (struct report_share){tally->cause_names[part->cause],
                                                       part->share_ns, part == main});
        for (size_t i = 0; i < part->culprit_count; i++)
            add_culprit(tally, (size_t)(total - report->services.items),
                        &part_culprits(breakdown, part)[i]);
    }
}

void service_tally_finish(struct service_tally *tally)
{
    if (!tally)
        return;
    struct report *report = tally->analysis->report;
    vec_foreach(sum, &tally->sums) {
        struct report_culprit worst = culprit_for_report(&tally->analysis->index, &sum->worst);
        worst.task = thread_task(sum->worst.thread);
        *vec_add(&report->services.items[sum->service].culprits) =
            (struct service_culprit){sum->key, culprit_copy(&report->store, worst), sum->share_ns,
                                     sum->stalls, sum->is_several};
    }
    vec_foreach(by_key, &tally->sums_by_key)
        map_fini(by_key);
    vec_fini(&tally->sums_by_key);
    vec_fini(&tally->sums);
    free(tally->keys);
    free(tally);
}

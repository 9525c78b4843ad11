#include "report/services.h"

#include "report/report.h"

#include <string.h>

const char *service_name(const struct service *service)
{
    return service ? service->parts[SERVICE_NAME] : "(no service)";
}

struct service_total *services_total_of(struct service_totals *totals,
                                        const struct service *service)
{
    const uint64_t key = service ? (uintptr_t)service->parts[SERVICE_NAME] : 0;
    if (!map_get(&totals->by_name, key)) {
        *vec_add(totals) = (struct service_total){.service = service};
        map_set(&totals->by_name, key, totals->count);
    }
    return &totals->items[map_get(&totals->by_name, key) - 1];
}

void service_add_cause(struct service_total *total, struct report_share cause)
{
    vec_foreach(known, &total->causes) {
        if (known->name != cause.name)
            continue;
        known->share_ns += cause.share_ns;
        known->count += cause.count;
        return;
    }
    *vec_add(&total->causes) = cause;
}

static void add_culprits(struct service_total *into, struct report_store *store,
                         const struct service_total *from)
{
    struct map known = {0};
    for (size_t i = 0; i < into->culprits.count; i++)
        map_set(&known, (uintptr_t)into->culprits.items[i].key, i + 1);
    vec_foreach(added, &from->culprits) {
        const char *key = store_text(store, added->key);
        const uint64_t index = map_get(&known, (uintptr_t)key);
        if (!index)
            *vec_add(&into->culprits) = (struct service_culprit){.key = key};
        struct service_culprit *culprit =
            index ? &into->culprits.items[index - 1] : vec_last(&into->culprits);
        culprit->is_several |=
            added->is_several || (index && culprit->worst.task.tid != added->worst.task.tid);
        if (!index || added->worst.share_ns > culprit->worst.share_ns)
            culprit->worst = culprit_copy(store, added->worst);
        culprit->share_ns += added->share_ns;
        culprit->stalls += added->stalls;
    }
    map_fini(&known);
}

void services_merge(struct service_totals *into, struct report_store *store,
                    const struct service_totals *from)
{
    vec_foreach(added, from) {
        struct service_total *total = services_total_of(into, store_service(store, added->service));
        total->stalls += added->stalls;
        total->stalled_ns += added->stalled_ns;
        total->longest_ns = max_u64(total->longest_ns, added->longest_ns);
        vec_foreach(cause, &added->causes)
            service_add_cause(total, (struct report_share){store_text(store, cause->name),
                                                           cause->share_ns, cause->count});
        add_culprits(total, store, added);
    }
}

/* A service may have several cgroups, and is shown with that of its first thread. */
static void add_thread(struct service_totals *totals, const struct report_thread *thread)
{
    struct service_total *total = services_total_of(totals, thread->task.service);
    if (!total->threads++)
        total->service = thread->task.service;
    total->syscalls += thread->syscalls;
    state_times_add(&total->times, thread->times);
}

static int compare_causes(const void *left, const void *right)
{
    const struct report_share *a = left, *b = right;
    const int order = compare_u64(b->share_ns, a->share_ns);
    return order ? order : strcmp(a->name, b->name);
}

static int compare_culprits(const void *left, const void *right)
{
    const struct service_culprit *a = left, *b = right;
    const int order = compare_u64(b->share_ns, a->share_ns);
    return order ? order : strcmp(a->key, b->key);
}

static int compare_totals(const void *left, const void *right)
{
    const struct service_total *a = left, *b = right;
    if (a->stalled_ns != b->stalled_ns)
        return compare_u64(b->stalled_ns, a->stalled_ns);
    const int order = compare_u64(b->times.running_ns, a->times.running_ns);
    return order ? order : strcmp(service_name(a->service), service_name(b->service));
}

void services_rank(struct report *report)
{
    struct service_totals *totals = &report->services;
    vec_foreach(thread, &report->threads)
        if (report->has_services)
            add_thread(totals, thread);
    map_fini(&totals->by_name);
    vec_sort(totals, compare_totals);
    vec_foreach(total, totals) {
        vec_sort(&total->causes, compare_causes);
        vec_sort(&total->culprits, compare_culprits);
    }
}

void services_fini(struct service_totals *totals)
{
    vec_foreach(total, totals) {
        vec_fini(&total->causes);
        vec_fini(&total->culprits);
    }
    map_fini(&totals->by_name);
    vec_fini(totals);
}

#include "report/merge.h"

#include <string.h>

static uint64_t task_key(struct report_task task)
{
    return (uint64_t)task.pid << 32 | task.tid;
}

static void add_counts(struct report_counts *into, const struct report_counts *from)
{
    uint64_t sums[sizeof(*into) / sizeof(uint64_t)], added[ARRAY_SIZE(sums)];
    memcpy(sums, into, sizeof(sums));
    memcpy(added, from, sizeof(added));
    for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
        sums[i] += added[i];
    memcpy(into, sums, sizeof(sums));
}

/* A thread that outlived the earlier part goes on as the first with its ids in the later one. */
static void add_threads(struct report *into, const struct report *from)
{
    struct map living = {0};
    for (size_t i = 0; i < into->threads.count; i++)
        if (!into->threads.items[i].died)
            map_set(&living, task_key(into->threads.items[i].task), i + 1);
    vec_foreach(added, &from->threads) {
        const uint64_t index = map_get(&living, task_key(added->task));
        map_set(&living, task_key(added->task), 0);
        if (!index)
            *vec_add(&into->threads) = (struct report_thread){.start_ns = added->start_ns};
        struct report_thread *thread =
            index ? &into->threads.items[index - 1] : vec_last(&into->threads);
        thread->task = task_copy(&into->store, added->task);
        thread->died = added->died;
        thread->syscalls += added->syscalls;
        state_times_add(&thread->times, added->times);
    }
    map_fini(&living);
}

static void add_culprits(struct report_store *store, struct cause_total *into,
                         const struct cause_total *from)
{
    struct map known = {0};
    for (size_t i = 0; i < into->culprits.count; i++)
        map_set(&known, task_key(into->culprits.items[i].worst.task), i + 1);
    vec_foreach(added, &from->culprits) {
        const uint64_t index = map_get(&known, task_key(added->worst.task));
        if (!index)
            *vec_add(&into->culprits) = (struct culprit_total){0};
        struct culprit_total *total =
            index ? &into->culprits.items[index - 1] : vec_last(&into->culprits);
        if (!index || added->worst.share_ns > total->worst.share_ns)
            total->worst = culprit_copy(store, added->worst);
        total->share_ns += added->share_ns;
        total->stalls += added->stalls;
    }
    map_fini(&known);
}

static void add_cause(struct report *into, const struct cause_total *added)
{
    const char *cause = store_text(&into->store, added->cause);
    size_t index = 0;
    while (index < into->causes.count && into->causes.items[index].cause != cause)
        index++;
    if (index == into->causes.count)
        *vec_add(&into->causes) = (struct cause_total){.cause = cause};
    struct cause_total *total = &into->causes.items[index];
    if (added->longest_ns > total->longest_ns) {
        total->longest_ns = added->longest_ns;
        total->text = store_text(&into->store, added->text);
    }
    total->stalled_ns += added->stalled_ns;
    total->stalls += added->stalls;
    add_culprits(&into->store, total, added);
}

static void add_probe(struct report *into, const struct report_probe *added)
{
    const char *function = store_text(&into->store, added->function);
    size_t index = 0;
    while (index < into->probes.count && into->probes.items[index].function != function)
        index++;
    if (index == into->probes.count)
        *vec_add(&into->probes) = (struct report_probe){.function = function};
    struct report_probe *probe = &into->probes.items[index];
    probe->unpaired_count += added->unpaired_count;
    histogram_merge(&probe->durations, &added->durations);
    vec_foreach(call, &added->slowest)
        *vec_add(&probe->slowest) = finding_copy(&into->store, *call);
}

static void add_trigger(struct report *into, struct report_trigger trigger)
{
    trigger.spec = store_text(&into->store, trigger.spec);
    trigger.signal = store_text(&into->store, trigger.signal);
    trigger.timed = finding_copy(&into->store, trigger.timed);
    trigger.stall = finding_copy(&into->store, trigger.stall);
    *vec_add(&into->triggers) = trigger;
}

static void add_lists(struct report *into, const struct report *from)
{
    struct report_store *store = &into->store;
    vec_foreach(gap, &from->gaps)
        *vec_add(&into->gaps) = *gap;
    vec_foreach(trigger, &from->triggers)
        add_trigger(into, *trigger);
    vec_foreach(total, &from->causes)
        add_cause(into, total);
    vec_foreach(stall, &from->stalls)
        *vec_add(&into->stalls) = finding_copy(store, *stall);
    endpoints_merge(&into->endpoints, store, &from->endpoints);
    if (from->command)
        into->command = finding_copy(store, from->command);
    services_merge(&into->services, store, &from->services);
    groups_merge(&into->stall_groups, store, &from->stall_groups);
    groups_merge(&into->runs, store, &from->runs);
    groups_merge(&into->unusual_waits, store, &from->unusual_waits);
    vec_foreach(probe, &from->probes)
        add_probe(into, probe);
    vec_foreach(wait, &from->queue_waits) {
        *vec_add(&into->queue_waits) = *wait;
        vec_last(&into->queue_waits)->task = task_copy(store, wait->task);
    }
    vec_foreach(call, &from->slow_syscalls) {
        struct report_syscall copy = *call;
        copy.task = task_copy(store, call->task);
        copy.name = store_text(store, call->name);
        copy.error_name = store_text(store, call->error_name);
        *vec_add(&into->slow_syscalls) = copy;
    }
}

static void add_report(struct report *into, const struct report *from)
{
    if (from->call_source > into->call_source)
        into->call_source = from->call_source;
    into->is_cut_off |= from->is_cut_off;
    into->has_wakeups |= from->has_wakeups;
    into->has_syscalls |= from->has_syscalls;
    into->has_waits_only |= from->has_waits_only;
    into->has_tracer |= from->has_tracer;
    into->lacks_times |= from->lacks_times;
    into->has_goroutines |= from->has_goroutines;
    into->has_services |= from->has_services;
    into->host = store_text(&into->store, from->host);
    into->kernel = store_text(&into->store, from->kernel);
    wall_clock_add_all(&into->wall_clock, &from->wall_clock);
    add_counts(&into->counts, &from->counts);
    histogram_merge(&into->wakeup_latency, &from->wakeup_latency);
    profile_merge(&into->profile, &into->store, &from->profile);
    series_merge(&into->cpu_series, &from->cpu_series);
    series_merge(&into->stall_series, &from->stall_series);
    vec_foreach(unnamed, &from->unnamed_modules)
        report_count_unnamed(into, unnamed->module, unnamed->ticks);
    add_threads(into, from);
    add_lists(into, from);
}

struct report *report_merge(const struct report *earlier, const struct report *later)
{
    struct report *merged = report_new(&earlier->options);
    merged->window = window_hull(earlier->window, later->window);
    add_report(merged, earlier);
    add_report(merged, later);
    report_finish(merged);
    return merged;
}

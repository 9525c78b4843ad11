#include "report/report.h"

#include "report/verdict.h"

#include <string.h>

#define UNNAMED_MODULE_LIMIT 256
#define PROFILE_ENTRY_LIMIT 32768

struct report *report_new(const struct report_options *options)
{
    struct report *report = xmalloc(sizeof(*report));
    *report = (struct report){.options = *options};
    store_init(&report->store);
    return report;
}

uint64_t latency_decade_ns(size_t decade)
{
    uint64_t from_ns = decade ? NS_PER_US : 0;
    while (decade--)
        from_ns *= 10;
    return from_ns;
}

static struct rank rank_of(struct window window, struct report_task task)
{
    return (struct rank){window_ns(window), window.start_ns, task.tid};
}

int report_compare_queue_waits(const void *left, const void *right)
{
    const struct report_queue_wait *a = left, *b = right;
    return rank_compare(rank_of(a->window, a->task), rank_of(b->window, b->task));
}

int report_compare_syscalls(const void *left, const void *right)
{
    const struct report_syscall *a = left, *b = right;
    return rank_compare(rank_of(a->window, a->task), rank_of(b->window, b->task));
}

int report_compare_busiest_threads(const void *left, const void *right)
{
    const struct report_thread *a = *(const struct report_thread *const *)left;
    const struct report_thread *b = *(const struct report_thread *const *)right;
    const int order = compare_u64(b->times.running_ns + b->times.runnable_ns,
                                  a->times.running_ns + a->times.runnable_ns);
    return order ? order : (a > b) - (a < b);
}

static int compare_threads(const void *left, const void *right)
{
    const struct report_thread *a = left, *b = right;
    if (a->task.pid != b->task.pid)
        return compare_u64(a->task.pid, b->task.pid);
    return a->task.tid != b->task.tid ? compare_u64(a->task.tid, b->task.tid)
                                      : compare_u64(a->start_ns, b->start_ns);
}

static int compare_causes(const void *left, const void *right)
{
    const struct cause_total *a = left, *b = right;
    return a->stalled_ns != b->stalled_ns ? compare_u64(b->stalled_ns, a->stalled_ns)
                                          : strcmp(a->cause, b->cause);
}

static int compare_culprit_totals(const void *left, const void *right)
{
    const struct culprit_total *a = left, *b = right;
    return rank_compare((struct rank){a->share_ns, a->worst.start_ns, a->worst.task.tid},
                        (struct rank){b->share_ns, b->worst.start_ns, b->worst.task.tid});
}

static int compare_probes(const void *left, const void *right)
{
    const struct report_probe *a = left, *b = right;
    const int order = compare_u64(b->durations.max_ns, a->durations.max_ns);
    return order ? order : strcmp(a->function, b->function);
}

void report_count_unnamed(struct report *report, const char *module, uint64_t ticks)
{
    module = store_text(&report->store, module);
    vec_foreach(known, &report->unnamed_modules) {
        if (known->module == module) {
            known->ticks += ticks;
            return;
        }
    }
    if (report->unnamed_modules.count < UNNAMED_MODULE_LIMIT)
        *vec_add(&report->unnamed_modules) = (struct unnamed_module){module, ticks};
}

void report_finish(struct report *report)
{
    const uint32_t top = report->options.top;
    vec_sort(&report->threads, compare_threads);
    vec_sort(&report->causes, compare_causes);
    vec_foreach(total, &report->causes)
        vec_sort(&total->culprits, compare_culprit_totals);
    vec_keep_top(&report->stalls, finding_compare, top);
    groups_rank(&report->stall_groups);
    groups_rank(&report->runs);
    groups_rank(&report->unusual_waits);
    vec_sort(&report->probes, compare_probes);
    vec_foreach(probe, &report->probes)
        vec_keep_top(&probe->slowest, finding_compare, top);
    vec_keep_top(&report->queue_waits, report_compare_queue_waits, top);
    vec_keep_top(&report->slow_syscalls, report_compare_syscalls, top);
    endpoints_rank(&report->endpoints, &report->store, top);
    profile_finish(&report->profile, &report->store, PROFILE_ENTRY_LIMIT);
    series_finish(&report->cpu_series);
    series_finish(&report->stall_series);
    services_rank(report);
    verdict_give(report);
    map_fini(&report->store.copied_stacks); /* their keys belong to others */
    map_fini(&report->store.copied_services);
}

bool report_probe_has_only_hits(const struct report *report, const struct report_probe *probe)
{
    uint64_t hits = 0;
    vec_foreach(call, &probe->slowest)
        vec_foreach(trigger, &report->triggers)
            if (findings_coincide(*call, trigger->timed)) {
                hits++;
                break;
            }
    return hits && hits == probe->durations.count + probe->unpaired_count;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    vec_fini(&report->verdict.sentences);
    vec_fini(&report->verdict.unseen);
    vec_fini(&report->gaps);
    vec_fini(&report->unnamed_modules);
    vec_fini(&report->triggers);
    vec_fini(&report->threads);
    histogram_fini(&report->wakeup_latency);
    profile_fini(&report->profile);
    series_fini(&report->cpu_series);
    series_fini(&report->stall_series);
    vec_foreach(total, &report->causes)
        vec_fini(&total->culprits);
    vec_fini(&report->causes);
    endpoints_fini(&report->endpoints);
    services_fini(&report->services);
    vec_fini(&report->wall_clock);
    vec_fini(&report->stalls);
    groups_fini(&report->stall_groups);
    groups_fini(&report->runs);
    groups_fini(&report->unusual_waits);
    vec_foreach(probe, &report->probes) {
        histogram_fini(&probe->durations);
        vec_fini(&probe->slowest);
    }
    vec_fini(&report->probes);
    vec_fini(&report->queue_waits);
    vec_fini(&report->slow_syscalls);
    store_fini(&report->store);
    free(report);
}

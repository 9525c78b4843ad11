#include "perf/export/attrs.h"

#include <time.h>

/* The last size that every perf since Linux 4.1 takes. */
#define ATTR_BYTES PERF_ATTR_SIZE_VER5

static const struct event_type {
    const char *name;
    uint32_t type;
    uint64_t config;
} types[EXPORT_EVENT_LIMIT] = {
    [EXPORT_PT] = {"intel_pt//", EXPORT_PT_PMU_TYPE, 0},
    [EXPORT_TICKS] = {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    [EXPORT_CACHE_MISSES] = {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    [EXPORT_BRANCH_MISSES] = {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    [EXPORT_PAGE_FAULTS] = {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    [EXPORT_SIDEBAND] = {"dummy", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY},
};

enum export_event export_event_of_sample(enum sample_kind kind, const char *name)
{
    if (kind == SAMPLE_TICK)
        return EXPORT_TICKS;
    for (enum export_event event = EXPORT_CACHE_MISSES; event < EXPORT_SIDEBAND; event++)
        if (kind == SAMPLE_MARK && name && strcmp(name, types[event].name) == 0)
            return event;
    return 0;
}

static struct perf_event_attr attr_of(enum export_event event, const struct recording *recording)
{
    struct perf_event_attr attr = {.type = types[event].type,
                                   .size = ATTR_BYTES,
                                   .config = types[event].config,
                                   .sample_period = 1,
                                   .sample_type = EXPORT_SAMPLE_TYPE,
                                   .inherit = true,
                                   .sample_id_all = true};
    if (!recording->pt.pieces.count) {
        attr.use_clockid = true;
        attr.clockid = CLOCK_MONOTONIC;
    }
    if (event == EXPORT_PT) {
        attr.config = recording->pt.setup.config;
        attr.exclude_user = !recording->pt.setup.user;
        attr.exclude_kernel = attr.exclude_hv = !recording->pt.setup.kernel;
    } else if (event == EXPORT_SIDEBAND) {
        attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = true;
        attr.context_switch = attr.exclude_kernel = attr.exclude_hv = true;
    } else {
        attr.sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
        if (event == EXPORT_TICKS)
            attr.sample_period = max_u64(recording->model->sample_period_ns, 1);
    }
    return attr;
}

void export_attrs_init(struct export_attrs *attrs, const struct recording *recording)
{
    bool is_used[EXPORT_EVENT_LIMIT] = {
        [EXPORT_PT] = recording->pt.pieces.count, [EXPORT_SIDEBAND] = true};
    vec_foreach(thread, &recording->model->threads)
        vec_foreach(sample, &thread->samples)
            is_used[export_event_of_sample(sample->kind, sample->event_name)] |= thread->is_target;
    attrs->count = 0;
    for (enum export_event event = EXPORT_PT; event < EXPORT_EVENT_LIMIT; event++) {
        attrs->attrs[event] = attr_of(event, recording);
        attrs->ids[event] = event;
        if (is_used[event])
            attrs->events[attrs->count++] = (struct perf_writer_event){
                cursor_over(&attrs->attrs[event], ATTR_BYTES),
                cursor_over(&attrs->ids[event], sizeof(uint64_t)), types[event].name};
    }
}

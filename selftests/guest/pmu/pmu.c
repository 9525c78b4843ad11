// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* A stand-in for the intel_pt PMU, for test guests only. docs/dev/testing.md is the manual. */
#include "output.h"
#include "replay.h"

#include <asm/msr.h>
#include <linux/bitfield.h>
#include <linux/module.h>
#include <linux/slab.h>

#define FIELD_PT BIT_ULL(0)
#define FIELD_CYC BIT_ULL(1)
#define FIELD_MTC BIT_ULL(9)
#define FIELD_TSC BIT_ULL(10)
#define FIELD_NORETCOMP BIT_ULL(11)
#define FIELD_BRANCH BIT_ULL(13)
#define FIELD_MTC_PERIOD GENMASK_ULL(17, 14)
#define FIELD_CYC_THRESH GENMASK_ULL(22, 19)
#define FIELD_PSB_PERIOD GENMASK_ULL(27, 24)

static char *script;
module_param(script, charp, 0444);
MODULE_PARM_DESC(script, "Path of the output of `ptgen script`");

static bool sparse_time;
module_param(sparse_time, bool, 0444);
MODULE_PARM_DESC(sparse_time, "Without MTC and CYC, write the time only at a PSB and at a start");
static unsigned int events;
module_param(events, uint, 0644);
MODULE_PARM_DESC(events, "Events that were made, inherited ones included");
static unsigned int started;
module_param(started, uint, 0644);
MODULE_PARM_DESC(started, "Events that have run");

#define SHOWN(name, format, value)                                                               \
    static ssize_t name##_show(struct device *device, struct device_attribute *attr, char *page) \
    {                                                                                            \
        return sysfs_emit(page, format "\n", value);                                             \
    }                                                                                            \
    static DEVICE_ATTR_RO(name)

/* A file in caps/ with a module parameter of the same name, to imitate other CPUs. */
#define CAPABILITY(name, initial)                     \
    static unsigned int cap_##name = initial;         \
    module_param_named(name, cap_##name, uint, 0444); \
    SHOWN(name, "%x", cap_##name)

CAPABILITY(psb_cyc, 1);
CAPABILITY(mtc, 1);
CAPABILITY(mtc_periods, 0x49);
CAPABILITY(cycle_thresholds, 0x3fff);
CAPABILITY(psb_periods, 0x3f);
SHOWN(topa_output, "%x", 1);
SHOWN(topa_multiple_entries, "%x", 1);
SHOWN(ptwrite, "%x", 0);
SHOWN(ip_filtering, "%x", 0);
SHOWN(num_address_ranges, "%x", 0);
SHOWN(max_nonturbo_ratio, "%d", TRACE_UNIT_CORE_RATIO);
SHOWN(tsc_art_ratio, "%d:1", TRACE_UNIT_TSC_PER_CTC);

static ssize_t show_format(struct device *device, struct device_attribute *attr, char *page)
{
    return sysfs_emit(page, "config:%s\n",
                      container_of(attr, struct perf_pmu_events_attr, attr)->event_str);
}

#define FORMAT(field, bits)                                                                     \
    (&(struct perf_pmu_events_attr){.attr = {{#field, 0444}, show_format}, .event_str = (bits)} \
          .attr.attr)

static struct attribute *formats[] = {
    FORMAT(pt, "0"),
    FORMAT(cyc, "1"),
    FORMAT(pwr_evt, "4"),
    FORMAT(fup_on_ptw, "5"),
    FORMAT(mtc, "9"),
    FORMAT(tsc, "10"),
    FORMAT(noretcomp, "11"),
    FORMAT(ptw, "12"),
    FORMAT(branch, "13"),
    FORMAT(mtc_period, "14-17"),
    FORMAT(cyc_thresh, "19-22"),
    FORMAT(psb_period, "24-27"),
    NULL,
};
static struct attribute *capabilities[] = {
    &dev_attr_psb_cyc.attr,
    &dev_attr_mtc.attr,
    &dev_attr_mtc_periods.attr,
    &dev_attr_cycle_thresholds.attr,
    &dev_attr_psb_periods.attr,
    &dev_attr_topa_output.attr,
    &dev_attr_topa_multiple_entries.attr,
    &dev_attr_ptwrite.attr,
    &dev_attr_ip_filtering.attr,
    &dev_attr_num_address_ranges.attr,
    NULL,
};
static struct attribute *ratios[] = {&dev_attr_max_nonturbo_ratio.attr,
                                     &dev_attr_tsc_art_ratio.attr, NULL};
static const struct attribute_group format_group = {.name = "format", .attrs = formats};
static const struct attribute_group caps_group = {.name = "caps", .attrs = capabilities};
static const struct attribute_group ratio_group = {.attrs = ratios};
static const struct attribute_group *groups[] = {&format_group, &caps_group, &ratio_group, NULL};

static DEFINE_PER_CPU(struct output, outputs);

static struct trace_config parse_config(uint64_t bits)
{
    return (struct trace_config){.tsc = bits & FIELD_TSC,
                                 .mtc = bits & FIELD_MTC,
                                 .cyc = bits & FIELD_CYC,
                                 .sparse_time = sparse_time,
                                 .noretcomp = bits & FIELD_NORETCOMP,
                                 .mtc_period = FIELD_GET(FIELD_MTC_PERIOD, bits),
                                 .cyc_thresh = FIELD_GET(FIELD_CYC_THRESH, bits),
                                 .psb_period = FIELD_GET(FIELD_PSB_PERIOD, bits)};
}

/* The real driver's rules, on a CPU without PTWRITE, power events, event trace or TNT disable. */
static bool config_is_valid(uint64_t bits)
{
    const struct trace_config config = parse_config(bits);
    uint64_t allowed = FIELD_PT | FIELD_TSC | FIELD_NORETCOMP;

    if (bits & FIELD_PT)
        allowed |= FIELD_BRANCH;
    if (cap_psb_cyc)
        allowed |= FIELD_CYC | FIELD_CYC_THRESH | FIELD_PSB_PERIOD;
    if (cap_mtc && cap_mtc_periods & BIT(config.mtc_period))
        allowed |= FIELD_MTC | FIELD_MTC_PERIOD;
    return !(bits & ~allowed) && (cap_psb_periods | 1) & BIT(config.psb_period) &&
           (cap_cycle_thresholds | 1) & BIT(config.cyc_thresh);
}

static int standin_event_init(struct perf_event *event)
{
    if (event->attr.type != event->pmu->type)
        return -ENOENT;
    events++;
    return config_is_valid(event->attr.config) ? 0 : -EINVAL;
}

static void standin_start(struct perf_event *event, int flags)
{
    struct output *output = this_cpu_ptr(&outputs);
    const uint64_t bits = event->attr.config;
    const struct trace_config config = parse_config(bits);

    event->hw.state = output_begin(output, event) ? 0 : PERF_HES_STOPPED;
    if (event->hw.state)
        return;
    /* Only an event's first start gives ITRACE_START and a PSB. */
    if (!(event->attach_state & PERF_ATTACH_ITRACE)) {
        output->unit.bytes_since_psb = 0;
        started++;
    }
    event->attach_state |= PERF_ATTACH_ITRACE;
    trace_unit_start(&output->unit, &config, rdtsc_ordered());
    /* Those packets may have filled the ring, and no stop follows a start that failed. */
    if (event->hw.state)
        return;
    if ((bits & FIELD_BRANCH || !(bits & FIELD_PT)) &&
        !(event->attr.exclude_user && event->attr.exclude_kernel))
        replay_start(&output->unit, !event->attr.exclude_user, !event->attr.exclude_kernel);
}

static void standin_stop(struct perf_event *event, int flags)
{
    replay_stop();
    output_end(this_cpu_ptr(&outputs));
    event->hw.state = PERF_HES_STOPPED;
}

static int standin_add(struct perf_event *event, int flags)
{
    if (this_cpu_ptr(&outputs)->handle.event)
        return -EBUSY;
    event->hw.state = PERF_HES_STOPPED;
    if (!(flags & PERF_EF_START))
        return 0;
    standin_start(event, 0);
    return event->hw.state ? -EINVAL : 0;
}

static void standin_read(struct perf_event *event)
{
}

static void standin_free_aux(void *ring)
{
    kfree(ring);
}

static struct pmu standin = {
    .module = THIS_MODULE,
    .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
    .attr_groups = groups,
    .task_ctx_nr = perf_sw_context,
    .event_init = standin_event_init,
    .add = standin_add,
    .del = standin_stop,
    .start = standin_start,
    .stop = standin_stop,
    .read = standin_read,
    .setup_aux = output_setup_ring,
    .free_aux = standin_free_aux,
};

static int __init standin_init(void)
{
    int status = replay_init(script);

    if (status)
        return status;
    status = perf_pmu_register(&standin, "intel_pt", -1);
    if (status)
        replay_fini();
    return status;
}

static void __exit standin_exit(void)
{
    perf_pmu_unregister(&standin);
    replay_fini();
}

module_init(standin_init);
module_exit(standin_exit);
MODULE_DESCRIPTION("Stand-in intel_pt PMU that replays generated branches");
MODULE_LICENSE("Dual MIT/GPL");

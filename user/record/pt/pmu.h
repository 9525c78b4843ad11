/* What the kernel's intel_pt PMU offers, and the settings that we ask of it. */
#pragma once

#include "base/error.h"
#include "trace/pt_data.h"

#define PT_PMU_DIRECTORY "/sys/bus/event_source/devices/intel_pt"

/* The fields of attr.config that we set. Those from PT_FIRST_TIMER_TERM on are the user's too. */
enum pt_term {
    PT_TERM_PT,
    PT_TERM_BRANCH,
    PT_TERM_TSC,
    PT_TERM_CYC,
    PT_TERM_CYC_THRESH,
    PT_TERM_MTC,
    PT_TERM_MTC_PERIOD,
    PT_TERM_PSB_PERIOD,
    PT_TERM_NORETCOMP,
    PT_TERMS,
    PT_FIRST_TIMER_TERM = PT_TERM_CYC,
};

struct pt_pmu {
    uint32_t type; /* for perf_event_attr */
    struct {
        uint32_t shift;
        uint32_t allowed; /* bit n: the value n is accepted */
    } terms[PT_TERMS];
    struct pt_setup setup; /* the CPU's model and clock ratios; the rest is 0 */
};

static inline bool pt_config_has(const struct pt_pmu *pmu, uint64_t config, enum pt_term flag)
{
    return pmu->terms[flag].allowed > 1 && config >> pmu->terms[flag].shift & 1;
}

/* Reads a PMU's sysfs directory. -ENODEV, with one line on the likely cause, if there is none. */
int pt_pmu_read(const char *directory, struct pt_pmu *pmu, struct error *error);

/*
 * attr.config for a timer resolution as struct pt_options has it. Where the CPU cannot do the
 * default, "normal" or "high" it gets "low", with a remark; a KEY=N that it cannot do is an error.
 * A small ring gets more frequent PSBs.
 */
int pt_pmu_config(const struct pt_pmu *pmu, const char *timer_resolution, uint64_t ring_bytes,
                  const struct notifier *notifier, uint64_t *config, struct error *error);

/*
 * What the PT events are opened on. One event for each CPU costs the same for any number of
 * threads, but also traces other tasks, whose bytes overwrite the targets' and have to be cut out.
 */
#pragma once

#include "record/perf/reach.h"
#include "record/pt/pmu.h"
#include "record/source/source.h"

struct pt_layout {
    enum perf_reach reach;
    char cgroup_directory[PATH_MAX]; /* for REACH_CGROUP */
    bool only_holds_targets; /* that cgroup is the one that was asked for, not one around them */
    bool is_cut;             /* see cut.h */
    bool can_split;
    bool needs_restarts; /* PT cannot date a switch, so it has to stop and start at each */
};

struct pt_layout pt_layout_choose(const struct source_context *context, const struct pt_pmu *pmu,
                                  uint64_t config, bool traces_kernel);
/* If a target has left the cgroup around them, makes the layout reach it again and gives true. */
bool pt_layout_widen(struct pt_layout *layout, const struct source_context *context);

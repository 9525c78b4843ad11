/* What the parts of the analysis share while they fill a report. Private to analysis/. */
#pragma once

#include "analysis/stall_finding.h"
#include "report/report.h"

struct analysis {
    struct report_options options;
    struct model_index index;
    struct attributor attributor;
    struct explainer explainer;
    struct stalls stalls;
    struct call_counts call_counts;
    uint64_t pt_since_ns;      /* every PT ring reaches back so far; 0 without PT or triggers */
    bool profiles_calls;       /* the profile takes stacks from Intel PT */
    struct report *report;     /* the latest */
    struct map stall_findings; /* by index, those that are in the report */
};

/* Each adds its lists to the report. The stalls come first. */
void stall_totals_add(struct analysis *analysis);
void thread_totals_add(struct analysis *analysis);
void thread_profiles_add(struct analysis *analysis);
void runs_add(struct analysis *analysis);
void unusual_waits_add(struct analysis *analysis);
void probed_calls_add(struct analysis *analysis);
void endpoints_add(struct analysis *analysis);
void command_add(struct analysis *analysis); /* after the endpoints */
void triggers_add(struct analysis *analysis);

/* For a whole call, in the report's store. */
const struct finding *goroutine_call_explain(struct analysis *analysis, const struct thread *thread,
                                             const struct loose_call *call);

/* Each adds what the model owns to the index's lessons. */
void endpoints_learn(const struct model_index *index);
void thread_profiles_learn(const struct model_index *index);
void unusual_waits_learn(const struct model_index *index);

/* The stall in the report's store, explained as fully as can be. */
const struct finding *analysis_stall_finding(struct analysis *analysis, const struct stall *stall);
/* Ends the explainer's finding, and copies it to the report's store. */
const struct finding *analysis_keep_finding(struct analysis *analysis);

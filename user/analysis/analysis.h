/*
 * A recording to a report. docs/architecture.md explains how. The steps, in order:
 * analysis_new, analysis_follow_calls, analysis_report and, for a timeline, analysis_each_stall.
 */
#pragma once

#include "report/report.h"
#include "spans/spans.h"

struct analysis;

struct stall_sink {
    /* The finding is borrowed for the call. */
    void (*add)(void *context, const struct thread *thread, const struct finding *stall);
    void *context;
};

/* The model is borrowed until analysis_free. */
struct analysis *analysis_new(const struct model *model, const struct report_options *options);
void analysis_free(struct analysis *analysis);

/*
 * Generates the spans, once: it takes the counts and the exact stacks that the report needs, and
 * passes every span on to `sink`. Without a sink, a long trace is decoded only around those stacks.
 * For a recording without calls or a timeline, this step may be left out.
 */
void analysis_follow_calls(struct analysis *analysis, const struct span_inputs *inputs,
                           const struct span_sink *sink);
/* A finished report, which the caller frees, after any call of analysis_each_stall. */
struct report *analysis_report(struct analysis *analysis);
/* Every stall that reaches into the window, whatever --top is; by thread, then time. */
void analysis_each_stall(struct analysis *analysis, struct window window,
                         const struct stall_sink *sink);

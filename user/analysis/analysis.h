/*
 * A recording to a report. docs/dev/architecture.md explains how. The steps, in order:
 * analysis_new, analysis_follow_calls, analysis_report and, for a timeline, analysis_each_stall.
 */
#pragma once

#include "analysis/index/lessons.h"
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
/*
 * For a series of models: first let each teach, then analyse each with the lessons of all, and
 * merge the reports. Only the last report has the threads, the gaps and the counts of events.
 */
void analysis_learn(struct lessons *lessons, const struct model *model,
                    const struct report_options *options);
struct analysis *analysis_new_in_series(const struct model *model,
                                        const struct report_options *options,
                                        struct lessons *lessons);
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
/* In place of analysis_report, to draw a model of a series. Borrows the report of them all. */
void analysis_adopt_report(struct analysis *analysis, struct report *report);
/* Only when each stall of the report was, which is much quicker than the next. */
void analysis_each_stall_time(const struct analysis *analysis,
                              void (*add)(void *context, struct window stall), void *context);
/* Every stall that reaches into the window, whatever --top is; by thread, then time. */
void analysis_each_stall(struct analysis *analysis, struct window window,
                         const struct stall_sink *sink);

/* All the steps, for a model without calls that gets no timeline. `jobs` is 0 for one per CPU. */
struct report *analysis_report_in_halves(const struct model *model,
                                         const struct report_options *options, uint32_t jobs);

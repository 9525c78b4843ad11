/* Runs the analysis and the timeline's writer side by side, so that calls are decoded only once. */
#pragma once

#include "output/fxt/timeline.h"

/*
 * Gives the finished report, which the caller frees. `timeline` may be NULL; otherwise it has all
 * but its end when this returns.
 */
struct report *pipeline_run(const struct span_inputs *inputs, const struct report_options *options,
                            struct timeline *timeline);

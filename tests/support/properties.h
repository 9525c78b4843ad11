/* What must hold for any recording, sensible or not. Each of these fails the test otherwise. */
#pragma once

#include "report/report.h"
#include "spans/spans.h"

/* Each thread's edges are in time order, balanced and no deeper than a viewer takes. */
void assert_spans_nest(const struct span_inputs *inputs);
/* A target's intervals, and the report's totals of them, add up to its life. */
void assert_states_cover_lives(const struct model *model, const struct report *report);
/*
 * Each stall lies within its thread's life and after the one before it, its parts add up to it, and
 * its culprits' shares do not exceed it.
 */
void assert_stalls_add_up(const struct model *model, const struct report_options *options);
/* A report of the model alone, which the caller frees. */
struct report *report_of(const struct model *model, struct report_options options);

/* Picks the longest hold-up of work from a report's lists, and says it in a few sentences. */
#pragma once

#include "report/report.h"

/* A further part of the lead is told from this share on. */
#define TOLD_PERCENT 20
/* A stall below this is what any busy machine causes now and then. */
#define ROUTINE_STALL_NS (10 * NS_PER_MS)

/* Fills report->verdict. The lists are ranked. */
void verdict_give(struct report *report);
/* "stall", as the JSON has it. */
const char *verdict_kind_name(enum verdict_kind kind);

/* Picks the longest hold-up of work from a report's lists, and says it in a few sentences. */
#pragma once

#include "report/report.h"

/* Fills report->verdict. The lists are ranked. */
void verdict_give(struct report *report);
/* "stall", as the JSON has it. */
const char *verdict_kind_name(enum verdict_kind kind);

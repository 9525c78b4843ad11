/* What a recording cannot show, and what the tracer itself added to it. */
#pragma once

#include "report/report.h"

/* Fills the verdict's `unseen` and `tracer`. */
void blind_spots_list(struct report *report);

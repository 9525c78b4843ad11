/* What a recording cannot show, and what the tracer itself added to it. */
#pragma once

#include "report/report.h"

/* Whether switches went unrecorded. Targets that slept throughout have none to record. */
bool blind_spots_include_switches(const struct report *report);
/* Fills the verdict's `unseen` and `tracer`. */
void blind_spots_list(struct report *report);
/* For a verdict that found little, and so might be read as an all-clear. */
void blind_spots_add_idleness(struct report *report);

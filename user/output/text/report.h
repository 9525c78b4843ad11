/* The report for a terminal of 100 columns. */
#pragma once

#include "base/error.h"
#include "report/report.h"

#include <stdio.h>

/* True on a terminal that has colour, unless NO_COLOR is set. */
bool report_text_wants_colour(FILE *out);
/* Flushes `out`, and fails if it could not be written. `name` is for messages. */
int report_text_write(FILE *out, const char *name, const struct report *report, bool colour,
                      struct error *error);

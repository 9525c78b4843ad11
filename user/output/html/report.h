/* The report as one HTML page that needs no network. docs/report.md describes it. */
#pragma once

#include "base/error.h"
#include "report/report.h"

#include <stdio.h>

/* Flushes `out`, and fails if it could not be written. `name` is for messages. */
int report_html_write(FILE *out, const char *name, const struct report *report,
                      struct error *error);

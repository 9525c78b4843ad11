/* The report as JSON, always valid UTF-8. docs/report.md describes each key. */
#pragma once

#include "base/error.h"
#include "report/report.h"

#include <stdio.h>

/* Flushes `out`, and fails if it could not be written. `name` is for messages. */
int report_json_write(FILE *out, const char *name, const struct report *report,
                      struct error *error);

/* Reads a saved JSON report of any version, as plain, gzipped or UTF-16 text. */
#pragma once

#include "base/error.h"
#include "input/perf_text/lines.h"
#include "report/diff/summary.h"

/* Whether it begins as a JSON object does. */
bool saved_report_detect(const uint8_t *file, size_t size_bytes);
/* Fills an empty summary. Call summary_fini after a failure too. */
int saved_report_read(const struct text_source *source, const char *name, struct summary *summary,
                      struct error *error);

/* From the keys of a parsed JSON report to its summary. */
#pragma once

#include "base/error.h"
#include "report/diff/summary.h"

#include <jansson.h>

/* A key that a later version added may be absent; one of the wrong type is an error. */
int summary_from_keys(struct summary *summary, const json_t *root, const char *name,
                      struct error *error);

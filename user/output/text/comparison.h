/* A comparison for a terminal of 100 columns and 24 lines. */
#pragma once

#include "base/error.h"
#include "report/diff/comparison.h"

#include <stdio.h>

/* Flushes `out`, and fails if it could not be written. `name` is for messages. */
int comparison_text_write(FILE *out, const char *name, const struct comparison *comparison,
                          bool colour, struct error *error);

/* A comparison as one self-contained page. */
#pragma once

#include "base/error.h"
#include "report/diff/comparison.h"

#include <stdio.h>

/* Flushes `out`, and fails if it could not be written. `name` is for messages. */
int comparison_html_write(FILE *out, const char *name, const struct comparison *comparison,
                          struct error *error);

/* The targets' profile as folded stacks, which flamegraph.pl and speedscope read. */
#pragma once

#include "base/error.h"
#include "report/report.h"

#include <stdio.h>

/* Flushes. `name` is for messages. */
int folded_write(FILE *out, const char *name, const struct report *report, struct error *error);

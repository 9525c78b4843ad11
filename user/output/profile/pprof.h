/* The targets' profile in pprof's format: a Profile of profile.proto, in gzip. */
#pragma once

#include "base/error.h"
#include "report/report.h"

#include <stdio.h>

/* Flushes. `name` is for messages. */
int pprof_write(FILE *out, const char *name, const struct report *report, struct error *error);

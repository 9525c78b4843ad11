/* Opens perf.data. */
#pragma once

#include "input/import/contents.h"

/* Fills a recording that has its file, and an empty function table and module set. */
int perf_input_read(struct recording *recording, const char *name,
                    const struct recording_options *options, struct error *error);

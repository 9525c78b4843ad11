/* One of our captures, as the file that `perf record` would have left. */
#pragma once

#include "perf/export/export.h"

int export_capture(const struct export_job *job, struct error *error);

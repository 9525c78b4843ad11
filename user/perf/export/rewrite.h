/* A perf.data of either mode, written again in file mode and uncompressed. */
#pragma once

#include "perf/export/export.h"

int export_rewrite(const struct export_job *job, struct error *error);

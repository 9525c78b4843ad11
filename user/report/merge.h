/* One report from those of two consecutive parts of a recording. */
#pragma once

#include "report/report.h"

/* Both are finished, have the same options, and may be freed afterwards. Gives a finished one. */
struct report *report_merge(const struct report *earlier, const struct report *later);

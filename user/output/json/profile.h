/* Profiles and series in the JSON report. Stacks are left to --folded and --pprof. */
#pragma once

#include "output/json/json.h"
#include "report/report.h"

/* `profile` and `stall_series`. */
void json_profile(struct json *json, const struct report *report);
/* An endpoint's `sum_ns`, `histogram`, `series`, `slow` and `typical`. */
void json_endpoint_profile(struct json *json, const struct report_endpoint *endpoint);

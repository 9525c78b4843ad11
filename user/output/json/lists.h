/* The JSON report's wake-up latency, runs, unusual waits and probed calls. */
#pragma once

#include "analysis/report.h"
#include "output/json/json.h"

void json_lists(struct json *json, const struct report *report);

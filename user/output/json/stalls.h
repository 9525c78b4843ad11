/* The stalls in the JSON report, and their totals. */
#pragma once

#include "analysis/report.h"
#include "output/json/json.h"

void json_stall(struct json *json, const char *key, const struct explanation *explanation);
void json_stalls(struct json *json, const struct report *report);

/* The JSON report's triggers and ranked lists. */
#pragma once

#include "output/json/json.h"
#include "report/report.h"

void json_triggers(struct json *json, const struct report *report);
void json_lists(struct json *json, const struct report *report);

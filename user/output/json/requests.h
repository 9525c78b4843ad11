/* The members "requests" and "command". */
#pragma once

#include "output/json/json.h"
#include "report/report.h"

void json_requests(struct json *json, const struct report *report);

/* A comparison as JSON. */
#pragma once

#include "base/error.h"
#include "output/json/json.h"
#include "report/diff/comparison.h"

/* The members of the outermost object. */
void json_comparison(struct json *json, const struct comparison *comparison);
/* Flushes `out`, and fails if it could not be written. `name` is for messages. */
int comparison_json_write(FILE *out, const char *name, const struct comparison *comparison,
                          struct error *error);

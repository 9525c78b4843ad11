/* Writes JSON. Outer values get a line each; from the third level on they share their parent's. */
#pragma once

#include "base/util.h"

#include <stdio.h>

struct wall_clock;

/* Starts as {.out = file}. */
struct json {
    FILE *out;
    const struct wall_clock *wall_clock; /* of a report, for json_date */
    bool is_embedded;                    /* in HTML: no blanks, and no "<" that could begin a tag */
    uint32_t depth;
    bool needs_comma;
};

/* `key` is NULL for the outermost value and for an array's items. */
void json_open_object(struct json *json, const char *key);
void json_close_object(struct json *json);
void json_open_array(struct json *json, const char *key);
void json_close_array(struct json *json);
void json_uint(struct json *json, const char *key, uint64_t value);
void json_int(struct json *json, const char *key, int64_t value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
/* NULL gives null. Each byte that is not valid UTF-8 becomes U+FFFD. */
void json_string(struct json *json, const char *key, const char *text);

#include "output/json/json.h"

#include "base/text.h"

#include <inttypes.h>

#define LINE_DEPTHS 2

static void put_string(const struct json *json, const char *text)
{
    FILE *out = json->out;
    fputc('"', out);
    while (*text) {
        uint32_t code;
        const size_t length = text_decode(text, &code);
        if (!length)
            fputs("\\ufffd", out);
        else if (code == '"' || code == '\\')
            fprintf(out, "\\%c", *text);
        else if (code < 0x20 || (code >= 0x7f && code < 0xa0) || (code == '<' && json->is_embedded))
            fprintf(out, "\\u%04" PRIx32, code);
        else
            fwrite(text, 1, length, out);
        text += length ? length : 1;
    }
    fputc('"', out);
}

static void new_line(const struct json *json)
{
    if (!json->is_embedded)
        fprintf(json->out, "\n%*s", (int)(2 * json->depth), "");
}

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputs(json->depth > LINE_DEPTHS && !json->is_embedded ? ", " : ",", json->out);
    if (json->depth && json->depth <= LINE_DEPTHS)
        new_line(json);
    if (key) {
        put_string(json, key);
        fputs(json->is_embedded ? ":" : ": ", json->out);
    }
    json->needs_comma = true;
}

static void open_container(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->needs_comma = false;
}

static void close_container(struct json *json, char bracket)
{
    json->depth--;
    if (json->needs_comma && json->depth < LINE_DEPTHS)
        new_line(json);
    fputc(bracket, json->out);
    if (!json->depth)
        fputc('\n', json->out);
    json->needs_comma = true;
}

void json_open_object(struct json *json, const char *key)
{
    open_container(json, key, '{');
}

void json_close_object(struct json *json)
{
    close_container(json, '}');
}

void json_open_array(struct json *json, const char *key)
{
    open_container(json, key, '[');
}

void json_close_array(struct json *json)
{
    close_container(json, ']');
}

void json_uint(struct json *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRIu64, value);
}

void json_int(struct json *json, const char *key, int64_t value)
{
    begin_value(json, key);
    fprintf(json->out, "%" PRId64, value);
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", json->out);
}

void json_null(struct json *json, const char *key)
{
    begin_value(json, key);
    fputs("null", json->out);
}

void json_string(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        put_string(json, text);
    else
        fputs("null", json->out);
}

#include "input/json/input.h"

#include "input/json/keys.h"

#include <errno.h>

#define DETECT_BYTES (64 * KIB)

struct json_feed {
    struct text_lines *lines;
    struct text_span block;
};

bool saved_report_detect(const uint8_t *file, size_t size_bytes)
{
    struct text_lines *lines = text_lines_new(&(struct text_source){
        .head = file, .head_bytes = min_u64(size_bytes, DETECT_BYTES), .rest_fd = -1});
    char first[2] = {0};
    size_t count = 0;
    for (struct text_span block; count < 2 && text_lines_next_block(lines, &block);)
        for (; count < 2 && !text_is_empty(block); block.next++)
            if (!char_is_blank(*block.next) && *block.next != '\r' && *block.next != '\n')
                first[count++] = *block.next;
    text_lines_free(lines);
    return first[0] == '{' && first[1] == '"';
}

static size_t feed_parser(void *room, size_t room_bytes, void *context)
{
    struct json_feed *feed = context;
    if (text_is_empty(feed->block) && !text_lines_next_block(feed->lines, &feed->block))
        return 0;
    const size_t size_bytes = min_u64(room_bytes, text_length(feed->block));
    memcpy(room, feed->block.next, size_bytes);
    feed->block.next += size_bytes;
    return size_bytes;
}

static int check_ending(const struct text_lines *lines, const char *name, struct error *error)
{
    int failure = 0;
    switch (text_lines_ending(lines, &failure)) {
    case TEXT_GZIP_CUT:
    case TEXT_GZIP_DAMAGED:
        return error_set(error, EINVAL,
                         "%s has gzip data that is damaged or cut off; copy it again", name);
    case TEXT_GZIP_TOO_DENSE:
        return error_set(error, EFBIG,
                         "%s unpacks to over %d times its size, which is the limit; if you trust "
                         "it, gunzip it first",
                         name, TEXT_GZIP_RATIO_LIMIT);
    case TEXT_READ_FAILED:
        return error_set(error, failure, "cannot read all of %s: %s", name, strerror(failure));
    case TEXT_WHOLE:
    case TEXT_NO_NEWLINE:
        break;
    }
    return 0;
}

static int refuse_syntax(const json_error_t *syntax, const char *name, struct error *error)
{
    const enum json_error_code code = json_error_code(syntax);
    const char *remedy = "give the file as --json wrote it";
    if (code == json_error_premature_end_of_input)
        remedy = "it is cut off, so copy it again";
    else if (code == json_error_end_of_input_expected)
        remedy = "a file holds one report, and nothing after it";
    else if (code == json_error_invalid_utf8)
        remedy = "save it as UTF-8";
    return error_set(error, EINVAL, "%s is not valid JSON at line %d, column %d (%s); %s", name,
                     syntax->line, syntax->column, syntax->text, remedy);
}

int saved_report_read(const struct text_source *source, const char *name, struct summary *summary,
                      struct error *error)
{
    struct json_feed feed = {.lines = text_lines_new(source)};
    json_error_t syntax;
    /* Tools such as jq hold every number as a double, and may write it with an exponent. */
    json_t *root = json_load_callback(feed_parser, &feed, JSON_DECODE_INT_AS_REAL, &syntax);
    int result = check_ending(feed.lines, name, error);
    if (!result)
        result = root ? summary_from_keys(summary, root, name, error)
                      : refuse_syntax(&syntax, name, error);
    json_decref(root);
    text_lines_free(feed.lines);
    return result;
}

/* Plain, gzipped or UTF-16 text, a line at a time and in constant memory. */
#pragma once

#include "input/perf_text/span.h"

#define TEXT_LINE_LIMIT_BYTES MIB
/* Deflate reaches 1,032 on a run of one byte, but about 400 at best on repeated lines of perf. */
#define TEXT_GZIP_RATIO_LIMIT 500

struct text_source {
    const uint8_t *head; /* the input's first bytes, or all of them */
    size_t head_bytes;
    bool drops_head; /* it is a private mapping, whose pages are given back once they are read */
    int rest_fd;     /* where the input goes on; -1 if it does not */
};

enum text_ending {
    TEXT_WHOLE,
    TEXT_NO_NEWLINE,
    TEXT_GZIP_CUT,
    TEXT_GZIP_DAMAGED,
    TEXT_GZIP_TOO_DENSE,
    TEXT_READ_FAILED,
};

struct text_lines;

struct text_lines *text_lines_new(const struct text_source *source);
void text_lines_free(struct text_lines *lines);

/*
 * The next line, valid until the next call, without a byte order mark, blanks at its end or its
 * line ending. Of one that reaches TEXT_LINE_LIMIT_BYTES, exactly that much. False at the end.
 */
bool text_lines_next(struct text_lines *lines, struct text_span *line);
/* For a reader that needs no lines: the next bytes, likewise, with nothing else left out. */
bool text_lines_next_block(struct text_lines *lines, struct text_span *block);
/* TEXT_WHOLE until the last line has been given. `failure` gets the errno of a failed read. */
enum text_ending text_lines_ending(const struct text_lines *lines, int *failure);
/* How much of the head has been read. */
size_t text_lines_head_done(const struct text_lines *lines);

#include "input/perf_text/lines.h"

#include "base/buffer.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unistr.h>

#define ZLIB_CONST
#include <zlib.h>

#define STEP_BYTES (128 * KIB) /* a whole number of pages, and small enough to stay in a cache */
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define GZIP_ALLOWANCE_BYTES MIB /* unpacked at any ratio */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0" /* in text that was copied from a web page */

struct text_lines {
    struct text_source source;
    size_t head_done;
    size_t head_dropped;
    z_stream input; /* next_in and avail_in serve plain text too */
    uint64_t packed_bytes;
    uint64_t unpacked_bytes;
    bool is_utf16; /* what PowerShell's `>` writes */
    bool is_big_endian;
    struct buffer utf16; /* not yet converted: a read may end within a character */
    char newline;        /* '\r' for a text that has no '\n' */
    bool has_given_line;
    bool may_have_no_break_spaces;
    bool is_gzip;
    bool in_member;
    bool at_end;
    bool skips_line; /* the rest of one that was too long */
    enum text_ending ending;
    int failure;
    struct text_span unread;
    uint8_t *raw; /* a step */
    char *text;   /* the longest line and a step */
};

static bool starts_with(const struct text_source *source, const char magic[2])
{
    return source->head_bytes >= 2 && memcmp(source->head, magic, 2) == 0;
}

struct text_lines *text_lines_new(const struct text_source *source)
{
    struct text_lines *lines = xcalloc(1, sizeof(*lines));
    lines->raw = xmalloc(STEP_BYTES);
    lines->text = xmalloc(TEXT_LINE_LIMIT_BYTES + STEP_BYTES);
    lines->source = *source;
    lines->newline = '\n';
    lines->unread = (struct text_span){lines->text, lines->text};
    lines->is_gzip = starts_with(source, "\x1f\x8b");
    lines->is_big_endian = starts_with(source, "\xfe\xff");
    lines->is_utf16 = lines->is_big_endian || starts_with(source, "\xff\xfe");
    if (lines->is_gzip && inflateInit2(&lines->input, GZIP_WINDOW_BITS) != Z_OK)
        out_of_memory();
    return lines;
}

void text_lines_free(struct text_lines *lines)
{
    if (lines->is_gzip)
        inflateEnd(&lines->input);
    vec_fini(&lines->utf16);
    free(lines->raw);
    free(lines->text);
    free(lines);
}

static void fetch_head(struct text_lines *lines)
{
    const struct text_source *source = &lines->source;
    if (source->drops_head && lines->head_done - lines->head_dropped >= 4 * MIB) {
        madvise((void *)(source->head + lines->head_dropped),
                lines->head_done - lines->head_dropped, MADV_DONTNEED);
        lines->head_dropped = lines->head_done;
    }
    lines->input.next_in = source->head + lines->head_done;
    lines->input.avail_in = (uInt)min_u64(source->head_bytes - lines->head_done, STEP_BYTES);
    lines->head_done += lines->input.avail_in;
}

/* Whether there is input to work on. */
static bool fetch(struct text_lines *lines)
{
    if (!lines->input.avail_in && lines->head_done < lines->source.head_bytes)
        fetch_head(lines);
    if (lines->input.avail_in || lines->source.rest_fd < 0)
        return lines->input.avail_in;
    const ssize_t got = TEMP_FAILURE_RETRY(read(lines->source.rest_fd, lines->raw, STEP_BYTES));
    if (got < 0)
        lines->failure = errno;
    if (got <= 0) {
        lines->source.rest_fd = -1;
        return false;
    }
    lines->input.next_in = lines->raw;
    lines->input.avail_in = (uInt)got;
    return true;
}

static size_t copy_plain(struct text_lines *lines, char *room)
{
    lines->at_end = !fetch(lines);
    const size_t size_bytes = lines->input.avail_in;
    if (size_bytes)
        memcpy(room, lines->input.next_in, size_bytes);
    lines->input.avail_in = 0;
    return size_bytes;
}

/*
 * Text that is not valid UTF-16 ends the reading with EILSEQ. iconv would need modules, which a
 * static program or a slim image lacks.
 */
static size_t recode_utf16(struct text_lines *lines, char *room)
{
    lines->at_end = !fetch(lines);
    /* Two bytes become three at most, so this much fits in a step. */
    const uInt taken_bytes = (uInt)min_u64(lines->input.avail_in, STEP_BYTES / 2);
    if (!taken_bytes)
        return 0;
    buffer_bytes(&lines->utf16, lines->input.next_in, taken_bytes);
    lines->input.next_in += taken_bytes;
    lines->input.avail_in -= taken_bytes;

    const size_t count = lines->utf16.count / sizeof(uint16_t);
    uint16_t *units = xmalloc(lines->utf16.count);
    if (lines->is_big_endian)
        swab(lines->utf16.items, units, (ssize_t)(count * sizeof(*units)));
    else
        memcpy(units, lines->utf16.items, count * sizeof(*units));
    const uint16_t *invalid = u16_check(units, count);
    const size_t valid_count = invalid ? (size_t)(invalid - units) : count;
    /* The last unit may be the first of a pair. */
    if (valid_count + 1 < count) {
        lines->failure = EILSEQ;
        lines->at_end = true;
    }
    size_t size_bytes = STEP_BYTES;
    u16_to_u8(units, valid_count, (uint8_t *)room, &size_bytes);
    free(units);
    const size_t done_bytes = valid_count * sizeof(*units);
    lines->utf16.count -= done_bytes;
    memmove(lines->utf16.items, lines->utf16.items + done_bytes, lines->utf16.count);
    return size_bytes;
}

/* A file may have several members, as `cat a.gz b.gz` and bgzip make. */
static size_t inflate_some(struct text_lines *lines, char *room)
{
    if (!fetch(lines) && !lines->in_member) {
        lines->at_end = true;
        return 0;
    }
    lines->input.next_out = (Bytef *)room;
    lines->input.avail_out = STEP_BYTES;
    lines->packed_bytes += lines->input.avail_in;
    const int status = inflate(&lines->input, Z_NO_FLUSH);
    lines->packed_bytes -= lines->input.avail_in;
    lines->unpacked_bytes += STEP_BYTES - lines->input.avail_out;
    lines->in_member = status != Z_STREAM_END;
    if (status == Z_STREAM_END) {
        inflateReset(&lines->input);
    } else if (status != Z_OK) {
        lines->at_end = true;
        lines->ending = status == Z_BUF_ERROR ? TEXT_GZIP_CUT : TEXT_GZIP_DAMAGED;
    }
    if (lines->unpacked_bytes >
        GZIP_ALLOWANCE_BYTES + TEXT_GZIP_RATIO_LIMIT * lines->packed_bytes) {
        lines->at_end = true;
        lines->ending = TEXT_GZIP_TOO_DENSE;
    }
    return STEP_BYTES - lines->input.avail_out;
}

static void refill(struct text_lines *lines)
{
    size_t length = text_length(lines->unread);
    if (lines->unread.next != lines->text)
        memmove(lines->text, lines->unread.next, length);
    char *room = lines->text + length;
    if (lines->is_gzip)
        length += inflate_some(lines, room);
    else
        length += lines->is_utf16 ? recode_utf16(lines, room) : copy_plain(lines, room);
    lines->unread = (struct text_span){lines->text, lines->text + length};
    if (memchr(room, NO_BREAK_SPACE[0], (size_t)(lines->unread.end - room)))
        lines->may_have_no_break_spaces = true;
}

/* NULL if the text ends first, or the limit is reached. */
static const char *find_newline(struct text_lines *lines)
{
    size_t searched = 0;
    for (const struct text_span *unread = &lines->unread;; refill(lines)) {
        const char *newline =
            memchr(unread->next + searched, lines->newline, text_length(*unread) - searched);
        searched = text_length(*unread);
        if (LIKELY(newline) || lines->at_end || searched >= TEXT_LINE_LIMIT_BYTES)
            return newline;
    }
}

static bool next_raw_line(struct text_lines *lines, struct text_span *line)
{
    const char *newline = find_newline(lines);
    if (UNLIKELY(!newline) && !lines->has_given_line && (newline = text_find(lines->unread, "\r")))
        lines->newline = '\r';
    lines->has_given_line = true;
    if (LIKELY(newline)) {
        *line = (struct text_span){lines->unread.next, newline};
        lines->unread.next = newline + 1;
        return true;
    }
    *line = lines->unread;
    lines->unread.next = lines->unread.end;
    if (text_is_empty(*line))
        return false;
    lines->skips_line = !lines->at_end;
    if (lines->at_end && lines->ending == TEXT_WHOLE)
        lines->ending = TEXT_NO_NEWLINE;
    return true;
}

static void replace_no_break_spaces(struct text_lines *lines, struct text_span *line)
{
    char *out = lines->text + (line->next - lines->text);
    for (struct text_span rest = *line; !text_is_empty(rest);)
        *out++ = (char)(text_take(&rest, NO_BREAK_SPACE) ? ' ' : *rest.next++);
    line->end = out;
}

bool text_lines_next(struct text_lines *lines, struct text_span *line)
{
    while (UNLIKELY(lines->skips_line)) {
        lines->skips_line = false;
        next_raw_line(lines, line);
    }
    if (!next_raw_line(lines, line))
        return false;
    if (UNLIKELY(text_length(*line) >= TEXT_LINE_LIMIT_BYTES)) {
        line->end = line->next + TEXT_LINE_LIMIT_BYTES;
        return true;
    }
    text_take(line, BYTE_ORDER_MARK);
    if (UNLIKELY(lines->may_have_no_break_spaces) && text_find(*line, NO_BREAK_SPACE))
        replace_no_break_spaces(lines, line);
    while (!text_is_empty(*line) && (line->end[-1] == '\r' || char_is_blank(line->end[-1])))
        line->end--;
    return true;
}

bool text_lines_next_block(struct text_lines *lines, struct text_span *block)
{
    while (text_length(lines->unread) <= strlen(BYTE_ORDER_MARK) && !lines->at_end)
        refill(lines);
    if (!lines->has_given_line)
        text_take(&lines->unread, BYTE_ORDER_MARK);
    lines->has_given_line = true;
    *block = lines->unread;
    lines->unread.next = lines->unread.end;
    return !text_is_empty(*block);
}

enum text_ending text_lines_ending(const struct text_lines *lines, int *failure)
{
    *failure = lines->failure;
    if (!lines->at_end || !text_is_empty(lines->unread))
        return TEXT_WHOLE;
    return lines->failure ? TEXT_READ_FAILED : lines->ending;
}

size_t text_lines_head_done(const struct text_lines *lines)
{
    return lines->head_done;
}

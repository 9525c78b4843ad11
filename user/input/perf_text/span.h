/* Borrowed text without a NUL, and ways to eat it from the front. A failed take eats nothing. */
#pragma once

#include "base/util.h"

#include <string.h>

struct text_span {
    const char *next;
    const char *end;
};

static inline size_t text_length(struct text_span text)
{
    return (size_t)(text.end - text.next);
}

static inline bool text_is_empty(struct text_span text)
{
    return text.next == text.end;
}

static inline bool text_equals(struct text_span a, struct text_span b)
{
    return text_length(a) == text_length(b) &&
           (text_is_empty(a) || memcmp(a.next, b.next, text_length(a)) == 0);
}

static inline struct text_span text_of(const char *string)
{
    return (struct text_span){string, string + strlen(string)};
}

static inline bool text_is(struct text_span text, const char *string)
{
    return text_equals(text, text_of(string));
}

static inline bool text_take(struct text_span *text, const char *prefix)
{
    const size_t length = strlen(prefix);
    if (text_length(*text) < length || memcmp(text->next, prefix, length) != 0)
        return false;
    text->next += length;
    return true;
}

/* NULL if it is not there. Within a line, memmem would spend its time on setting up tables. */
static inline const char *text_find(struct text_span text, const char *string)
{
    const size_t before = strlen(string) - 1;
    if (text_length(text) <= before)
        return NULL;
    for (const char *last = text.next + before;
         (last = memchr(last, string[before], (size_t)(text.end - last))); last++)
        if (memcmp(last - before, string, before) == 0)
            return last - before;
    return NULL;
}

/* Eats up to `string`, which is dropped, and gives what came before it. */
static inline bool text_take_until(struct text_span *text, const char *string,
                                   struct text_span *before)
{
    const char *found = text_find(*text, string);
    if (!found)
        return false;
    *before = (struct text_span){text->next, found};
    text->next = found + strlen(string);
    return true;
}

static inline bool char_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline bool char_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

#define TEXT_EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* The first is the lowest, on the x86 that this runs on. */
static inline uint64_t text_eight_bytes(const char *start)
{
    uint64_t bytes;
    memcpy(&bytes, start, sizeof(bytes));
    return bytes;
}

static inline void text_skip_blanks(struct text_span *text)
{
    const char *next = text->next;
    for (; text->end - next >= 8; next += 8) {
        const uint64_t others = text_eight_bytes(next) ^ TEXT_EACH_BYTE(' ');
        if (others) {
            next += __builtin_ctzll(others) / 8;
            break;
        }
    }
    while (next < text->end && char_is_blank(*next))
        next++;
    text->next = next;
}

static inline void text_trim_end(struct text_span *text)
{
    while (text->next < text->end && char_is_blank(text->end[-1]))
        text->end--;
}

static inline bool text_at_word_end(struct text_span text)
{
    return text_is_empty(text) || char_is_blank(*text.next);
}

/* Eats the blanks after it too. */
static inline struct text_span text_take_word(struct text_span *text)
{
    struct text_span word = {text->next, text->next};
    for (; text->end - word.end >= 8; word.end += 8) {
        const uint64_t bytes = text_eight_bytes(word.end);
        const uint64_t up_to_blank =
            (bytes - TEXT_EACH_BYTE(' ' + 1)) & ~bytes & TEXT_EACH_BYTE(0x80);
        if (up_to_blank) {
            word.end += __builtin_ctzll(up_to_blank) / 8;
            break;
        }
    }
    while (word.end < text->end && !char_is_blank(*word.end))
        word.end++;
    text->next = word.end;
    text_skip_blanks(text);
    return word;
}

static inline bool text_take_hex(struct text_span *text, uint64_t *value)
{
    /* Each digit's value plus one. perf prints them in lower case. */
    static const uint8_t values[256] = {['0'] = 1, 2,  3,          4,  5,  6,  7,  8,
                                        9,         10, ['a'] = 11, 12, 13, 14, 15, 16};
    const char *next = text->next;
    uint64_t sum = 0;
    for (uint8_t digit; next < text->end && (digit = values[(uint8_t)*next]); next++)
        sum = (sum << 4) + digit - 1;
    if (next == text->next || next - text->next > 16)
        return false;
    text->next = next;
    *value = sum;
    return true;
}

static inline bool text_take_decimal(struct text_span *text, uint64_t *value)
{
    const char *next = text->next;
    uint64_t sum = 0;
    for (; next < text->end && char_is_digit(*next); next++)
        sum = sum * 10 + (uint64_t)(*next - '0');
    if (next == text->next || next - text->next > 19)
        return false;
    text->next = next;
    *value = sum;
    return true;
}

static inline bool text_take_signed(struct text_span *text, int64_t *value)
{
    struct text_span rest = *text;
    const bool negative = text_take(&rest, "-");
    uint64_t size;
    if (!text_take_decimal(&rest, &size))
        return false;
    *text = rest;
    *value = (int64_t)(negative ? -size : size);
    return true;
}

/* A task's id, which is UINT32_MAX where perf printed -1. */
static inline bool text_take_id(struct text_span *text, uint32_t *id)
{
    int64_t value;
    if (!text_take_signed(text, &value))
        return false;
    *id = value < 0 || value > UINT32_MAX ? UINT32_MAX : (uint32_t)value;
    return true;
}

/* Cuts it to fit, and gives `room`. */
static inline const char *text_copy(struct text_span text, char *room, size_t room_bytes)
{
    const size_t length = min_u64(text_length(text), room_bytes - 1);
    if (length)
        memcpy(room, text.next, length);
    room[length] = '\0';
    return room;
}

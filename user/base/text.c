#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define ELLIPSIS "..."
#define ELLIPSIS_COLUMNS 3

struct unicode_range {
    uint32_t first;
    uint32_t last;
};

/* Controls, and the characters that break a line or reorder what follows them. */
static const struct unicode_range unsafe_ranges[] = {
    {0x0, 0x1f}, {0x7f, 0x9f}, {0x61c, 0x61c}, {0x200b, 0x200f}, {0x2028, 0x202e}, {0x2060, 0x206f},
};

/* The main blocks of double width. wcwidth would tie the output to the locale. */
static const struct unicode_range wide_ranges[] = {
    {0x1100, 0x115f}, {0x2e80, 0xa4cf}, {0xac00, 0xd7a3},   {0xf900, 0xfaff},   {0xfe30, 0xfe6f},
    {0xff00, 0xff60}, {0xffe0, 0xffe6}, {0x1f300, 0x1faff}, {0x20000, 0x3fffd},
};

static struct short_text scaled(uint64_t amount, double step, const char *const units[4])
{
    double value = (double)amount;
    size_t unit = 0;
    for (; value >= 999.5 && unit < 3; unit++)
        value /= step;
    const int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    struct short_text result;
    snprintf(result.text, sizeof(result.text), "%.*f %s", decimals, value, units[unit]);
    return result;
}

struct short_text text_duration(uint64_t duration_ns)
{
    return scaled(duration_ns, 1000, (const char *const[]){"ns", "us", "ms", "s"});
}

struct short_text text_size(uint64_t size_bytes)
{
    return scaled(size_bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB"});
}

struct short_text text_count(uint64_t count)
{
    char digits[24];
    const int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    struct short_text result = {{0}};
    char *out = result.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return result;
}

size_t text_decode(const char *text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf7)
        return 0;
    const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    *code_point = code;
    return length;
}

static bool is_within(uint32_t code, const struct unicode_range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (code >= ranges[i].first && code <= ranges[i].last)
            return true;
    return false;
}

/* One character as it is shown, or one escaped byte. */
struct glyph {
    char bytes[5];
    size_t size_bytes;
    uint32_t columns;
};

static struct glyph take_glyph(const char **text)
{
    struct glyph glyph = {.size_bytes = 4, .columns = 4};
    uint32_t code;
    const size_t length = text_decode(*text, &code);
    if (!length || is_within(code, unsafe_ranges, ARRAY_SIZE(unsafe_ranges))) {
        snprintf(glyph.bytes, sizeof(glyph.bytes), "\\x%02x", (uint8_t)(*text)[0]);
        *text += 1;
        return glyph;
    }
    memcpy(glyph.bytes, *text, length);
    *text += length;
    glyph.size_bytes = length;
    glyph.columns = length > 2 && is_within(code, wide_ranges, ARRAY_SIZE(wide_ranges)) ? 2 : 1;
    return glyph;
}

/* Gives the bytes written, which leave room for a NUL; a cut never splits a glyph. */
static size_t escape(char *out, size_t out_bytes, const char *name, uint32_t max_columns,
                     uint32_t *columns)
{
    size_t length = 0, cut_length = 0;
    while (name[length] >= ' ' && name[length] < 0x7f)
        length++;
    if (!name[length] && length < out_bytes && length <= max_columns) {
        memcpy(out, name, length + 1);
        *columns = (uint32_t)length;
        return length;
    }
    length = 0;
    uint32_t cut_columns = 0;
    for (*columns = 0; *name;) {
        const struct glyph glyph = take_glyph(&name);
        if (length + glyph.size_bytes >= out_bytes || *columns + glyph.columns > max_columns) {
            const size_t dots = min_u64(ELLIPSIS_COLUMNS, min_u64(max_columns, out_bytes - 1));
            memcpy(out + cut_length, ELLIPSIS, dots);
            length = cut_length + dots;
            *columns = cut_columns + (uint32_t)dots;
            break;
        }
        memcpy(out + length, glyph.bytes, glyph.size_bytes);
        length += glyph.size_bytes;
        *columns += glyph.columns;
        if (length + ELLIPSIS_COLUMNS < out_bytes && *columns + ELLIPSIS_COLUMNS <= max_columns) {
            cut_length = length;
            cut_columns = *columns;
        }
    }
    out[length] = '\0';
    return length;
}

struct shown_name text_name(const char *name, uint32_t max_columns)
{
    struct shown_name shown;
    escape(shown.text, sizeof(shown.text), name, max_columns, &shown.columns);
    return shown;
}

size_t text_escape(char *out, size_t out_bytes, const char *name)
{
    uint32_t columns;
    return escape(out, out_bytes, name, UINT32_MAX, &columns);
}

#include "perf/file/tracing.h"

#include <ctype.h>

#define MAGIC "\x17\x08\x44tracing"
#define FORMAT_LIMIT_BYTES MIB
#define NAME_LIMIT 128

static void add_format(struct trace_formats *formats, const char *system, struct cursor bytes)
{
    const size_t length = cursor_left(&bytes);
    formats->is_over_limit |= length > FORMAT_LIMIT_BYTES;
    if (length < strlen("name: ") || length > FORMAT_LIMIT_BYTES ||
        memcmp(bytes.next, "name: ", strlen("name: ")) != 0)
        return;
    const char *text = arena_text(&formats->arena, (const char *)bytes.next, length);
    const char *name = text + strlen("name: ");
    const char *id = strstr(name, "\nID: ");
    if (!id)
        return;
    struct trace_format *format = arena_alloc(&formats->arena, sizeof(*format));
    format->text = text;
    format->name = arena_printf(&formats->arena, "%.*s:%.*s", NAME_LIMIT, system,
                                (int)min_u64((uint64_t)(id - name), NAME_LIMIT), name);
    map_set_pointer(&formats->by_id, strtoull(id + strlen("\nID: "), NULL, 10), format);
}

static struct cursor take_sized(struct cursor *in)
{
    return cursor_take(in, cursor_u64(in));
}

void trace_formats_read(struct trace_formats *formats, struct cursor tracing_data)
{
    struct cursor *in = &tracing_data;
    const uint8_t *magic = in->next ? cursor_bytes(in, strlen(MAGIC)) : NULL;
    if (!magic || memcmp(magic, MAGIC, strlen(MAGIC)) != 0)
        return;
    cursor_string(in);   /* the version */
    cursor_bytes(in, 6); /* byte order, and the sizes of a long and a page */
    for (int header = 0; header < 2; header++) {
        cursor_string(in);
        take_sized(in);
    }
    for (uint32_t left = cursor_u32(in); left && !in->failed; left--)
        add_format(formats, "ftrace", take_sized(in));
    for (uint32_t systems = cursor_u32(in); systems && !in->failed; systems--) {
        const char *system = cursor_string(in);
        for (uint32_t left = cursor_u32(in); left && !in->failed; left--)
            add_format(formats, system, take_sized(in));
    }
}

const struct trace_format *trace_formats_find(const struct trace_formats *formats, uint64_t id)
{
    return map_get_pointer(&formats->by_id, id);
}

void trace_formats_fini(struct trace_formats *formats)
{
    map_fini(&formats->by_id);
    arena_fini(&formats->arena);
}

static uint16_t number_after(const char *line, size_t length, const char *key)
{
    const char *found = memmem(line, length, key, strlen(key));
    return found ? (uint16_t)min_u64(strtoull(found + strlen(key), NULL, 10), UINT16_MAX) : 0;
}

/* A line is "field:char prev_comm[16]; offset:8; size:16; signed:0;". */
static bool declares(const char *line, const char *name)
{
    const char *end = line + strcspn(line, ";\n");
    if (end[-1] == ']')
        while (end > line && *end != '[')
            end--;
    const char *start = end;
    while (start > line && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    return (size_t)(end - start) == strlen(name) && !memcmp(start, name, strlen(name));
}

static const char *next_field(const char *text)
{
    const char *found = strstr(text, "\n\tfield:");
    return found ? found + strlen("\n\tfield:") : NULL;
}

struct trace_field trace_format_field_after(const struct trace_format *format, const char *name,
                                            uint32_t places)
{
    const char *line = next_field(format->text);
    while (line && !declares(line, name))
        line = next_field(line);
    for (; line && places; places--)
        line = next_field(line);
    if (!line)
        return (struct trace_field){0};
    const size_t length = strcspn(line, "\n");
    const bool is_relative = strncmp(line, "__rel_loc", strlen("__rel_loc")) == 0;
    return (struct trace_field){
        .offset = number_after(line, length, "offset:"),
        .size_bytes = number_after(line, length, "size:"),
        .is_signed = number_after(line, length, "signed:"),
        .is_elsewhere = is_relative || strncmp(line, "__data_loc", strlen("__data_loc")) == 0,
        .is_relative = is_relative,
    };
}

struct trace_field trace_format_field(const struct trace_format *format, const char *name)
{
    return trace_format_field_after(format, name, 0);
}

/* The table reads `{ 0x01, "S" }, { 0x02, "D" }`. */
void trace_format_letters(const struct trace_format *format, char letters[64])
{
    memset(letters, 0, 64);
    for (const char *at = strstr(format->text, "__print_flags"); at && (at = strchr(at, '{'));) {
        char *rest;
        const uint64_t bit = strtoull(++at, &rest, 0);
        rest += strspn(rest, ", ");
        if (bit && !(bit & (bit - 1)) && rest[0] == '"')
            letters[__builtin_ctzll(bit)] = rest[1];
    }
}

const char *trace_field_text_slowly(const struct trace_field *field, const struct cursor *raw,
                                    char scratch[TRACE_TEXT_BYTES])
{
    uint64_t offset = field->offset, size_bytes = field->size_bytes;
    if (field->is_elsewhere) {
        const uint32_t place = (uint32_t)trace_field_number(field, raw, 0);
        offset = (place & UINT16_MAX) + (field->is_relative ? offset + size_bytes : 0);
        size_bytes = place >> 16;
    }
    if (!size_bytes || offset + size_bytes > cursor_left(raw))
        return NULL;
    const uint8_t *text = raw->next + offset;
    if (!text[size_bytes - 1] || memchr(text, 0, size_bytes))
        return (const char *)text;
    size_bytes = min_u64(size_bytes, TRACE_TEXT_BYTES - 1);
    scratch[size_bytes] = '\0';
    return memcpy(scratch, text, size_bytes);
}

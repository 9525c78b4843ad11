/* The formats of tracepoints, from a perf.data's tracing data. Offsets differ between kernels. */
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "base/vec.h"

#define TRACE_TEXT_BYTES 256

struct trace_field {
    uint16_t offset;
    uint16_t size_bytes; /* 0 if the tracepoint lacks the field */
    bool is_signed;
    bool is_elsewhere; /* __data_loc or __rel_loc: it holds the place and length of the value */
    bool is_relative;
};

struct trace_format {
    const char *name; /* "sched:sched_switch" */
    const char *text;
};

/* Zero-initialised is empty. */
struct trace_formats {
    struct map by_id;
    struct arena arena;
    bool is_over_limit; /* one was left out for its size */
};

/* Keeps what can be read of damaged data. */
void trace_formats_read(struct trace_formats *formats, struct cursor tracing_data);
/* By the attr's config; NULL if there is none. */
const struct trace_format *trace_formats_find(const struct trace_formats *formats, uint64_t id);
void trace_formats_fini(struct trace_formats *formats);

struct trace_field trace_format_field(const struct trace_format *format, const char *name);
/* The field that comes so many places after the named one. */
struct trace_field trace_format_field_after(const struct trace_format *format, const char *name,
                                            uint32_t places);
/* The letter that the format prints for each bit of its flags; 0 where it has none. */
void trace_format_letters(const struct trace_format *format, char letters[64]);

/* `missing` if the format or the record lacks the field. */
static ALWAYS_INLINE uint64_t trace_field_number(const struct trace_field *field,
                                                 const struct cursor *raw, uint64_t missing)
{
    if (!field->size_bytes || (size_t)field->offset + field->size_bytes > cursor_left(raw))
        return missing;
    struct cursor in = {.next = raw->next + field->offset, .end = raw->end};
    if (LIKELY(field->size_bytes == 4))
        return field->is_signed ? (uint64_t)(int32_t)cursor_u32(&in) : cursor_u32(&in);
    if (field->size_bytes == 8)
        return cursor_u64(&in);
    if (field->size_bytes == 2)
        return field->is_signed ? (uint64_t)(int16_t)cursor_u16(&in) : cursor_u16(&in);
    if (field->size_bytes == 1)
        return field->is_signed ? (uint64_t)(int8_t)cursor_u8(&in) : cursor_u8(&in);
    return missing;
}

const char *trace_field_text_slowly(const struct trace_field *field, const struct cursor *raw,
                                    char scratch[TRACE_TEXT_BYTES]);

/* In the record, or cut to fit `scratch` if it has no NUL there. NULL if it is missing. */
static ALWAYS_INLINE const char *trace_field_text(const struct trace_field *field,
                                                  const struct cursor *raw,
                                                  char scratch[TRACE_TEXT_BYTES])
{
    const size_t end = (size_t)field->offset + field->size_bytes;
    if (!field->size_bytes)
        return NULL;
    if (!field->is_elsewhere && end <= cursor_left(raw) && !raw->next[end - 1])
        return (const char *)raw->next + field->offset;
    return trace_field_text_slowly(field, raw, scratch);
}

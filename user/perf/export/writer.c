#include "perf/export/writer.h"

#include "base/output_file.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define FLUSH_BYTES (256 * KIB)

struct perf_writer {
    int fd;
    int status; /* of the first write that failed */
    uint64_t offset;
    struct buffer pending;
    const struct perf_writer_event *events;
    size_t event_count;
    uint32_t attr_bytes;
    struct perf_file_header header;
    VEC(struct perf_file_section) aux_index;
    struct buffer features[PERF_FEATURE_LIMIT];
};

static void write_now(struct perf_writer *writer, const void *bytes, size_t size_bytes)
{
    if (!writer->status && size_bytes)
        writer->status = write_all(writer->fd, bytes, size_bytes);
}

static void flush(struct perf_writer *writer)
{
    write_now(writer, writer->pending.items, writer->pending.count);
    writer->pending.count = 0;
}

void perf_writer_add(struct perf_writer *writer, const void *bytes, size_t size_bytes)
{
    writer->offset += size_bytes;
    if (writer->pending.count + size_bytes > FLUSH_BYTES)
        flush(writer);
    if (size_bytes > FLUSH_BYTES)
        write_now(writer, bytes, size_bytes);
    else
        buffer_bytes(&writer->pending, bytes, size_bytes);
}

static void put_zeros(struct buffer *buffer, size_t size_bytes)
{
    memset(buffer_room(buffer, size_bytes), 0, size_bytes);
    buffer->count += size_bytes;
}

/* All attrs of a file have one size, and an attr may be extended with zeros. */
static void put_attr(const struct perf_writer *writer, struct buffer *out, struct cursor attr)
{
    const size_t start = out->count;
    buffer_bytes(out, attr.next, cursor_left(&attr));
    put_zeros(out, writer->attr_bytes - cursor_left(&attr));
    memcpy(out->items + start + offsetof(struct perf_event_attr, size), &writer->attr_bytes,
           sizeof(writer->attr_bytes));
}

static size_t id_bytes(const struct perf_writer_event *event)
{
    return cursor_left(&event->ids) / sizeof(uint64_t) * sizeof(uint64_t);
}

static void write_events(struct perf_writer *writer)
{
    struct buffer attrs = {0};
    for (size_t i = 0; i < writer->event_count; i++) {
        const struct perf_writer_event *event = &writer->events[i];
        put_attr(writer, &attrs, event->attr);
        buffer_u64(&attrs, writer->offset);
        buffer_u64(&attrs, id_bytes(event));
        perf_writer_add(writer, event->ids.next, id_bytes(event));
    }
    writer->header.attr_bytes = writer->attr_bytes + sizeof(struct perf_file_section);
    writer->header.attrs = (struct perf_file_section){writer->offset, attrs.count};
    perf_writer_add(writer, attrs.items, attrs.count);
    vec_fini(&attrs);
}

struct perf_writer *perf_writer_new(int fd, const struct perf_writer_event *events, size_t count)
{
    struct perf_writer *writer = xcalloc(1, sizeof(*writer));
    writer->fd = fd;
    writer->status = lseek(fd, 0, SEEK_CUR) == 0 ? 0 : -ESPIPE;
    writer->events = events;
    writer->event_count = count;
    writer->attr_bytes = PERF_ATTR_SIZE_VER0;
    for (size_t i = 0; i < count; i++)
        writer->attr_bytes = (uint32_t)max_u64(writer->attr_bytes, cursor_left(&events[i].attr));
    memcpy(writer->header.magic, PERF_FILE_MAGIC, PERF_FILE_MAGIC_BYTES);
    writer->header.size_bytes = sizeof(writer->header);
    perf_writer_add(writer, &writer->header, sizeof(writer->header));
    write_events(writer);
    writer->header.data.offset = writer->offset;
    return writer;
}

void perf_writer_index_next(struct perf_writer *writer, size_t size_bytes)
{
    *vec_add(&writer->aux_index) = (struct perf_file_section){writer->offset, size_bytes};
}

static bool has_feature(const struct perf_writer *writer, uint32_t feature)
{
    return writer->header.features[feature / 64] >> feature % 64 & 1;
}

struct buffer *perf_writer_feature(struct perf_writer *writer, uint32_t feature)
{
    writer->header.features[feature / 64] |= UINT64_C(1) << feature % 64;
    return &writer->features[feature];
}

static void describe_events(struct perf_writer *writer)
{
    for (size_t i = 0; i < writer->event_count; i++)
        if (!*writer->events[i].name)
            return;
    struct buffer *out = perf_writer_feature(writer, PERF_FEATURE_EVENT_DESC);
    buffer_u32(out, (uint32_t)writer->event_count);
    buffer_u32(out, writer->attr_bytes);
    for (size_t i = 0; i < writer->event_count; i++) {
        const struct perf_writer_event *event = &writer->events[i];
        put_attr(writer, out, event->attr);
        buffer_u32(out, (uint32_t)(id_bytes(event) / sizeof(uint64_t)));
        perf_feature_put_string(out, event->name);
        buffer_bytes(out, event->ids.next, id_bytes(event));
    }
}

static void write_features(struct perf_writer *writer)
{
    if (!has_feature(writer, PERF_FEATURE_EVENT_DESC))
        describe_events(writer);
    if (writer->aux_index.count || has_feature(writer, PERF_FEATURE_AUXTRACE)) {
        struct buffer *index = perf_writer_feature(writer, PERF_FEATURE_AUXTRACE);
        index->count = 0;
        buffer_u64(index, writer->aux_index.count);
        buffer_bytes(index, writer->aux_index.items,
                     writer->aux_index.count * sizeof(*writer->aux_index.items));
    }
    struct perf_file_section section = {.offset = writer->offset};
    for (uint32_t feature = 0; feature < PERF_FEATURE_LIMIT; feature++)
        section.offset += has_feature(writer, feature) ? sizeof(section) : 0;
    for (uint32_t feature = 0; feature < PERF_FEATURE_LIMIT; feature++) {
        if (!has_feature(writer, feature))
            continue;
        section.offset += section.size_bytes;
        section.size_bytes = writer->features[feature].count;
        perf_writer_add(writer, &section, sizeof(section));
    }
    for (uint32_t feature = 0; feature < PERF_FEATURE_LIMIT; feature++) {
        perf_writer_add(writer, writer->features[feature].items, writer->features[feature].count);
        vec_fini(&writer->features[feature]);
    }
}

int perf_writer_finish(struct perf_writer *writer, const char *name, struct error *error)
{
    /* A size of 0 would say that the recording was never finished. */
    const struct perf_event_header filler = {.type = PERF_TOOL_FINISHED_ROUND,
                                             .size = sizeof(filler)};
    if (writer->offset == writer->header.data.offset)
        perf_writer_add(writer, &filler, sizeof(filler));
    writer->header.data.size_bytes = writer->offset - writer->header.data.offset;
    write_features(writer);
    flush(writer);
    if (!writer->status && pwrite(writer->fd, &writer->header, sizeof(writer->header), 0) < 0)
        writer->status = -errno;
    const int status = writer->status;
    vec_fini(&writer->pending);
    vec_fini(&writer->aux_index);
    free(writer);
    if (status == -ESPIPE)
        return error_set(error, ESPIPE,
                         "%s is a pipe or a terminal, but a perf.data's header is written last; "
                         "name a file",
                         name);
    return status ? write_error(error, -status, name) : 0;
}

void perf_record_begin(struct buffer *record, uint32_t type, uint16_t misc)
{
    const struct perf_event_header header = {.type = type, .misc = misc};
    record->count = 0;
    buffer_bytes(record, &header, sizeof(header));
}

static size_t padded_bytes(size_t length)
{
    return (length / sizeof(uint64_t) + 1) * sizeof(uint64_t);
}

void perf_record_put_string(struct buffer *record, const char *text)
{
    const size_t length = strnlen(text, PATH_MAX - 1);
    buffer_bytes(record, text, length);
    put_zeros(record, padded_bytes(length) - length);
}

void perf_record_end(struct buffer *record)
{
    const uint16_t size_bytes = (uint16_t)record->count;
    memcpy(record->items + offsetof(struct perf_event_header, size), &size_bytes,
           sizeof(size_bytes));
}

void perf_feature_put_string(struct buffer *feature, const char *text)
{
    buffer_u32(feature, (uint32_t)padded_bytes(strnlen(text, PATH_MAX - 1)));
    perf_record_put_string(feature, text);
}

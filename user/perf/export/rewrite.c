#include "perf/export/rewrite.h"

#include "perf/export/writer.h"
#include "perf/file/reader.h"

/* The largest attr that perf 6.1 takes from a file. Zeros beyond it say nothing. */
#define PORTABLE_ATTR_BYTES 128

static struct cursor portable_attr(struct cursor attr)
{
    while (cursor_left(&attr) >= PORTABLE_ATTR_BYTES + sizeof(uint64_t) &&
           memcmp(attr.end - sizeof(uint64_t), &(uint64_t){0}, sizeof(uint64_t)) == 0)
        attr.end -= sizeof(uint64_t);
    return attr;
}

static void copy_features(struct perf_writer *writer, const struct perf_file *file)
{
    for (uint32_t feature = 1; feature < PERF_FEATURE_LIMIT; feature++) {
        const struct cursor *contents = &file->features[feature];
        if (contents->next && feature != PERF_FEATURE_COMPRESSED &&
            feature != PERF_FEATURE_DIR_FORMAT &&
            (feature != PERF_FEATURE_BUILD_ID || !file->is_pipe))
            buffer_bytes(perf_writer_feature(writer, feature), contents->next,
                         cursor_left(contents));
    }
    if (file->is_pipe)
        vec_foreach(id, &file->build_ids)
            buffer_bytes(perf_writer_feature(writer, PERF_FEATURE_BUILD_ID), id->record.next,
                         cursor_left(&id->record));
}

static bool belongs_in_header(uint32_t type)
{
    return type == PERF_TOOL_ATTR || type == PERF_TOOL_EVENT_TYPE || type == PERF_TOOL_FEATURE ||
           type == PERF_TOOL_TRACING_DATA || type == PERF_TOOL_BUILD_ID;
}

/* Of a payload that the file's end cuts, the record must promise only what is there. */
static void copy_auxtrace(struct perf_writer *writer, struct perf_file_record record)
{
    const size_t header_bytes = sizeof(struct perf_event_header);
    uint64_t size_bytes = cursor_left(&record.payload);
    size_bytes -= record.payload.failed ? size_bytes % sizeof(uint64_t) : 0;
    if (cursor_left(&record.bytes) < header_bytes + sizeof(struct perf_auxtrace))
        return;
    perf_writer_index_next(writer, cursor_left(&record.bytes));
    perf_writer_add(writer, cursor_bytes(&record.bytes, header_bytes), header_bytes);
    cursor_u64(&record.bytes);
    perf_writer_add(writer, &size_bytes, sizeof(size_bytes));
    perf_writer_add(writer, record.bytes.next, cursor_left(&record.bytes));
    perf_writer_add(writer, record.payload.next, size_bytes);
}

static void copy_records(struct perf_writer *writer, const struct perf_file *file)
{
    struct perf_reader reader = perf_reader_over(file);
    for (struct perf_file_record record; perf_reader_next(&reader, &record);) {
        if (record.type == PERF_TOOL_AUXTRACE) {
            copy_auxtrace(writer, record);
        } else if (!file->is_pipe || !belongs_in_header(record.type)) {
            perf_writer_add(writer, record.bytes.next, cursor_left(&record.bytes));
            perf_writer_add(writer, record.payload.next, cursor_left(&record.payload));
        }
    }
    perf_reader_fini(&reader);
}

static int rewrite(const struct export_job *job, const struct perf_file *file, struct error *error)
{
    struct perf_writer_event *events = xcalloc(file->events.count, sizeof(*events));
    for (size_t i = 0; i < file->events.count; i++) {
        const struct perf_file_event *event = &file->events.items[i];
        events[i] =
            (struct perf_writer_event){portable_attr(event->attr_bytes), event->ids, event->name};
    }
    struct perf_writer *writer = perf_writer_new(job->fd, events, file->events.count);
    copy_features(writer, file);
    copy_records(writer, file);
    const int status = perf_writer_finish(writer, job->name, error);
    free(events);
    return status;
}

int export_rewrite(const struct export_job *job, struct error *error)
{
    struct perf_file file;
    int status = perf_file_init(&file, job->recording->file, job->recording->file_bytes,
                                job->input_name, error);
    if (!status)
        status = rewrite(job, &file, error);
    perf_file_fini(&file);
    return status;
}

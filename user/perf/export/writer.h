/*
 * Writes a perf.data in file mode, whatever its records mean. Records are streamed out, and
 * features may be added at any time before the end.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "perf/file/format.h"

struct perf_writer;

struct perf_writer_event {
    struct cursor attr; /* a perf_event_attr of any size */
    struct cursor ids;  /* u64 */
    const char *name;   /* may be "" */
};

/* `fd` has to be seekable. The events are borrowed until the end. */
struct perf_writer *perf_writer_new(int fd, const struct perf_writer_event *events, size_t count);
/* Writes the rest and frees the writer. `name` is for messages. */
int perf_writer_finish(struct perf_writer *writer, const char *name, struct error *error);

/* Whole records, from the header on; or the payload of the one before. */
void perf_writer_add(struct perf_writer *writer, const void *bytes, size_t size_bytes);
/* Lists the record that comes next, an AUXTRACE of that size without its payload, in the index. */
void perf_writer_index_next(struct perf_writer *writer, size_t size_bytes);
/*
 * The contents of a feature, to be filled in; it is written even if it stays empty. The writer
 * fills PERF_FEATURE_AUXTRACE, and PERF_FEATURE_EVENT_DESC unless the caller has.
 */
struct buffer *perf_writer_feature(struct perf_writer *writer, uint32_t feature);

/* Builds one record in `record`, dropping what that held. */
void perf_record_begin(struct buffer *record, uint32_t type, uint16_t misc);
/* With its NUL, and padded to 8 bytes. One that is longer than a path is cut. */
void perf_record_put_string(struct buffer *record, const char *text);
void perf_record_end(struct buffer *record);
/* A string as features hold them. */
void perf_feature_put_string(struct buffer *feature, const char *text);

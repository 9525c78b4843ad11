/* What a perf.data says about itself, in file or pipe mode. Its cursors point into the file. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "perf/file/format.h"
#include "perf/sample_head.h"

struct perf_file_event {
    struct perf_event_attr attr; /* cut or padded to our size */
    struct cursor attr_bytes;    /* as in the file */
    struct cursor ids;           /* u64 */
    const char *name;            /* "" if the file does not say */
    struct sample_head head;
};

struct perf_build_id {
    const char *path;
    struct cursor id;
    struct cursor record; /* all of it */
};

struct perf_file {
    const char *name; /* borrowed, for messages */
    bool is_pipe;
    bool
        drops_pages; /* the caller may set this for a mapped file: readers then unmap behind them */
    bool is_cut;     /* file mode: the data or the features are incomplete */
    struct cursor data; /* the records */
    VEC(struct perf_file_event) events;
    struct map events_by_id; /* index + 1 */
    /* `next` is NULL where absent. A pipe's tracing data is here too. */
    struct cursor features[PERF_FEATURE_LIMIT];
    VEC(struct perf_build_id) build_ids; /* from the feature, and from a pipe's records */
};

/* True also for kinds of perf.data that perf_file_init refuses by name. */
bool perf_file_detect(const uint8_t *bytes, size_t size_bytes);
/* The file has at least one event if this succeeds. Call perf_file_fini either way. */
int perf_file_init(struct perf_file *file, const uint8_t *bytes, size_t size_bytes,
                   const char *name, struct error *error);
void perf_file_fini(struct perf_file *file);

/* Of a feature that is one string, such as the architecture; "" if absent. */
const char *perf_file_text(const struct perf_file *file, enum perf_feature feature);
/* True too if the file does not say. */
bool perf_file_is_x86(const struct perf_file *file);
/* Whether its kernel has the name of the running one. */
bool perf_file_has_our_release(const struct perf_file *file);
/* By the names of the host and its kernel. */
bool perf_file_is_from_this_host(const struct perf_file *file);
/* The event that wrote a record of the kernel's; NULL for a sample of none of them. */
const struct perf_file_event *perf_file_event_of(const struct perf_file *file,
                                                 struct cursor record);

/* The same for a sample. All events keep their id in one place, and what perf made up has id 0. */
static inline const struct perf_file_event *perf_file_event_of_sample(const struct perf_file *file,
                                                                      const struct cursor *sample)
{
    const struct perf_file_event *first = file->events.items;
    const uint64_t id = file->events.count > 1 ? sample_head_word(sample, first->head.id) : 0;
    const uint64_t found = id ? map_get(&file->events_by_id, id) : 1;
    return found ? first + found - 1 : NULL;
}

/* A record, unparsed. */
struct perf_file_record {
    uint32_t type;
    struct cursor bytes;   /* from its header on */
    struct cursor payload; /* what follows AUXTRACE or TRACING_DATA; short if the file is cut */
};

/* Steps over one record, without unpacking it. False, and no step, if no whole one is there. */
bool perf_file_take_record(struct cursor *data, struct perf_file_record *record);

/* The same, quickly, but only for a sample. It leaves the payload as it is. */
static inline bool perf_file_take_sample(struct cursor *data, struct perf_file_record *record)
{
    struct perf_event_header header;
    const uint8_t *start = data->next;
    if (cursor_left(data) < sizeof(header))
        return false;
    memcpy(&header, start, sizeof(header));
    if (header.type != PERF_RECORD_SAMPLE || header.size < sizeof(header) ||
        header.size > cursor_left(data))
        return false;
    record->type = PERF_RECORD_SAMPLE;
    record->bytes.next = start;
    record->bytes.end = data->next = start + header.size;
    record->bytes.failed = false;
    return true;
}

static inline struct cursor perf_file_record_body(const struct perf_file_record *record)
{
    struct cursor body = record->bytes;
    cursor_bytes(&body, sizeof(struct perf_event_header));
    return body;
}

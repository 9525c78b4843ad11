#include "perf/file/header.h"

#include <errno.h>
#include <sys/utsname.h>

#define EVENT_LIMIT 65536
#define ID_LIMIT (UINT64_C(1) << 24)
/* A record type above this is text or noise: perf's own are far lower. */
#define RECORD_TYPE_LIMIT 1024
#define BUILD_ID_BYTES 20
#define BUILD_ID_HAS_SIZE (1 << 15)
#define UPDATE_NAME 2

static bool has_magic(const uint8_t *bytes, size_t size_bytes, const char *magic)
{
    return size_bytes >= PERF_FILE_MAGIC_BYTES && !memcmp(bytes, magic, PERF_FILE_MAGIC_BYTES);
}

bool perf_file_detect(const uint8_t *bytes, size_t size_bytes)
{
    return has_magic(bytes, size_bytes, PERF_FILE_MAGIC) ||
           has_magic(bytes, size_bytes, PERF_FILE_MAGIC_SWAPPED) ||
           has_magic(bytes, size_bytes, PERF_FILE_MAGIC_OLD);
}

bool perf_file_take_record(struct cursor *data, struct perf_file_record *record)
{
    struct perf_event_header header;
    struct cursor in = *data;
    cursor_copy(&in, &header, sizeof(header));
    if (header.size < sizeof(header) || header.size > cursor_left(data) ||
        header.type >= RECORD_TYPE_LIMIT)
        return false;
    record->type = header.type;
    record->bytes = cursor_take(data, header.size);
    in.end = record->bytes.end;
    const uint64_t payload_bytes = header.type == PERF_TOOL_AUXTRACE       ? cursor_u64(&in)
                                   : header.type == PERF_TOOL_TRACING_DATA ? cursor_u32(&in)
                                                                           : 0;
    record->payload = cursor_take(data, min_u64(payload_bytes, cursor_left(data)));
    record->payload.failed = cursor_left(&record->payload) < payload_bytes;
    return true;
}

static struct cursor section_of(struct cursor whole, struct perf_file_section section)
{
    cursor_bytes(&whole, section.offset);
    return cursor_take(&whole, section.size_bytes);
}

static struct cursor take_section(struct cursor *in, struct cursor whole)
{
    struct perf_file_section section;
    cursor_copy(in, &section, sizeof(section));
    whole.failed = in->failed;
    return section_of(whole, section);
}

static const char *take_text(struct cursor *in)
{
    struct cursor text = cursor_take(in, cursor_u32(in));
    return cursor_string(&text);
}

const char *perf_file_text(const struct perf_file *file, enum perf_feature feature)
{
    struct cursor in = file->features[feature];
    return in.next ? take_text(&in) : "";
}

bool perf_file_is_x86(const struct perf_file *file)
{
    const char *arch = perf_file_text(file, PERF_FEATURE_ARCH);
    return !*arch || strcmp(arch, "x86_64") == 0;
}

bool perf_file_has_our_release(const struct perf_file *file)
{
    struct utsname host;
    return uname(&host) == 0 &&
           strcmp(host.release, perf_file_text(file, PERF_FEATURE_OSRELEASE)) == 0;
}

bool perf_file_is_from_this_host(const struct perf_file *file)
{
    struct utsname host;
    return perf_file_has_our_release(file) && uname(&host) == 0 &&
           strcmp(host.nodename, perf_file_text(file, PERF_FEATURE_HOSTNAME)) == 0;
}

static int damaged(const struct perf_file *file, const char *part, struct error *error)
{
    return error_set(error, EINVAL,
                     "%s is a perf.data that is cut off or damaged in its %s, before any event; "
                     "copy or record it again",
                     file->name, part);
}

static int add_event(struct perf_file *file, struct cursor attr, struct cursor ids,
                     uint64_t *id_count, struct error *error)
{
    if (attr.failed || ids.failed || cursor_left(&attr) < PERF_ATTR_SIZE_VER0)
        return damaged(file, "list of events", error);
    *id_count += cursor_left(&ids) / sizeof(uint64_t);
    if (file->events.count == EVENT_LIMIT || *id_count > ID_LIMIT)
        return error_set(error, EFBIG,
                         "%s lists more than 65,536 events or 16 million of their ids; record "
                         "fewer events",
                         file->name);
    struct perf_file_event *event = vec_add(&file->events);
    *event = (struct perf_file_event){.attr_bytes = attr, .ids = ids, .name = ""};
    memcpy(&event->attr, attr.next, min_u64(cursor_left(&attr), sizeof(event->attr)));
    event->head = sample_head_of(&event->attr);
    while (cursor_left(&ids) >= sizeof(uint64_t))
        map_set(&file->events_by_id, cursor_u64(&ids), file->events.count);
    return 0;
}

static void name_event(struct perf_file *file, uint64_t id, size_t index, const char *name)
{
    const uint64_t found = map_get(&file->events_by_id, id);
    index = found ? found - 1 : index;
    if (index < file->events.count && *name)
        file->events.items[index].name = name;
}

static void read_event_names(struct perf_file *file)
{
    struct cursor in = file->features[PERF_FEATURE_EVENT_DESC];
    if (!in.next)
        return;
    const uint32_t count = cursor_u32(&in);
    const uint32_t attr_bytes = cursor_u32(&in);
    for (uint32_t i = 0; i < count && !in.failed; i++) {
        cursor_bytes(&in, attr_bytes);
        const uint64_t id_count = cursor_u32(&in);
        const char *name = take_text(&in);
        struct cursor ids = cursor_take(&in, id_count * sizeof(uint64_t));
        name_event(file, cursor_u64(&ids), i, name);
    }
}

/* Before Linux 5.10, perf padded the shorter kinds of id with zeros and did not say so. */
static size_t unpadded_bytes(const uint8_t *id)
{
    static const uint8_t zeros[BUILD_ID_BYTES] = {0};
    for (size_t size_bytes = 0; size_bytes < BUILD_ID_BYTES; size_bytes += 8)
        if (!memcmp(id + size_bytes, zeros, BUILD_ID_BYTES - size_bytes))
            return size_bytes;
    return BUILD_ID_BYTES;
}

static void add_build_id(struct perf_file *file, struct cursor record)
{
    struct cursor in = record;
    struct perf_event_header header;
    cursor_copy(&in, &header, sizeof(header));
    cursor_u32(&in); /* the machine's pid */
    const uint8_t *id = cursor_bytes(&in, BUILD_ID_BYTES + sizeof(uint32_t));
    const char *path = cursor_string(&in);
    if (!id || in.failed)
        return;
    const size_t size_bytes = header.misc & BUILD_ID_HAS_SIZE
                                  ? min_u64(id[BUILD_ID_BYTES], BUILD_ID_BYTES)
                                  : unpadded_bytes(id);
    *vec_add(&file->build_ids) = (struct perf_build_id){path, cursor_over(id, size_bytes), record};
}

static void read_build_ids(struct perf_file *file)
{
    struct cursor in = file->features[PERF_FEATURE_BUILD_ID];
    for (struct perf_file_record record; in.next && perf_file_take_record(&in, &record);)
        add_build_id(file, record.bytes);
}

/* A pipe describes itself in records, which perf never compresses, and which may come late. */
static int read_pipe(struct perf_file *file, struct error *error)
{
    uint64_t id_count = 0;
    int status = 0;
    struct cursor data = file->data;
    for (struct perf_file_record record; !status && perf_file_take_record(&data, &record);) {
        struct cursor in = perf_file_record_body(&record);
        if (record.type == PERF_TOOL_ATTR) {
            struct cursor start = in;
            const uint64_t attr_bytes = cursor_u64(&start) >> 32;
            const struct cursor attr =
                cursor_take(&in, attr_bytes ? attr_bytes : PERF_ATTR_SIZE_VER0);
            status = add_event(file, attr, in, &id_count, error);
        } else if (record.type == PERF_TOOL_FEATURE) {
            const uint64_t feature = cursor_u64(&in);
            if (feature < PERF_FEATURE_LIMIT && cursor_left(&in))
                file->features[feature] = in;
        } else if (record.type == PERF_TOOL_TRACING_DATA && !record.payload.failed) {
            file->features[PERF_FEATURE_TRACING_DATA] = record.payload;
        } else if (record.type == PERF_TOOL_STAT_CONFIG) {
            file->features[PERF_FEATURE_STAT] = in;
        } else if (record.type == PERF_TOOL_BUILD_ID) {
            add_build_id(file, record.bytes);
        } else if (record.type == PERF_TOOL_EVENT_UPDATE && cursor_u64(&in) == UPDATE_NAME) {
            const uint64_t id = cursor_u64(&in);
            name_event(file, id, SIZE_MAX, cursor_string(&in));
        }
    }
    return status;
}

static void read_features(struct perf_file *file, const struct perf_file_header *header,
                          struct cursor whole)
{
    struct cursor table = {.next = file->data.end, .end = whole.end};
    for (size_t feature = 0; feature < PERF_FEATURE_LIMIT; feature++) {
        if (!(header->features[feature / 64] >> feature % 64 & 1))
            continue;
        const struct cursor contents = take_section(&table, whole);
        file->is_cut |= contents.failed;
        if (!contents.failed)
            file->features[feature] = contents;
    }
}

static int read_file(struct perf_file *file, const struct perf_file_header *header,
                     struct cursor whole, struct error *error)
{
    uint64_t id_count = 0;
    struct cursor attrs = section_of(whole, header->attrs);
    while (cursor_left(&attrs)) {
        const struct cursor attr =
            cursor_take(&attrs, sub_or_zero(header->attr_bytes, sizeof(struct perf_file_section)));
        const int status = add_event(file, attr, take_section(&attrs, whole), &id_count, error);
        if (status)
            return status;
    }

    /* perf writes the data's size and the features last, so a perf that was killed leaves none. */
    file->data = section_of(whole, header->data);
    file->is_cut = file->data.failed || !header->data.size_bytes;
    if (!file->is_cut) {
        read_features(file, header, whole);
        return 0;
    }
    file->data = whole;
    cursor_bytes(&file->data, header->data.offset);
    file->data.failed = false;
    return 0;
}

int perf_file_init(struct perf_file *file, const uint8_t *bytes, size_t size_bytes,
                   const char *name, struct error *error)
{
    *file = (struct perf_file){.name = name};
    if (has_magic(bytes, size_bytes, PERF_FILE_MAGIC_SWAPPED))
        return error_set(error, ENOTSUP,
                         "%s is a byte-swapped perf.data, from a big-endian machine; convert the "
                         "output of `perf script --ns` instead",
                         name);
    if (!has_magic(bytes, size_bytes, PERF_FILE_MAGIC))
        return error_set(error, ENOTSUP,
                         "%s is a perf.data in the format of Linux 3.3 and before; convert the "
                         "output of `perf script --ns` instead",
                         name);
    const struct cursor whole = cursor_over(bytes, size_bytes);
    struct perf_file_header header = {0};
    file->data = whole;
    cursor_copy(&file->data, &header, PERF_PIPE_HEADER_BYTES);
    file->is_pipe = header.size_bytes == PERF_PIPE_HEADER_BYTES;
    if (!file->is_pipe) {
        if (header.size_bytes < offsetof(struct perf_file_header, features) ||
            header.size_bytes > size_bytes)
            return damaged(file, "header", error);
        memcpy(&header, bytes, min_u64(header.size_bytes, sizeof(header)));
    }
    const int status =
        file->is_pipe ? read_pipe(file, error) : read_file(file, &header, whole, error);
    if (status)
        return status;
    if (!file->events.count)
        return damaged(file, "list of events", error);
    if (file->features[PERF_FEATURE_STAT].next)
        return error_set(
            error, ENOTSUP,
            "%s has the counts of `perf stat record`, and no events; use `perf record`", name);
    /* Version 0 is that of --kcore, whose records are all in this file. */
    struct cursor directory = file->features[PERF_FEATURE_DIR_FORMAT];
    if (directory.next && cursor_u64(&directory))
        return error_set(error, ENOTSUP,
                         "%s is one part of a recording by `perf record --threads`, which is not "
                         "supported; convert the output of `perf script --ns` instead",
                         name);
    read_event_names(file);
    read_build_ids(file);
    return 0;
}

/* What perf made up itself has the id 0, and the first event's layout. */
const struct perf_file_event *perf_file_event_of(const struct perf_file *file, struct cursor record)
{
    struct cursor in = record;
    if (cursor_u32(&in) == PERF_RECORD_SAMPLE)
        return perf_file_event_of_sample(file, &record);
    const struct perf_file_event *first = file->events.items;
    const uint64_t id = file->events.count > 1 ? perf_record_event_id(&first->attr, record) : 0;
    return first + sub_or_zero(map_get(&file->events_by_id, id), 1);
}

void perf_file_fini(struct perf_file *file)
{
    vec_fini(&file->events);
    vec_fini(&file->build_ids);
    map_fini(&file->events_by_id);
}

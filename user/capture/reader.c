#include "capture/reader.h"

#include "base/map.h"
#include "base/text.h"
#include "capture/event_codec.h"
#include "capture/event_merge.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

/* What a file may unpack to. A real event takes two bytes; a deep stack shrinks 1,100 times. */
#define FREE_GROWTH_BYTES (64 * MIB)
#define GROWTH_LIMIT 10000
#define FREE_EVENTS 4000000
#define EVENTS_PER_BYTE_LIMIT 16
#define DROP_STEP_BYTES (16 * MIB)
#define DROP_STEP_EVENTS 4000000

struct capture_reader {
    const char *name;
    const struct notifier *notifier;
    struct capture_contents contents;
    VEC(struct chunk) event_chunks; /* those without bytes stand for lost ones */
    VEC(struct chunk) module_chunks;
    struct chunk_unpacker unpacker;
    struct event_merge *merge;
    size_t failures_told;
    struct cursor mapping; /* of a file; else empty */
    uint64_t events_since_drop;
};

/* What is kept during the one pass over the file. */
struct chunk_scan {
    struct capture_reader *reader;
    bool has_end;
    bool is_cut_off;
    uint64_t damaged_bytes;
    bool events_may_be_missing; /* since the last event chunk */
    size_t pieces_before_damage;
    struct map last_piece_by_ring; /* index + 1 */
};

bool capture_detect(const uint8_t *file, size_t size_bytes)
{
    const size_t magic_bytes = strlen(CAPTURE_MAGIC);
    return size_bytes >= magic_bytes && memcmp(file, CAPTURE_MAGIC, magic_bytes) == 0;
}

static int check_header(struct cursor *file, const char *name, struct error *error)
{
    if (!capture_detect(file->next, cursor_left(file)))
        return error_set(error, EINVAL, "%s is not a capture; make one with --capture FILE", name);
    struct capture_header header;
    cursor_copy(file, &header, sizeof(header));
    if (file->failed || !header.version)
        return error_set(error, EINVAL,
                         "the header of the capture %s is cut off or damaged; copy or record it "
                         "again",
                         name);
    if (header.version > CAPTURE_VERSION)
        return error_set(error, ENOTSUP,
                         "%s is a capture of version %" PRIu32 ", and this hybridtrace reads up to "
                         "version %d; use a newer hybridtrace",
                         name, header.version, CAPTURE_VERSION);
    return 0;
}

/* Chunks follow the clock only roughly, so a hole may reach across both of its neighbours. */
static void add_hole(struct chunk_scan *scan, const struct chunk_header *next)
{
    struct capture_reader *reader = scan->reader;
    struct chunk_header hole = {.min_ns = reader->contents.start_ns,
                                .max_ns = next ? next->max_ns : reader->contents.end_ns};
    if (reader->event_chunks.count) {
        const struct chunk_header *before = &vec_last(&reader->event_chunks)->header;
        hole.min_ns = max_u64(hole.min_ns, before->min_ns);
        hole.max_ns = max_u64(hole.max_ns, before->max_ns);
    }
    *vec_add(&reader->event_chunks) = (struct chunk){.header = hole};
    scan->events_may_be_missing = false;
}

static void add_events(struct chunk_scan *scan, const struct chunk *chunk)
{
    if (scan->events_may_be_missing)
        add_hole(scan, &chunk->header);
    *vec_add(&scan->reader->event_chunks) = *chunk;
    scan->reader->contents.event_count += chunk->header.count;
}

static struct pt_setup parse_pt_setup(struct cursor *payload)
{
    struct pt_setup setup = {.config = cursor_u64(payload)};
    setup.family = cursor_u32(payload);
    setup.model = cursor_u32(payload);
    setup.stepping = cursor_u32(payload);
    setup.max_nonturbo_ratio = cursor_u32(payload);
    setup.tsc_art_numerator = cursor_u32(payload);
    setup.tsc_art_denominator = cursor_u32(payload);
    setup.user = cursor_u8(payload);
    setup.kernel = cursor_u8(payload);
    setup.snapshot = cursor_u8(payload);
    return setup;
}

static void add_pt_piece(struct chunk_scan *scan, struct cursor *payload)
{
    struct pt_data *pt = &scan->reader->contents.pt;
    struct pt_piece piece = {.reference_tsc = cursor_u64(payload)};
    piece.tid = cursor_u32(payload);
    piece.cpu = cursor_u16(payload);
    piece.flags = cursor_u16(payload);
    piece.bytes = payload->next;
    piece.size_bytes = cursor_left(payload);
    if (payload->failed)
        return;

    /* Damage may have taken a piece of any ring, so none is continued across it. */
    const uint64_t ring = (uint64_t)piece.cpu << 32 | piece.tid;
    const uint64_t previous = map_get(&scan->last_piece_by_ring, ring);
    if (previous && previous <= scan->pieces_before_damage)
        pt->pieces.items[previous - 1].flags |= PT_PIECE_LOST_AFTER;
    if (scan->damaged_bytes && previous <= scan->pieces_before_damage)
        piece.flags |= PT_PIECE_FRESH;
    *vec_add(&pt->pieces) = piece;
    map_set(&scan->last_piece_by_ring, ring, pt->pieces.count);
}

/* Takes in a chunk that is read in place. False if it is malformed. */
static bool add_stored(struct chunk_scan *scan, enum chunk_type type, struct cursor payload)
{
    struct capture_contents *contents = &scan->reader->contents;
    if (type == CHUNK_START) {
        contents->start_ns = cursor_u64(&payload);
    } else if (type == CHUNK_END) {
        contents->end_ns = cursor_u64(&payload);
        scan->has_end = !payload.failed;
    } else if (type == CHUNK_INFO) {
        const char *key = cursor_string(&payload);
        *vec_add(&contents->info) = (struct capture_info){key, cursor_string(&payload)};
        contents->info.count -= payload.failed;
    } else if (type == CHUNK_CLOCK_PAIR) {
        const uint64_t tsc = cursor_u64(&payload);
        const uint64_t time_ns = cursor_u64(&payload);
        if (!payload.failed)
            clock_map_add(&contents->pt.clock, (struct clock_pair){tsc, time_ns});
    } else if (type == CHUNK_PT_SETUP) {
        contents->pt.setup = parse_pt_setup(&payload);
    } else if (type == CHUNK_PT_PIECE) {
        add_pt_piece(scan, &payload);
    }
    return !payload.failed;
}

static bool add_chunk(struct chunk_scan *scan, const struct chunk *chunk)
{
    const struct chunk_header *header = &chunk->header;
    if (header->type == CHUNK_EVENTS)
        add_events(scan, chunk);
    else if (header->type == CHUNK_MODULE)
        *vec_add(&scan->reader->module_chunks) = *chunk;
    else
        return add_stored(scan, header->type,
                          cursor_over(header->encoding == CHUNK_STORED ? chunk->stored : NULL,
                                      header->stored_bytes));
    return true;
}

static void scan_chunk(struct chunk_scan *scan, struct cursor *file)
{
    const uint8_t *start = file->next;
    struct chunk chunk;
    const enum chunk_status status = chunk_next(file, &chunk);
    if (status == CHUNK_SOUND && add_chunk(scan, &chunk))
        return;

    if (status == CHUNK_CUT_OFF)
        scan->is_cut_off = true;
    else
        scan->damaged_bytes += (uint64_t)(file->next - start);
    if (status == CHUNK_BAD_HEADER || chunk.header.type == CHUNK_PT_PIECE)
        scan->pieces_before_damage = scan->reader->contents.pt.pieces.count;
    if (status == CHUNK_BAD_HEADER)
        scan->events_may_be_missing = true;
    if (chunk.header.type == CHUNK_EVENTS)
        add_events(scan, &(struct chunk){.header = chunk.header});
}

/* The pages stay in the cache, but no longer count as ours. */
static void drop_pages(const struct capture_reader *reader)
{
    if (cursor_left(&reader->mapping))
        madvise((void *)reader->mapping.next, cursor_left(&reader->mapping), MADV_DONTNEED);
}

static void scan_file(struct capture_reader *reader, struct cursor file)
{
    struct chunk_scan scan = {.reader = reader};
    for (const uint8_t *dropped = file.next; cursor_left(&file);) {
        scan_chunk(&scan, &file);
        if ((size_t)(file.next - dropped) >= DROP_STEP_BYTES && !reader->contents.pt.pieces.count) {
            drop_pages(reader);
            dropped = file.next;
        }
    }
    if (scan.events_may_be_missing)
        add_hole(&scan, NULL);
    map_fini(&scan.last_piece_by_ring);

    if (scan.damaged_bytes)
        notify(reader->notifier, "%s is damaged: skipped %" PRIu64 " bytes and read the rest",
               reader->name, scan.damaged_bytes);
    reader->contents.is_cut_off = scan.is_cut_off || !scan.has_end;
    if (reader->contents.is_cut_off)
        notify(reader->notifier,
               "%s is cut off (its recorder was killed, or the copy is incomplete): "
               "read what is there",
               reader->name);
}

static int check_growth(const struct capture_reader *reader, uint64_t file_bytes,
                        struct error *error)
{
    /* A chunk that is over its own limits is damage, and is never unpacked. */
    uint64_t raw_bytes = 0, events = 0;
    vec_foreach(chunk, &reader->module_chunks)
        raw_bytes += chunk_is_within_limit(&chunk->header) ? chunk->header.raw_bytes : 0;
    vec_foreach(chunk, &reader->event_chunks) {
        raw_bytes += chunk_is_within_limit(&chunk->header) ? chunk->header.raw_bytes : 0;
        events += chunk->header.count <= CHUNK_EVENT_LIMIT ? chunk->header.count : 0;
    }
    if (raw_bytes <= FREE_GROWTH_BYTES + GROWTH_LIMIT * file_bytes &&
        events <= FREE_EVENTS + EVENTS_PER_BYTE_LIMIT * file_bytes)
        return 0;
    return error_set(error, EFBIG,
                     "%s has %s and would unpack to %s and %s events, which is over the limit for "
                     "its size and more than a recorder packs; copy or record it again",
                     reader->name, text_size(file_bytes).text, text_size(raw_bytes).text,
                     text_count(events).text);
}

static int open_reader(struct cursor cursor, bool is_mapped, const char *name,
                       const struct notifier *notifier, struct capture_reader **out,
                       struct error *error)
{
    const struct cursor whole = cursor;
    const int status = check_header(&cursor, name, error);
    if (status)
        return status;
    struct capture_reader *reader = xcalloc(1, sizeof(*reader));
    reader->name = name;
    reader->notifier = notifier;
    if (is_mapped)
        reader->mapping = whole;
    scan_file(reader, cursor);
    const int refusal = check_growth(reader, cursor_left(&whole), error);
    if (refusal) {
        capture_reader_free(reader);
        return refusal;
    }
    reader->contents.module_count = reader->module_chunks.count;
    reader->merge = event_merge_new(reader->event_chunks.items, reader->event_chunks.count);
    *out = reader;
    return 0;
}

int capture_reader_new(const uint8_t *file, size_t size_bytes, const char *name,
                       const struct notifier *notifier, struct capture_reader **out,
                       struct error *error)
{
    return open_reader(cursor_over(file, size_bytes), false, name, notifier, out, error);
}

int capture_reader_new_mapped(const uint8_t *file, size_t size_bytes, const char *name,
                              const struct notifier *notifier, struct capture_reader **out,
                              struct error *error)
{
    return open_reader(cursor_over(file, size_bytes), true, name, notifier, out, error);
}

void capture_reader_free(struct capture_reader *reader)
{
    if (!reader)
        return;
    event_merge_free(reader->merge);
    chunk_unpacker_fini(&reader->unpacker);
    vec_fini(&reader->event_chunks);
    vec_fini(&reader->module_chunks);
    vec_fini(&reader->contents.info);
    vec_fini(&reader->contents.pt.pieces);
    clock_map_fini(&reader->contents.pt.clock);
    free(reader);
}

struct capture_contents *capture_reader_contents(struct capture_reader *reader)
{
    return &reader->contents;
}

struct cursor capture_read_module(struct capture_reader *reader, size_t index)
{
    return chunk_unpack(&reader->unpacker, &reader->module_chunks.items[index]);
}

size_t capture_read_events(struct capture_reader *reader, const struct event **events)
{
    const size_t count = event_merge_next(reader->merge, events);
    if (UNLIKELY((reader->events_since_drop += count) >= DROP_STEP_EVENTS)) {
        drop_pages(reader);
        reader->events_since_drop = 0;
    }
    if (!count && event_merge_failures(reader->merge) > reader->failures_told) {
        reader->failures_told = event_merge_failures(reader->merge);
        notify(reader->notifier,
               "%s is damaged: %zu chunks of events are malformed or too large, and count as lost",
               reader->name, reader->failures_told);
    }
    return count;
}

#include "capture/writer.h"

#include "capture/event_codec.h"
#include "capture/history.h"

#include <errno.h>
#include <unistd.h>

#define PT_PIECE_LIMIT_BYTES (256 * MIB)
#define PENDING_FULL_BYTES (64 * KIB)
#define PENDING_KEEP_BYTES (4 * MIB)

struct capture_writer {
    int fd;
    const char *name;
    struct history *history; /* takes the place of the file; or NULL */
    int failure;             /* the errno of the first failed write */
    struct event_sink task_watcher;
    struct event_encoder *encoder;
    struct chunk_packer packer;
    struct buffer fields;  /* of the small chunk being made */
    struct buffer pending; /* whole chunks, not yet written */
};

struct capture_writer *capture_writer_new(int fd, const char *name)
{
    struct capture_writer *writer = xcalloc(1, sizeof(*writer));
    writer->fd = fd;
    writer->name = name;
    writer->encoder = event_encoder_new(&event_schema);
    const struct capture_header header = {.magic = CAPTURE_MAGIC, .version = CAPTURE_VERSION};
    buffer_bytes(&writer->pending, &header, sizeof(header));
    return writer;
}

/* Most of a history is never read, so it is not worth compressing. */
struct capture_writer *capture_writer_new_history(void)
{
    struct capture_writer *writer = capture_writer_new(-1, "in memory");
    writer->pending.count = 0;
    writer->packer.stores = true;
    writer->history = history_new();
    return writer;
}

void capture_writer_free(struct capture_writer *writer)
{
    if (!writer)
        return;
    history_free(writer->history);
    event_encoder_free(writer->encoder);
    chunk_packer_fini(&writer->packer);
    vec_fini(&writer->fields);
    vec_fini(&writer->pending);
    free(writer);
}

/* Nothing is written after a failure, so the file stays a capture that was cut off. */
static void write_all(struct capture_writer *writer, const uint8_t *bytes, size_t size_bytes)
{
    while (size_bytes && !writer->failure) {
        const ssize_t written = write(writer->fd, bytes, size_bytes);
        if (written > 0) {
            bytes += written;
            size_bytes -= (size_t)written;
        } else if (written == 0 || errno != EINTR) {
            writer->failure = written ? errno : EIO;
        }
    }
}

static void clear_pending(struct capture_writer *writer)
{
    writer->pending.count = 0;
    if (writer->pending.capacity > PENDING_KEEP_BYTES)
        vec_fini(&writer->pending);
}

/* `bulk` completes the last pending chunk. */
static void write_pending(struct capture_writer *writer, const uint8_t *bulk, size_t bulk_bytes)
{
    if (writer->history) {
        history_add(writer->history, &writer->pending, bulk, bulk_bytes);
    } else {
        write_all(writer, writer->pending.items, writer->pending.count);
        write_all(writer, bulk, bulk_bytes);
    }
    clear_pending(writer);
}

static void keep_pending(struct capture_writer *writer, uint32_t module)
{
    history_add_lasting(writer->history, &writer->pending, module);
    clear_pending(writer);
}

static void write_events(struct capture_writer *writer)
{
    event_encoder_take(writer->encoder, &writer->packer, &writer->pending);
    write_pending(writer, NULL, 0);
}

/* Makes a stored chunk of `fields` and then `bulk`, which is written without being copied. */
static void add_stored(struct capture_writer *writer, enum chunk_type type, const uint8_t *bulk,
                       size_t bulk_bytes)
{
    struct chunk_header header = {.type = (uint16_t)type, .encoding = CHUNK_STORED};
    const struct chunk_part parts[] = {{writer->fields.items, writer->fields.count},
                                       {bulk, bulk_bytes}};
    chunk_seal(&header, parts, ARRAY_SIZE(parts));
    buffer_bytes(&writer->pending, &header, sizeof(header));
    buffer_bytes(&writer->pending, writer->fields.items, writer->fields.count);
    writer->fields.count = 0;
    if (writer->history && (type == CHUNK_INFO || type == CHUNK_PT_SETUP))
        keep_pending(writer, 0);
    else if (bulk_bytes || writer->history || writer->pending.count >= PENDING_FULL_BYTES)
        write_pending(writer, bulk, bulk_bytes);
}

void capture_add_event(struct capture_writer *writer, const struct event *event)
{
    if (UNLIKELY(event->kind >= EVENT_TASK && event->kind <= EVENT_RENAME))
        capture_note_task(writer, event);
    if (UNLIKELY(event_encoder_add(writer->encoder, event)))
        write_events(writer);
}

void capture_add_start(struct capture_writer *writer, uint64_t start_ns)
{
    buffer_u64(&writer->fields, start_ns);
    add_stored(writer, CHUNK_START, NULL, 0);
}

void capture_add_end(struct capture_writer *writer, uint64_t end_ns)
{
    write_events(writer);
    buffer_u64(&writer->fields, end_ns);
    add_stored(writer, CHUNK_END, NULL, 0);
}

void capture_add_info(struct capture_writer *writer, const char *key, const char *value)
{
    buffer_string(&writer->fields, key);
    buffer_string(&writer->fields, value);
    add_stored(writer, CHUNK_INFO, NULL, 0);
}

void capture_add_clock_pair(struct capture_writer *writer, struct clock_pair pair)
{
    buffer_u64(&writer->fields, pair.tsc);
    buffer_u64(&writer->fields, pair.time_ns);
    add_stored(writer, CHUNK_CLOCK_PAIR, NULL, 0);
}

void capture_add_pt_setup(struct capture_writer *writer, const struct pt_setup *setup)
{
    struct buffer *fields = &writer->fields;
    buffer_u64(fields, setup->config);
    buffer_u32(fields, setup->family);
    buffer_u32(fields, setup->model);
    buffer_u32(fields, setup->stepping);
    buffer_u32(fields, setup->max_nonturbo_ratio);
    buffer_u32(fields, setup->tsc_art_numerator);
    buffer_u32(fields, setup->tsc_art_denominator);
    buffer_u8(fields, setup->user);
    buffer_u8(fields, setup->kernel);
    buffer_u8(fields, setup->snapshot);
    add_stored(writer, CHUNK_PT_SETUP, NULL, 0);
}

static void add_pt_part(struct capture_writer *writer, const struct pt_piece *part)
{
    buffer_u64(&writer->fields, part->reference_tsc);
    buffer_u32(&writer->fields, part->tid);
    buffer_u16(&writer->fields, part->cpu);
    buffer_u16(&writer->fields, part->flags);
    add_stored(writer, CHUNK_PT_PIECE, part->bytes, part->size_bytes);
}

void capture_add_pt_piece(struct capture_writer *writer, const struct pt_piece *piece)
{
    struct pt_piece rest = *piece;
    while (rest.size_bytes > PT_PIECE_LIMIT_BYTES) {
        struct pt_piece part = rest;
        part.size_bytes = PT_PIECE_LIMIT_BYTES;
        part.flags &= (uint16_t)~PT_PIECE_LOST_AFTER;
        add_pt_part(writer, &part);
        rest.bytes += part.size_bytes;
        rest.size_bytes -= part.size_bytes;
        rest.flags &= (uint16_t)~PT_PIECE_FRESH;
    }
    add_pt_part(writer, &rest);
}

void capture_add_module(struct capture_writer *writer, uint32_t id, const void *bytes,
                        size_t size_bytes)
{
    if (size_bytes > CHUNK_MODULE_LIMIT_BYTES) {
        write_events(writer);
        writer->failure = writer->failure ? writer->failure : EFBIG;
        return;
    }
    chunk_pack(&writer->packer, (struct chunk_header){.type = CHUNK_MODULE},
               &(struct chunk_part){bytes, size_bytes}, 1, &writer->pending);
    if (writer->history)
        keep_pending(writer, id);
    else
        write_pending(writer, NULL, 0);
}

void capture_retire_module(struct capture_writer *writer, uint32_t id)
{
    if (writer->history)
        history_retire_module(writer->history, id);
}

int capture_flush(struct capture_writer *writer, struct error *error)
{
    write_events(writer);
    if (!writer->failure)
        return 0;
    return error_set(error, writer->failure,
                     "cannot write the capture %s: %s; make room there, or choose another place "
                     "with --capture",
                     writer->name, strerror(writer->failure));
}

void capture_add_deferred(struct capture_writer *writer, const struct buffer *bytes,
                          event_expander *expand)
{
    history_add_deferred(writer->history, bytes, expand);
}

void capture_note_task(struct capture_writer *writer, const struct event *event)
{
    if (writer->history)
        history_note_task(writer->history, event);
    if (writer->task_watcher.add)
        writer->task_watcher.add(writer->task_watcher.context, event);
}

void capture_watch_tasks(struct capture_writer *writer, struct event_sink sink)
{
    writer->task_watcher = sink;
}

uint64_t capture_forget(struct capture_writer *writer, uint64_t before_ns, uint64_t limit_bytes)
{
    return history_forget(writer->history, before_ns, limit_bytes);
}

/* After the events before them, so that equal times keep their order. */
static void replay_chunks(void *writer, const uint8_t *bytes, size_t size_bytes)
{
    write_events(writer);
    write_pending(writer, bytes, size_bytes);
}

static void replay_event(void *writer, const struct event *event)
{
    capture_add_event(writer, event);
}

int capture_save_history(struct capture_writer *writer, int fd, const char *name, uint64_t start_ns,
                         uint64_t end_ns, struct error *error)
{
    write_events(writer);
    struct capture_writer *file = capture_writer_new(fd, name);
    capture_add_start(file, start_ns);
    history_replay(writer->history, &(struct history_sink){replay_chunks, {replay_event, file}});
    capture_add_end(file, end_ns);
    const int result = capture_flush(file, error);
    capture_writer_free(file);
    return result;
}

bool capture_failed(const struct capture_writer *writer)
{
    return writer->failure != 0;
}

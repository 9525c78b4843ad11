/*
 * All compressed records of a file are parts of one zstd frame, which perf never closes, and an
 * inner record may straddle two of them.
 */
#include "perf/file/reader.h"

#include "base/text.h"

#include <errno.h>
#include <sys/mman.h>
#include <zstd.h>
#include <zstd_errors.h>

/* Holds the largest record, 64 KiB, several times. */
#define WINDOW_BYTES (256 * KIB)
/* The largest copies of a stack that does not change shrink about 3,000 times. */
#define GROWTH_LIMIT 10000
#define FREE_GROWTH_BYTES (64 * MIB)
/* 128 MiB, which perf's highest level of compression needs. */
#define HISTORY_LIMIT_LOG 27
#define STRETCH_BYTES (2 * MIB)
/* Records that wait to be sorted are mostly within this distance of the read position. */
#define KEPT_BYTES (16 * MIB)

bool perf_reader_stop(struct perf_reader *reader, enum perf_read_end end)
{
    reader->end = end;
    reader->may_hold_more = false;
    reader->packed = reader->unpacked = cursor_over(NULL, 0);
    reader->data.end = reader->data.next;
    return false;
}

static void begin_packed(struct perf_reader *reader, const struct perf_file_record *record)
{
    if (!reader->zstd) {
        reader->zstd = ZSTD_createDCtx();
        if (!reader->zstd)
            out_of_memory();
        ZSTD_DCtx_setParameter(reader->zstd, ZSTD_d_windowLogMax, HISTORY_LIMIT_LOG);
        reader->window = xmalloc(WINDOW_BYTES);
        reader->unpacked = cursor_over(reader->window, 0);
    }
    struct cursor body = perf_file_record_body(record);
    reader->packed =
        record->type == PERF_TOOL_COMPRESSED2 ? cursor_take(&body, cursor_u64(&body)) : body;
    reader->may_hold_more = true;
    reader->checked_end = NULL;
}

static bool unpack_more(struct perf_reader *reader)
{
    const size_t kept_bytes = cursor_left(&reader->unpacked);
    if (kept_bytes > UINT16_MAX || reader->packed.failed)
        return perf_reader_stop(reader, PERF_READ_DAMAGED);
    memmove(reader->window, reader->unpacked.next, kept_bytes);
    ZSTD_inBuffer in = {reader->packed.next, cursor_left(&reader->packed), 0};
    ZSTD_outBuffer out = {reader->window, WINDOW_BYTES, kept_bytes};
    const ZSTD_ErrorCode failure =
        ZSTD_getErrorCode(ZSTD_decompressStream(reader->zstd, &out, &in));
    if (failure == ZSTD_error_memory_allocation)
        out_of_memory();
    if (failure == ZSTD_error_frameParameter_windowTooLarge)
        return perf_reader_stop(reader, PERF_READ_WIDE_WINDOW);
    if (failure != ZSTD_error_no_error)
        return perf_reader_stop(reader, PERF_READ_DAMAGED);
    cursor_bytes(&reader->packed, in.pos);
    reader->unpacked = cursor_over(reader->window, out.pos);
    reader->may_hold_more = in.pos < in.size || out.pos == out.size;
    reader->unpacked_bytes += out.pos - kept_bytes;
    if (reader->unpacked_bytes >
        FREE_GROWTH_BYTES + GROWTH_LIMIT * (uint64_t)cursor_left(&reader->file->data))
        return perf_reader_stop(reader, PERF_READ_TOO_BIG);
    return true;
}

static bool next_unpacked(struct perf_reader *reader, struct perf_file_record *record)
{
    while (!perf_file_take_record(&reader->unpacked, record))
        if (!reader->may_hold_more || !unpack_more(reader))
            return false;
    /* perf compresses only what the kernel wrote, and a payload has to outlast the window. */
    return record->type != PERF_TOOL_AUXTRACE || perf_reader_stop(reader, PERF_READ_DAMAGED);
}

/* Of a compressed record that the file's end cuts, the first blocks can still be unpacked. */
static bool take_cut_packed(struct perf_reader *reader)
{
    struct cursor in = reader->data;
    const uint32_t type = (uint32_t)cursor_u64(&in);
    if (type == PERF_TOOL_COMPRESSED2)
        cursor_u64(&in);
    else if (type != PERF_TOOL_COMPRESSED)
        return false;
    struct perf_file_record rest = {PERF_TOOL_COMPRESSED, .bytes = reader->data};
    begin_packed(reader, &rest);
    reader->packed = (struct cursor){.next = in.next, .end = in.end};
    reader->data.end = reader->data.next;
    return true;
}

/* A page that is needed after all comes back from the file. */
static void drop_pages(struct perf_reader *reader)
{
    const uintptr_t start = (uintptr_t)reader->file->data.next;
    const uintptr_t from = (start + reader->dropped_bytes + STRETCH_BYTES - 1) & -STRETCH_BYTES;
    const uintptr_t to = sub_or_zero((uintptr_t)reader->data.next, KEPT_BYTES) & -STRETCH_BYTES;
    if (reader->file->drops_pages && from < to) {
        madvise((void *)from, to - from, MADV_DONTNEED);
        reader->dropped_bytes = to - start;
    }
}

bool perf_reader_next_slowly(struct perf_reader *reader, struct perf_file_record *record)
{
    drop_pages(reader);
    if (!reader->zstd)
        reader->checked_end =
            reader->data.next + min_u64(cursor_left(&reader->data), STRETCH_BYTES);
    for (;;) {
        reader->is_unpacked = reader->zstd && next_unpacked(reader, record);
        if (reader->is_unpacked)
            return true;
        if (UNLIKELY(!perf_file_take_record(&reader->data, record))) {
            if (cursor_left(&reader->data) || cursor_left(&reader->unpacked))
                reader->end = PERF_READ_CUT;
            if (!take_cut_packed(reader))
                return false;
        } else if (record->type == PERF_TOOL_COMPRESSED || record->type == PERF_TOOL_COMPRESSED2) {
            begin_packed(reader, record);
        } else {
            if (record->payload.failed)
                reader->end = PERF_READ_CUT;
            return true;
        }
    }
}

int perf_reader_check_end(const struct perf_reader *reader, const struct notifier *notifier,
                          struct error *error)
{
    static const char *const troubles[] = {
        [PERF_READ_CUT] = "is cut off or damaged",
        [PERF_READ_DAMAGED] = "has damaged compressed data",
        [PERF_READ_TOO_BIG] = "unpacks to over 10,000 times its size",
        [PERF_READ_WIDE_WINDOW] = "needs a zstd window of over 128 MiB",
        [PERF_READ_UNSORTED] = "is out of order by over 4 million records or 512 MiB",
    };
    if (reader->end >= PERF_READ_TOO_BIG)
        return error_set(error, EFBIG, "%s %s, which is the limit; %s", reader->file->name,
                         troubles[reader->end],
                         reader->end == PERF_READ_WIDE_WINDOW
                             ? "perf writes no such file, so copy or record it again"
                             : "convert the output of `perf script --ns` instead");
    if (reader->end != PERF_READ_WHOLE)
        notify(notifier, "%s %s after %s of records; all before that was read", reader->file->name,
               troubles[reader->end],
               text_size((uint64_t)(reader->data.next - reader->file->data.next)).text);
    return 0;
}

void perf_reader_fini(struct perf_reader *reader)
{
    ZSTD_freeDCtx(reader->zstd);
    free(reader->window);
}

/*
 * Chunks go round a ring: the caller fills one, a worker compresses it, and writes it after the one
 * before. Each is deflated alone and ends on a byte boundary, so that together they form one gzip
 * member: Perfetto before v48 silently ignores any further ones.
 */
#include "output/fxt/stream.h"

#include "base/alloc.h"
#include "base/output_file.h"
#include "base/threads.h"
#include "output/fxt/word_deflate.h"

#include <libdeflate.h>
#include <signal.h>
#include <zlib.h>

#define MAX_WORKERS 16
#define SPARE_CHUNKS 8
/* Waking the writer for each plain chunk would add a twentieth to the cost of a PT timeline. */
#define CHUNKS_PER_WAKEUP 6
/* Deflate's worst case with fixed codes is 9 bits a byte. */
#define PACKED_BYTES (STREAM_CHUNK_BYTES + STREAM_CHUNK_BYTES / 4)

struct stream_chunk {
    uint8_t *bytes;
    size_t size_bytes;
    uint8_t *packed;
    size_t packed_bytes;
    uint32_t crc;
    z_stream deflater;
    struct word_deflater *word_deflater;
};

struct stream_queue {
    int fd;
    bool gzip;
    struct stream_chunk chunks[MAX_WORKERS + SPARE_CHUNKS];
    size_t chunk_count;
    pthread_t workers[MAX_WORKERS];
    size_t worker_count;

    pthread_mutex_t lock; /* guards this group */
    pthread_cond_t changed;
    uint64_t filled;
    uint64_t taken;
    uint64_t written;
    bool closing;

    /* These belong to whoever writes the next chunk. */
    int result;
    uint32_t crc;
    uint32_t plain_bytes; /* modulo 2^32, as gzip wants it */
};

/* On whichever thread, a pipe without a reader is an error and no signal. */
static void put(struct stream_queue *queue, const void *bytes, size_t size_bytes)
{
    if (queue->result)
        return;
    sigset_t broken_pipe, old;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &old);
    queue->result = write_all(queue->fd, bytes, size_bytes);
    if (queue->result)
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void pack(struct stream_chunk *chunk)
{
    z_stream *deflater = &chunk->deflater;
    if (!chunk->packed) {
        chunk->packed = xmalloc(PACKED_BYTES);
        chunk->word_deflater = word_deflater_new(STREAM_CHUNK_BYTES);
        if (deflateInit2(deflater, 1, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
            out_of_memory();
    }
    chunk->crc = libdeflate_crc32(0, chunk->bytes, chunk->size_bytes);
    chunk->packed_bytes =
        word_deflate(chunk->word_deflater, chunk->bytes, chunk->size_bytes, chunk->packed);
    if (chunk->packed_bytes)
        return;
    deflateReset(deflater);
    deflater->next_in = chunk->bytes;
    deflater->avail_in = (uInt)chunk->size_bytes;
    deflater->next_out = chunk->packed;
    deflater->avail_out = PACKED_BYTES;
    deflate(deflater, Z_SYNC_FLUSH);
    chunk->packed_bytes = PACKED_BYTES - deflater->avail_out;
}

static void put_chunk(struct stream_queue *queue, const struct stream_chunk *chunk)
{
    if (!queue->gzip) {
        put(queue, chunk->bytes, chunk->size_bytes);
        return;
    }
    put(queue, chunk->packed, chunk->packed_bytes);
    queue->crc = (uint32_t)crc32_combine(queue->crc, chunk->crc, (z_off_t)chunk->size_bytes);
    queue->plain_bytes += (uint32_t)chunk->size_bytes;
}

/* Called, and returns, with the lock held. */
static void process_next_chunk(struct stream_queue *queue)
{
    const uint64_t number = queue->taken++;
    struct stream_chunk *chunk = &queue->chunks[number % queue->chunk_count];
    if (queue->gzip) {
        pthread_mutex_unlock(&queue->lock);
        pack(chunk);
        pthread_mutex_lock(&queue->lock);
    }
    while (queue->written != number)
        pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    put_chunk(queue, chunk);
    pthread_mutex_lock(&queue->lock);
    queue->written++;
    pthread_cond_broadcast(&queue->changed);
}

static void *work(void *context)
{
    struct stream_queue *queue = context;
    pthread_mutex_lock(&queue->lock);
    while (queue->taken < queue->filled || !queue->closing) {
        if (queue->taken < queue->filled)
            process_next_chunk(queue);
        else
            pthread_cond_wait(&queue->changed, &queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static struct stream_chunk *chunk_being_filled(struct stream_queue *queue)
{
    return &queue->chunks[queue->filled % queue->chunk_count];
}

static void open_chunk(struct stream *stream)
{
    struct stream_chunk *chunk = chunk_being_filled(stream->queue);
    if (!chunk->bytes)
        chunk->bytes = xmalloc(STREAM_CHUNK_BYTES);
    stream->next = chunk->bytes;
    stream->end = chunk->bytes + STREAM_CHUNK_BYTES;
}

void stream_init(struct stream *stream, int fd, bool gzip, uint32_t jobs)
{
    static const uint8_t gzip_header[] = {0x1f, 0x8b, Z_DEFLATED, 0, 0, 0, 0, 0, 4, 3};
    const size_t threads = threads_for_jobs(jobs);
    const size_t workers = threads == 1 ? 0 : gzip ? min_u64(threads, MAX_WORKERS) : 1;
    struct stream_queue *queue = xmalloc(sizeof(*queue));
    *queue = (struct stream_queue){.fd = fd,
                                   .gzip = gzip,
                                   .chunk_count = workers ? workers + SPARE_CHUNKS : 1,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
    if (gzip)
        put(queue, gzip_header, sizeof(gzip_header));
    stream->queue = queue;
    open_chunk(stream);
    while (queue->worker_count < workers &&
           thread_start(&queue->workers[queue->worker_count], work, queue))
        queue->worker_count++;
}

static void submit_chunk(struct stream *stream, bool is_last)
{
    struct stream_queue *queue = stream->queue;
    struct stream_chunk *chunk = chunk_being_filled(queue);
    chunk->size_bytes = (size_t)(stream->next - chunk->bytes);
    pthread_mutex_lock(&queue->lock);
    queue->filled++;
    queue->closing = is_last;
    if (queue->gzip || is_last || queue->filled - queue->written >= CHUNKS_PER_WAKEUP)
        pthread_cond_broadcast(&queue->changed);
    if (!queue->worker_count)
        process_next_chunk(queue);
    while (queue->filled - queue->written == queue->chunk_count)
        pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}

void stream_next_chunk(struct stream *stream)
{
    submit_chunk(stream, false);
    open_chunk(stream);
}

int stream_finish(struct stream *stream)
{
    static const uint8_t empty_final_block[] = {0x03, 0x00};
    struct stream_queue *queue = stream->queue;
    submit_chunk(stream, true);
    for (size_t i = 0; i < queue->worker_count; i++)
        pthread_join(queue->workers[i], NULL);
    if (queue->gzip) {
        const uint32_t trailer[] = {queue->crc, queue->plain_bytes};
        put(queue, empty_final_block, sizeof(empty_final_block));
        put(queue, trailer, sizeof(trailer));
    }
    for (size_t i = 0; i < queue->chunk_count; i++) {
        struct stream_chunk *chunk = &queue->chunks[i];
        if (chunk->packed)
            deflateEnd(&chunk->deflater);
        word_deflater_free(chunk->word_deflater);
        free(chunk->packed);
        free(chunk->bytes);
    }
    const int result = queue->result;
    free(queue);
    *stream = (struct stream){0};
    return result;
}

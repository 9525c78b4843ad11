#include "pt/pool.h"

#include "base/threads.h"

/* One thread consumes all branches, and cannot keep more workers busy. */
#define MAX_WORKERS 7
#define BATCHES_PER_WORKER 8
/* About a million nodes. */
#define GRAPH_LIMIT_BYTES (64 * MIB)

struct pool {
    const struct pt_inputs *inputs;
    struct graph_store *graphs;
    struct batch_decoder *own_decoder;
    pthread_t workers[MAX_WORKERS];
    size_t worker_count;

    pthread_mutex_t lock; /* guards what follows, and each batch's `is_decoded` */
    pthread_cond_t has_work;
    pthread_cond_t has_result;
    struct batch *first;
    struct batch *last;
    size_t queued;
    bool closing;
};

/* Called, and returns, with the lock held. */
static void decode_first(struct pool *pool, struct batch_decoder *decoder)
{
    struct batch *batch = pool->first;
    pool->first = batch->next_in_queue;
    pool->queued--;
    pthread_mutex_unlock(&pool->lock);
    batch_decode(decoder, batch);
    pthread_mutex_lock(&pool->lock);
    batch->is_decoded = true;
    pthread_cond_signal(&pool->has_result);
}

static void *work(void *context)
{
    struct pool *pool = context;
    struct batch_decoder *decoder = batch_decoder_new(pool->inputs, pool->graphs);
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (pool->first)
            decode_first(pool, decoder);
        else
            pthread_cond_wait(&pool->has_work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    batch_decoder_free(decoder);
    return NULL;
}

struct pool *pool_new(const struct pt_inputs *inputs)
{
    const size_t wanted = min_u64(threads_for_jobs(inputs->options.jobs) - 1, MAX_WORKERS);
    struct pool *pool = xmalloc(sizeof(*pool));
    *pool = (struct pool){.inputs = inputs,
                          .graphs = graph_store_new(GRAPH_LIMIT_BYTES),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .has_work = PTHREAD_COND_INITIALIZER,
                          .has_result = PTHREAD_COND_INITIALIZER};
    pool->own_decoder = batch_decoder_new(inputs, pool->graphs);
    while (pool->worker_count < wanted &&
           thread_start(&pool->workers[pool->worker_count], work, pool))
        pool->worker_count++;
    return pool;
}

void pool_free(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    batch_decoder_free(pool->own_decoder);
    for (size_t i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i], NULL);
    graph_store_free(pool->graphs);
    free(pool);
}

size_t pool_lookahead(const struct pool *pool)
{
    return pool->worker_count * BATCHES_PER_WORKER;
}

void pool_submit(struct pool *pool, struct batch *batch)
{
    pthread_mutex_lock(&pool->lock);
    *(pool->first ? &pool->last->next_in_queue : &pool->first) = batch;
    pool->last = batch;
    /* Waking a thread costs as much as a tenth of a batch, so it waits for several. */
    if (++pool->queued >= BATCHES_PER_WORKER / 2)
        pthread_cond_signal(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
}

void pool_await(struct pool *pool, struct batch *batch)
{
    pthread_mutex_lock(&pool->lock);
    while (!batch->is_decoded) {
        if (pool->first)
            decode_first(pool, pool->own_decoder);
        else
            pthread_cond_wait(&pool->has_result, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}

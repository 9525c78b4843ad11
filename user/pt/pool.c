/*
 * Moving a batch's branches to another core costs about as much as building calls from them. So a
 * worker takes what it has decoded through the later stages itself, the latest stage first, and
 * takes over another's job only if it has nothing else to do.
 */
#include "pt/pool.h"

#include "base/threads.h"

/* The stages that run one at a time cannot keep more busy. */
#define MAX_WORKERS 16
#define BATCHES_PER_WORKER 8
/* About a million nodes. */
#define GRAPH_LIMIT_BYTES (64 * MIB)

struct pool_worker {
    struct pool *pool;
    pthread_t thread;
    struct batch_decoder *decoder;
    /* Memory that is likely to be in this worker's cache. The pool's lock guards it. */
    VEC(struct branch_list) spare_lists;
    VEC(struct buffer) spare_products;
};

struct pool {
    const struct pt_inputs *inputs;
    const struct staged_sink *sink;
    merge_stage *merge;
    void *merge_context;
    struct graph_store *graphs;
    struct pool_worker workers[MAX_WORKERS];
    size_t worker_count;

    pthread_mutex_t lock; /* guards what follows, and the pool's part of each batch and job */
    pthread_cond_t has_work;
    size_t sleepers;
    struct batch *first_queued;
    struct batch *last_queued;
    struct batch *awaited; /* by the merge stage; NULL before its first turn */
    bool is_merging;
    bool is_merged;
    struct build_job *first_job; /* that is not delivered */
    struct build_job *last_job;
    struct build_job *first_ready;   /* whose thread's earlier jobs are built */
    struct build_job **last_unbuilt; /* by thread */
    size_t backlog;                  /* jobs that have `ends_turn` */
    bool is_delivering;
};

/* ---- For the merge stage ---- */

size_t pool_lookahead(const struct pool *pool)
{
    return (pool->worker_count - 1) * BATCHES_PER_WORKER;
}

void pool_submit(struct pool *pool, struct batch *batch)
{
    pthread_mutex_lock(&pool->lock);
    batch->users = 1;
    *(pool->first_queued ? &pool->last_queued->next_in_queue : &pool->first_queued) = batch;
    pool->last_queued = batch;
    pthread_mutex_unlock(&pool->lock);
}

static void make_ready(struct pool *pool, struct build_job *job)
{
    job->next_ready = pool->first_ready;
    pool->first_ready = job;
}

void pool_add_job(struct pool *pool, struct build_job *job)
{
    pthread_mutex_lock(&pool->lock);
    if (job->batch) {
        job->batch->users++;
        job->worker = job->batch->worker;
    }
    *(pool->first_job ? &pool->last_job->next : &pool->first_job) = job;
    pool->last_job = job;
    struct build_job **last = &pool->last_unbuilt[job->thread];
    if (*last)
        (*last)->next_of_thread = job;
    else
        make_ready(pool, job);
    *last = job;
    pthread_mutex_unlock(&pool->lock);
}

static void drop_user(struct batch *batch)
{
    if (--batch->users)
        return;
    batch->list.branches.count = batch->list.runs.count = 0;
    *vec_add(&batch->worker->spare_lists) = batch->list;
    batch->list = (struct branch_list){0};
    batch_free(batch);
}

void pool_retire(struct pool *pool, struct batch *batch)
{
    pthread_mutex_lock(&pool->lock);
    if (pool->first_job && !pool->last_job->ends_turn) {
        pool->last_job->ends_turn = true;
        pool->backlog++;
    }
    drop_user(batch);
    pthread_mutex_unlock(&pool->lock);
}

/* ---- The stages. Each is called, and returns, with the lock held. ---- */

static bool can_merge(const struct pool *pool)
{
    return !pool->is_merging && !pool->is_merged && pool->backlog <= pool_lookahead(pool) &&
           (!pool->awaited || pool->awaited->is_decoded);
}

static bool can_deliver(const struct pool *pool)
{
    return !pool->is_delivering && pool->first_job && pool->first_job->is_built;
}

/* If there is more to do than what the caller has taken, wakes another worker. */
static void unlock_for_work(struct pool *pool)
{
    const bool wakes = pool->sleepers && (pool->first_queued || pool->first_ready ||
                                          can_merge(pool) || can_deliver(pool));
    pthread_mutex_unlock(&pool->lock);
    if (wakes)
        pthread_cond_signal(&pool->has_work);
}

static void decode(struct pool *pool, struct pool_worker *worker)
{
    struct batch *batch = pool->first_queued;
    pool->first_queued = batch->next_in_queue;
    batch->worker = worker;
    if (worker->spare_lists.count)
        batch->list = worker->spare_lists.items[--worker->spare_lists.count];
    unlock_for_work(pool);
    if (!worker->decoder)
        worker->decoder = batch_decoder_new(pool->inputs, pool->graphs);
    batch_decode(worker->decoder, batch);
    pthread_mutex_lock(&pool->lock);
    batch->is_decoded = true;
}

static void merge(struct pool *pool)
{
    pool->is_merging = true;
    unlock_for_work(pool);
    struct batch *awaited = pool->merge(pool->merge_context, pool);
    pthread_mutex_lock(&pool->lock);
    pool->awaited = awaited;
    pool->is_merged = !awaited;
    pool->is_merging = false;
}

static void build(struct pool *pool, struct pool_worker *worker, struct build_job **ready)
{
    const struct staged_sink *sink = pool->sink;
    struct build_job *job = *ready;
    *ready = job->next_ready;
    job->worker = worker;
    if (worker->spare_products.count)
        job->product = worker->spare_products.items[--worker->spare_products.count];
    unlock_for_work(pool);
    vec_foreach(run, &job->runs)
        sink->build(sink->context, job->thread, branch_run_first(&job->batch->list, *run),
                    branch_run_count(&job->batch->list, *run), &job->product);
    if (!job->batch)
        sink->note_end(sink->context, job->thread, &job->product);
    pthread_mutex_lock(&pool->lock);
    job->is_built = true;
    if (job->next_of_thread)
        make_ready(pool, job->next_of_thread);
    else
        pool->last_unbuilt[job->thread] = NULL;
    if (job->batch)
        drop_user(job->batch);
}

static void deliver(struct pool *pool)
{
    struct build_job *job = pool->first_job;
    pool->is_delivering = true;
    unlock_for_work(pool);
    pool->sink->deliver(pool->sink->context, job->thread, &job->product);
    pthread_mutex_lock(&pool->lock);
    pool->is_delivering = false;
    pool->first_job = job->next;
    pool->backlog -= job->ends_turn;
    job->product.count = 0;
    *vec_add(&job->worker->spare_products) = job->product;
    vec_fini(&job->runs);
    free(job);
}

/* False if there is nothing to do for now. */
static bool do_one_task(struct pool *pool, struct pool_worker *worker)
{
    struct build_job **own = &pool->first_ready;
    while (*own && (*own)->worker && (*own)->worker != worker)
        own = &(*own)->next_ready;
    const bool has_own_work = *own || can_merge(pool) || pool->first_queued;
    if (can_deliver(pool) && (pool->first_job->worker == worker || !has_own_work))
        deliver(pool);
    else if (*own)
        build(pool, worker, own);
    else if (can_merge(pool))
        merge(pool);
    else if (pool->first_queued)
        decode(pool, worker);
    else if (pool->first_ready)
        build(pool, worker, &pool->first_ready);
    else
        return false;
    return true;
}

static void *work(void *context)
{
    struct pool_worker *worker = context;
    struct pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_merged || pool->first_job) {
        if (do_one_task(pool, worker))
            continue;
        pool->sleepers++;
        pthread_cond_wait(&pool->has_work, &pool->lock);
        pool->sleepers--;
    }
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void worker_fini(struct pool_worker *worker)
{
    if (worker->decoder)
        batch_decoder_free(worker->decoder);
    vec_foreach(list, &worker->spare_lists)
        branch_list_fini(list);
    vec_fini(&worker->spare_lists);
    vec_foreach(product, &worker->spare_products)
        vec_fini(product);
    vec_fini(&worker->spare_products);
}

void pool_run(const struct pt_inputs *inputs, merge_stage *merge_rings, void *context,
              const struct staged_sink *sink)
{
    struct pool pool = {
        .inputs = inputs,
        .sink = sink,
        .merge = merge_rings,
        .merge_context = context,
        .graphs = graph_store_new(GRAPH_LIMIT_BYTES),
        .worker_count = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .last_unbuilt = xcalloc(inputs->model->threads.count, sizeof(*pool.last_unbuilt)),
    };
    const size_t wanted = min_u64(threads_for_jobs(inputs->options.jobs), MAX_WORKERS);
    for (size_t i = 0; i < wanted; i++)
        pool.workers[i].pool = &pool;
    pthread_mutex_lock(&pool.lock);
    for (struct pool_worker *worker = pool.workers + 1;
         pool.worker_count < wanted && thread_start(&worker->thread, work, worker); worker++)
        pool.worker_count++;
    pthread_mutex_unlock(&pool.lock);
    work(pool.workers);
    for (size_t i = 0; i < pool.worker_count; i++) {
        if (i)
            pthread_join(pool.workers[i].thread, NULL);
        worker_fini(&pool.workers[i]);
    }
    graph_store_free(pool.graphs);
    free(pool.last_unbuilt);
}

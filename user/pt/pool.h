/*
 * Shares out the four stages of decoding among threads, of which the caller's is one:
 *
 *   decode   a batch to branches                 any number at once
 *   merge    the rings' runs into jobs           one at a time
 *   build    a job, by the sink                  one at a time for each traced thread
 *   deliver  what was built, by the sink         one at a time, in the order of the jobs
 */
#pragma once

#include "pt/batch.h"

/* Consecutive runs of one traced thread, all from one batch. Allocated with malloc. */
struct build_job {
    thread_id thread;
    struct batch *batch; /* NULL tells the sink that the thread has ended */
    VEC(size_t) runs;

    /* The rest is the pool's. */
    struct buffer product;
    struct pool_worker *worker; /* that has its data in cache */
    bool is_built;
    bool ends_turn; /* it was the last job when a batch was retired */
    struct build_job *next;
    struct build_job *next_of_thread;
    struct build_job *next_ready;
};

struct pool;

/* Merges for a while. Gives a submitted batch that it needs decoded to go on, or NULL at the end.
 */
typedef struct batch *merge_stage(void *context, struct pool *pool);

/* Returns when everything is delivered. `sink` may be NULL if no job is added. */
void pool_run(const struct pt_inputs *inputs, merge_stage *merge_rings, void *context,
              const struct staged_sink *sink);

/* The rest is for the merge stage. The pool frees the batches and the jobs. */

/* How many batches to submit ahead of need, so that no thread is idle. */
size_t pool_lookahead(const struct pool *pool);
void pool_submit(struct pool *pool, struct batch *batch);
void pool_add_job(struct pool *pool, struct build_job *job);
/* All the batch's jobs have been added. */
void pool_retire(struct pool *pool, struct batch *batch);

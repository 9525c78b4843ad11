/* Decodes batches on several threads, of which the caller's is one. */
#pragma once

#include "pt/batch.h"

struct pool;

struct pool *pool_new(const struct pt_inputs *inputs);
/* Every batch must have been awaited. */
void pool_free(struct pool *pool);

/* How many batches to submit ahead of need, so that no thread is idle. */
size_t pool_lookahead(const struct pool *pool);
void pool_submit(struct pool *pool, struct batch *batch);
/* Decodes this batch or others until this one is done. */
void pool_await(struct pool *pool, struct batch *batch);

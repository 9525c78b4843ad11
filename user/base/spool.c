#include "base/spool.h"

#include "base/alloc.h"

#include <sys/mman.h>

/* So many blocks keep their pages for good, which saves the faults at every brief delay. */
#define RESIDENT_BLOCKS 16

struct spool_block {
    struct spool_pool *pool;
    struct spool_block *next;
    uint64_t start;
    struct spool_copy copied;
};

void spool_pool_init(struct spool_pool *pool, uint64_t limit_bytes)
{
    const uint32_t count = (uint32_t)(limit_bytes / SPOOL_BLOCK_BYTES);
    void *bytes = mmap(NULL, count * SPOOL_BLOCK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *pool = (struct spool_pool){0};
    if (bytes == MAP_FAILED)
        return;
    /* Clearing a huge page would keep the CPU for milliseconds. */
    madvise(bytes, count * SPOOL_BLOCK_BYTES, MADV_NOHUGEPAGE);
    pool->blocks = xcalloc(count, sizeof(*pool->blocks));
    pool->bytes = bytes;
    pool->block_count = count;
}

void spool_pool_fini(struct spool_pool *pool)
{
    if (pool->bytes)
        munmap(pool->bytes, pool->block_count * SPOOL_BLOCK_BYTES);
    free(pool->blocks);
    *pool = (struct spool_pool){0};
}

static uint8_t *bytes_of(const struct spool_block *block)
{
    return block->pool->bytes + (size_t)(block - block->pool->blocks) * SPOOL_BLOCK_BYTES;
}

static void push(struct spool_block **stack, struct spool_block *block)
{
    block->next = __atomic_load_n(stack, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(stack, &block->next, block, true, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED)) {
    }
}

/* Only the second thread takes blocks, so the top one cannot leave and come back meanwhile. */
static struct spool_block *take_resident_block(struct spool_pool *pool)
{
    struct spool_block *block = __atomic_load_n(&pool->free_blocks, __ATOMIC_ACQUIRE);
    while (block && !__atomic_compare_exchange_n(&pool->free_blocks, &block, block->next, true,
                                                 __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE)) {
    }
    return block;
}

static struct spool_block *take_block(struct spool_pool *pool)
{
    struct spool_block *block = take_resident_block(pool);
    if (block)
        return block;
    if ((block = pool->trimmed_blocks))
        pool->trimmed_blocks = block->next;
    else if (pool->used_count < pool->block_count)
        block = &pool->blocks[pool->used_count++];
    pool->resident_count += block != NULL;
    return block;
}

static void release_block(struct spool_block *block)
{
    push(&block->pool->free_blocks, block);
}

bool spool_pool_trim(struct spool_pool *pool)
{
    struct spool_block *block =
        pool->resident_count > RESIDENT_BLOCKS ? take_resident_block(pool) : NULL;
    if (!block)
        return false;
    madvise(bytes_of(block), SPOOL_BLOCK_BYTES, MADV_DONTNEED);
    block->next = pool->trimmed_blocks;
    pool->trimmed_blocks = block;
    pool->resident_count--;
    return true;
}

static bool move_tail(const struct spool *spool, uint64_t from, uint64_t to)
{
    __u64 expected = from;
    return __atomic_compare_exchange_n(spool->tail, &expected, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

uint64_t spool_spill(struct spool *spool)
{
    const uint64_t from = __atomic_load_n(spool->tail, __ATOMIC_ACQUIRE);
    struct spool_block *block = take_block(spool->pool);
    if (!block)
        return 0;
    *block = (struct spool_block){.pool = spool->pool, .start = from};
    const struct spool_copy copied = spool->copy(spool, from, spool_head(spool), bytes_of(block));
    block->copied = copied;
    if (copied.end == from) {
        push(&spool->pool->free_blocks, block);
        return 0;
    }
    push(&spool->spilled, block);
    move_tail(spool, from, copied.end);
    return copied.end - from;
}

/* The spilled block that starts at the reader's position, or NULL. Earlier ones lost their race. */
static struct spool_block *next_spilled(struct spool *spool)
{
    for (;;) {
        if (!spool->queued) {
            struct spool_block *block =
                __atomic_exchange_n(&spool->spilled, NULL, __ATOMIC_SEQ_CST);
            for (struct spool_block *older; block; block = older) {
                older = block->next;
                block->next = spool->queued;
                spool->queued = block;
            }
        }
        struct spool_block *block = spool->queued;
        if (!block)
            return NULL;
        spool->queued = block->next;
        if (block->start == spool->position)
            return block;
        release_block(block);
    }
}

bool spool_read(struct spool *spool, uint64_t until, struct cursor *records)
{
    if (spool->lent)
        release_block(spool->lent);
    spool->lent = NULL;
    const uint64_t from = spool->position;
    if (from >= until)
        return false;
    if (spool->pool && spool->pool->before_batch)
        spool->pool->before_batch(spool->pool);

    while (!(spool->lent = next_spilled(spool))) {
        if (!spool->batch)
            spool->batch = xmalloc(SPOOL_BLOCK_BYTES);
        const struct spool_copy copied = spool->copy(spool, from, until, spool->batch);
        if (move_tail(spool, from, copied.end)) {
            spool->position = copied.end;
            *records = cursor_over(spool->batch, copied.size_bytes);
            return copied.end != from;
        }
    }
    /* The second thread may not have come to its own swap yet. */
    move_tail(spool, from, spool->lent->copied.end);
    spool->position = spool->lent->copied.end;
    *records = cursor_over(bytes_of(spool->lent), spool->lent->copied.size_bytes);
    return true;
}

void spool_fini(struct spool *spool)
{
    free(spool->batch);
    *spool = (struct spool){0};
}

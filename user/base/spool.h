/*
 * Reads a ring that the kernel writes, and lets a second thread empty that ring into memory while
 * the reader is kept from running. Neither thread ever waits for the other.
 *
 * Both copy whole records from the ring's tail, and then move the tail with a compare-and-swap. The
 * one that loses may have copied bytes that were being overwritten, and its copy is discarded. The
 * second thread queues its copy before the swap, so a reader that loses finds the records there.
 *
 * When the pool has no block left, the ring fills, and the kernel counts what it drops.
 */
#pragma once

#include "base/cursor.h"

#include <linux/types.h>

/* No record is larger. */
#define SPOOL_BLOCK_BYTES (256 * KIB)

struct spool_block;

/* The memory that spools share. It is taken from the system when it is first needed. */
struct spool_pool {
    struct spool_block *blocks;
    uint8_t *bytes;
    uint32_t block_count;
    uint32_t used_count; /* of blocks that were ever handed out */
    uint32_t resident_count;
    struct spool_block *free_blocks;    /* they keep their pages */
    struct spool_block *trimmed_blocks; /* the second thread's alone */
    /* If not NULL, the reader calls it before each batch of records. */
    void (*before_batch)(struct spool_pool *pool);
};

/* Without the address space for it, the pool has no blocks. */
void spool_pool_init(struct spool_pool *pool, uint64_t limit_bytes);
void spool_pool_fini(struct spool_pool *pool);
/* For the second thread: gives a free block's pages back to the system. False if none is spare. */
bool spool_pool_trim(struct spool_pool *pool);

struct spool_copy {
    uint64_t end;      /* the position after the last record copied */
    size_t size_bytes; /* may be 0 for records that are of no use */
};

/* Positions and sizes are in the ring's own unit, and only ever grow. */
struct spool {
    const __u64 *head;
    __u64 *tail;
    uint64_t ring_size;
    /*
     * Copies as many whole records between the positions as fit a block. Both threads call it. It
     * must stay within the ring and the block even if it reads garbage.
     */
    struct spool_copy (*copy)(struct spool *spool, uint64_t from, uint64_t until, uint8_t *block);
    struct spool_pool *pool; /* NULL if nothing is ever spilled */

    struct spool_block *spilled; /* newest first */
    /* The rest is the reader's alone. */
    uint64_t position;
    struct spool_block *queued; /* oldest first */
    struct spool_block *lent;   /* holds the last batch, if that was spilled */
    uint8_t *batch;
};

/* Spilled blocks go with their pool. */
void spool_fini(struct spool *spool);

static inline uint64_t spool_head(const struct spool *spool)
{
    return __atomic_load_n(spool->head, __ATOMIC_ACQUIRE);
}

/* How much of the ring is in use. */
static inline uint64_t spool_ring_fill(const struct spool *spool)
{
    const uint64_t head = spool_head(spool);
    return sub_or_zero(head, __atomic_load_n(spool->tail, __ATOMIC_ACQUIRE));
}

/*
 * For the reader: the next records, aligned to 8 bytes and valid until the next call. False once
 * those before `until`, a position from spool_head, have been given. Later ones may come with them.
 */
bool spool_read(struct spool *spool, uint64_t until, struct cursor *records);

/* For the second thread: moves a block's worth out of the ring. Gives how far the tail has come. */
uint64_t spool_spill(struct spool *spool);

#include "tests/support/unit.h"

#include "base/spool.h"
#include "base/threads.h"

#include <sched.h>
#include <sys/mman.h>

#define RING_WORDS 1024
#define COPY_WORDS 100

/* Each record is one word, which holds its position. */
struct ring {
    __u64 head;
    __u64 tail;
    uint64_t words[RING_WORDS];
    struct spool spool;
    struct spool_pool pool;
    uint64_t read_count;
    /* Runs once within the next copy, as if the thread that makes it were preempted there. */
    void (*interruption)(struct ring *ring);
};

static struct spool_copy copy_words(struct spool *spool, uint64_t from, uint64_t until,
                                    uint8_t *block)
{
    struct ring *ring = CONTAINER_OF(spool, struct ring, spool);
    void (*interruption)(struct ring * ring) = ring->interruption;
    if (interruption) {
        ring->interruption = NULL;
        interruption(ring);
    }
    const uint64_t count = min_u64(until - from, COPY_WORDS);
    for (uint64_t i = 0; i < count; i++)
        ((uint64_t *)(void *)block)[i] =
            __atomic_load_n(&ring->words[(from + i) % RING_WORDS], __ATOMIC_RELAXED);
    return (struct spool_copy){from + count, count * sizeof(uint64_t)};
}

static void ring_init(struct ring *ring, uint64_t block_count)
{
    *ring = (struct ring){.spool = {.head = &ring->head,
                                    .tail = &ring->tail,
                                    .ring_size = RING_WORDS,
                                    .copy = copy_words,
                                    .pool = &ring->pool}};
    spool_pool_init(&ring->pool, block_count * SPOOL_BLOCK_BYTES);
}

static void ring_fini(struct ring *ring)
{
    spool_fini(&ring->spool);
    spool_pool_fini(&ring->pool);
}

static void fill(struct ring *ring)
{
    while (spool_ring_fill(&ring->spool) < RING_WORDS) {
        __atomic_store_n(&ring->words[ring->head % RING_WORDS], ring->head, __ATOMIC_RELAXED);
        __atomic_store_n(&ring->head, ring->head + 1, __ATOMIC_RELEASE);
    }
}

static void read_in_order(struct ring *ring)
{
    const uint64_t head = spool_head(&ring->spool);
    for (struct cursor records; spool_read(&ring->spool, head, &records);)
        while (cursor_left(&records))
            assert_int_equal(cursor_u64(&records), ring->read_count++);
    assert_true(ring->read_count >= head);
}

static void spill_and_overwrite(struct ring *ring)
{
    spool_spill(&ring->spool);
    fill(ring);
}

static void read_and_overwrite(struct ring *ring)
{
    read_in_order(ring);
    fill(ring);
}

static void a_late_reader_gets_as_much_as_pool_and_ring_hold(void **state)
{
    (void)state;
    struct ring ring;
    ring_init(&ring, 50);
    for (uint64_t round = 1; round <= 3; round++) {
        do
            fill(&ring);
        while (spool_spill(&ring.spool));
        read_in_order(&ring);
        assert_int_equal(ring.read_count, round * (50 * COPY_WORDS + RING_WORDS));
    }
    ring_fini(&ring);
}

static uint32_t count_resident_blocks(const struct spool_pool *pool)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < pool->block_count; i++) {
        uint8_t first_page = 0;
        assert_int_equal(mincore(pool->bytes + i * SPOOL_BLOCK_BYTES, 1, &first_page), 0);
        count += first_page & 1;
    }
    return count;
}

static void blocks_keep_their_pages_until_trimmed(void **state)
{
    (void)state;
    struct ring ring;
    ring_init(&ring, 50);
    for (uint32_t round = 0; round < 2; round++) {
        do
            fill(&ring);
        while (spool_spill(&ring.spool));
        assert_false(spool_pool_trim(&ring.pool));
        read_in_order(&ring);
        assert_int_equal(count_resident_blocks(&ring.pool), 50);
        while (spool_pool_trim(&ring.pool)) {
        }
        assert_int_equal(count_resident_blocks(&ring.pool), 16);
    }
    ring_fini(&ring);
}

static void an_overtaken_copy_is_discarded(void **state)
{
    (void)state;
    struct ring ring;
    ring_init(&ring, 4);
    fill(&ring);
    ring.interruption = spill_and_overwrite;
    read_in_order(&ring);

    fill(&ring);
    ring.interruption = read_and_overwrite;
    spool_spill(&ring.spool);
    read_in_order(&ring);
    assert_int_equal(ring.read_count, ring.head);
    ring_fini(&ring);
}

#define RACED_WORDS 300000

static void *write_and_spill(void *context)
{
    struct ring *ring = context;
    while (ring->head < RACED_WORDS) {
        fill(ring);
        if (!spool_spill(&ring->spool))
            sched_yield();
    }
    return NULL;
}

static void two_threads_lose_and_repeat_nothing(void **state)
{
    (void)state;
    struct ring ring;
    ring_init(&ring, 64);
    pthread_t thread;
    assert_true(thread_start(&thread, write_and_spill, &ring));
    for (; ring.read_count < RACED_WORDS; sched_yield())
        read_in_order(&ring);
    pthread_join(thread, NULL);
    ring_fini(&ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_reader_gets_as_much_as_pool_and_ring_hold),
        cmocka_unit_test(blocks_keep_their_pages_until_trimmed),
        cmocka_unit_test(an_overtaken_copy_is_discarded),
        cmocka_unit_test(two_threads_lose_and_repeat_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

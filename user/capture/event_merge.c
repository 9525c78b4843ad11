/*
 * A chunk is decoded when the merge reaches its earliest time. Each of its runs, the sequences that
 * are in time order, then joins a heap, and the chunk is freed with the last of them.
 */
#include "capture/event_merge.h"

#include "capture/event_codec.h"

/* Bounds the memory that a small file can claim. Real chunks overlap by one drain of the rings. */
#define OPEN_LIMIT_BYTES (1024 * MIB)

struct open_chunk {
    struct event_batch batch;
    const struct chunk *chunk;
    size_t runs_left;
};

struct event_run {
    const struct event *next;
    const struct event *end;
    struct open_chunk *owner;
};

struct event_merge {
    VEC(const struct chunk *) waiting; /* latest first */
    VEC(struct event_run) heap;
    struct open_chunk *spent; /* its last events are with the caller; then its memory is reused */
    struct chunk_unpacker unpacker;
    uint64_t open_bytes;
    size_t failures;
};

static int compare_latest_first(const void *left, const void *right)
{
    const struct chunk *a = *(const struct chunk *const *)left;
    const struct chunk *b = *(const struct chunk *const *)right;
    return compare_u64(b->header.min_ns, a->header.min_ns);
}

struct event_merge *event_merge_new(const struct chunk *chunks, size_t count)
{
    struct event_merge *merge = xcalloc(1, sizeof(*merge));
    for (size_t i = 0; i < count; i++)
        *vec_add(&merge->waiting) = &chunks[i];
    vec_sort(&merge->waiting, compare_latest_first);
    return merge;
}

static void open_chunk_free(struct open_chunk *open)
{
    if (open)
        event_batch_fini(&open->batch);
    free(open);
}

void event_merge_free(struct event_merge *merge)
{
    if (!merge)
        return;
    vec_foreach(run, &merge->heap)
        if (--run->owner->runs_left == 0)
            open_chunk_free(run->owner);
    open_chunk_free(merge->spent);
    chunk_unpacker_fini(&merge->unpacker);
    vec_fini(&merge->waiting);
    vec_fini(&merge->heap);
    free(merge);
}

static bool comes_before(const struct event_run *a, const struct event_run *b)
{
    if (a->next->time_ns != b->next->time_ns)
        return a->next->time_ns < b->next->time_ns;
    return a->owner == b->owner ? a->next < b->next : a->owner->chunk < b->owner->chunk;
}

static void heap_push(struct event_merge *merge, struct event_run run)
{
    vec_reserve(&merge->heap, merge->heap.count + 1);
    struct event_run *heap = merge->heap.items;
    size_t index = merge->heap.count++;
    for (; index && comes_before(&run, &heap[(index - 1) / 2]); index = (index - 1) / 2)
        heap[index] = heap[(index - 1) / 2];
    heap[index] = run;
}

/* The index of the earlier child, or 0 if there is none. */
static size_t first_child(const struct event_merge *merge, size_t index)
{
    const struct event_run *heap = merge->heap.items;
    const size_t left = 2 * index + 1;
    if (left >= merge->heap.count)
        return 0;
    return left + (left + 1 < merge->heap.count && comes_before(&heap[left + 1], &heap[left]));
}

static void heap_replace_top(struct event_merge *merge, struct event_run run)
{
    struct event_run *heap = merge->heap.items;
    size_t index = 0;
    for (size_t child; (child = first_child(merge, index)) && comes_before(&heap[child], &run);
         index = child)
        heap[index] = heap[child];
    heap[index] = run;
}

static uint64_t open_size_bytes(const struct chunk *chunk)
{
    return chunk->header.count * sizeof(struct event) + chunk->header.raw_bytes;
}

static void decode(struct event_merge *merge, struct open_chunk *open)
{
    const struct chunk *chunk = open->chunk;
    if (chunk->stored && merge->open_bytes + open_size_bytes(chunk) <= OPEN_LIMIT_BYTES &&
        event_batch_decode(&open->batch, &event_schema, &chunk->header,
                           chunk_unpack(&merge->unpacker, chunk)))
        return;
    merge->failures += chunk->stored != NULL;
    event_batch_fini(&open->batch);
    *vec_add(&open->batch.events) = (struct event){
        .time_ns = chunk->header.min_ns,
        .cpu = CPU_UNKNOWN,
        .kind = EVENT_LOST,
        .lost = {.duration_ns = sub_or_zero(chunk->header.max_ns, chunk->header.min_ns),
                 .count = chunk->header.count,
                 .what = LOST_KERNEL_EVENTS},
    };
}

static void open_next(struct event_merge *merge)
{
    struct open_chunk *open = merge->spent ? merge->spent : xcalloc(1, sizeof(*open));
    merge->spent = NULL;
    open->chunk = merge->waiting.items[--merge->waiting.count];
    decode(merge, open);

    const struct event *events = open->batch.events.items;
    const size_t count = open->batch.events.count;
    for (size_t first = 0, end = 1; first < count; end++) {
        if (end < count && events[end].time_ns >= events[end - 1].time_ns)
            continue;
        heap_push(merge, (struct event_run){&events[first], &events[end], open});
        open->runs_left++;
        first = end;
    }
    if (count)
        merge->open_bytes += open_size_bytes(open->chunk);
    else
        merge->spent = open;
}

static uint64_t waiting_ns(const struct event_merge *merge)
{
    return merge->waiting.count ? (*vec_last(&merge->waiting))->header.min_ns : UINT64_MAX;
}

static void drop_top(struct event_merge *merge)
{
    struct open_chunk *owner = merge->heap.items[0].owner;
    if (--merge->heap.count)
        heap_replace_top(merge, merge->heap.items[merge->heap.count]);
    if (--owner->runs_left == 0) {
        merge->open_bytes -= open_size_bytes(owner->chunk);
        open_chunk_free(merge->spent);
        merge->spent = owner;
    }
}

size_t event_merge_next(struct event_merge *merge, const struct event **events)
{
    while (merge->waiting.count &&
           (!merge->heap.count || waiting_ns(merge) <= merge->heap.items[0].next->time_ns))
        open_next(merge);
    if (!merge->heap.count)
        return 0;

    uint64_t limit_ns = waiting_ns(merge);
    const size_t rival = first_child(merge, 0);
    if (rival)
        limit_ns = min_u64(limit_ns, merge->heap.items[rival].next->time_ns);
    struct event_run run = merge->heap.items[0];
    *events = run.next;
    do
        run.next++;
    while (run.next < run.end && run.next->time_ns < limit_ns);

    if (run.next < run.end)
        heap_replace_top(merge, run);
    else
        drop_top(merge);
    return (size_t)(run.next - *events);
}

size_t event_merge_failures(const struct event_merge *merge)
{
    return merge->failures;
}

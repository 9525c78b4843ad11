/*
 * A thread that migrates leaves its branches in several rings. Each ring is decoded at least one
 * batch ahead, and a heap hands out the earliest run of any of them. Which batches are decoded
 * early, and by whom, changes nothing about that order.
 */
#include "pt/decode.h"

#include "pt/cpu_config.h"
#include "pt/owner.h"
#include "pt/pool.h"
#include "pt/selection.h"

/* Small enough that a batch's branches fit a core's cache. */
#define BATCH_BYTES (12 * KIB)

struct ring {
    struct selection segments;
    uint64_t read_tsc; /* up to which batches have been submitted */
    bool is_read;
    struct batch *first_ahead; /* submitted, in order */
    struct batch *last_ahead;
    struct batch *batch; /* being handed out */
    size_t next_run;
    size_t number;             /* orders rings whose runs have equal times */
    struct branch_run ongoing; /* what the last segment ended in, if `has_ongoing` */
    bool has_ongoing;
};

struct ring_merger {
    const struct pt_inputs *inputs;
    struct pool *pool;
    VEC(struct ring) rings;
    VEC(struct ring *) heap;
    VEC(struct batch *) spare;
    size_t batches_ahead;
    struct pt_counts counts;
    uint64_t read_bytes;
};

static void sort_into_rings(struct ring_merger *merger)
{
    const struct pt_data *data = merger->inputs->data;
    struct map numbers = {0};
    for (size_t i = 0; i < data->pieces.count; i++) {
        const struct pt_piece *piece = &data->pieces.items[i];
        const uint64_t key = (uint64_t)piece->tid << 16 | piece->cpu;
        if (!map_get(&numbers, key)) {
            const struct ring ring = {.segments.reader.snapshot = data->setup.snapshot,
                                      .number = merger->rings.count};
            *vec_add(&merger->rings) = ring;
            map_set(&numbers, key, merger->rings.count);
        }
        struct ring *ring = &merger->rings.items[map_get(&numbers, key) - 1];
        *vec_add(&ring->segments.reader.pieces) = piece;
        merger->counts.bytes += piece->size_bytes;
    }
    map_fini(&numbers);
}

static int compare_starts(const void *left, const void *right)
{
    return compare_u64(((const struct pt_window *)left)->start_ns,
                       ((const struct pt_window *)right)->start_ns);
}

static void narrow_to_windows(struct ring_merger *merger)
{
    const struct decode_options *options = &merger->inputs->options;
    struct pt_window *windows = xcalloc(options->window_count + 1, sizeof(*windows));
    memcpy(windows, options->windows, options->window_count * sizeof(*windows));
    qsort(windows, options->window_count, sizeof(*windows), compare_starts);
    size_t count = 0;
    for (size_t i = 0; i < options->window_count; i++) {
        if (count && windows[i].start_ns <= windows[count - 1].end_ns)
            windows[count - 1].end_ns = max_u64(windows[count - 1].end_ns, windows[i].end_ns);
        else
            windows[count++] = windows[i];
    }
    vec_foreach(ring, &merger->rings)
        selection_narrow(&ring->segments, &merger->inputs->data->clock, windows, count,
                         options->margin_bytes);
    free(windows);
}

static void submit_batch(struct ring_merger *merger, struct ring *ring)
{
    const uint64_t bytes_before = ring->segments.reader.read_bytes;
    struct batch *batch = merger->spare.count ? merger->spare.items[--merger->spare.count]
                                              : xcalloc(1, sizeof(*batch));
    for (struct pt_segment segment; batch->bytes.count < BATCH_BYTES && !ring->is_read;) {
        ring->is_read = !selection_next(&ring->segments, &segment);
        if (!ring->is_read) {
            batch_add(batch, &segment);
            ring->read_tsc = segment.end_tsc;
        }
    }
    *(ring->first_ahead ? &ring->last_ahead->next_in_ring : &ring->first_ahead) = batch;
    ring->last_ahead = batch;
    merger->batches_ahead++;
    pool_submit(merger->pool, batch);
    merger->read_bytes += ring->segments.reader.read_bytes - bytes_before;
    if (ring->segments.reader.read_bytes != bytes_before)
        progress_show(merger->inputs->progress, "decoding PT", merger->read_bytes,
                      merger->counts.bytes);
}

/* The ring that has been read least far in time is the next to run dry. */
static void feed_pool(struct ring_merger *merger)
{
    while (merger->batches_ahead < pool_lookahead(merger->pool)) {
        struct ring *earliest = NULL;
        vec_foreach(ring, &merger->rings)
            if (!ring->is_read && (!earliest || ring->read_tsc < earliest->read_tsc))
                earliest = ring;
        if (!earliest)
            return;
        submit_batch(merger, earliest);
    }
}

/* User code that runs through a PSB stays with its thread, whatever the PSB's timestamp. */
static void join_segments(struct ring *ring, bool traces_kernel)
{
    const struct branch_list *list = &ring->batch->list;
    size_t first_run = 0;
    vec_foreach(part, &ring->batch->parts) {
        struct branch_run *run = first_run < part->end_run ? &list->runs.items[first_run] : NULL;
        if (ring->has_ongoing && run && run->thread != ring->ongoing.thread &&
            list->branches.items[run->first_branch].kind == BRANCH_SYNC) {
            run->thread = ring->ongoing.thread;
            run->order_ns = ring->ongoing.order_ns;
        }
        const struct branch_run *last = run ? &list->runs.items[part->end_run - 1] : NULL;
        ring->has_ongoing = last && last->thread != THREAD_NONE && part->ends_tracing &&
                            part->segment.stop_ip && !traces_kernel;
        if (ring->has_ongoing)
            ring->ongoing = *last;
        first_run = part->end_run;
    }
}

static void take_batch(struct ring_merger *merger, struct ring *ring)
{
    if (!ring->first_ahead)
        submit_batch(merger, ring);
    struct batch *batch = ring->batch = ring->first_ahead;
    ring->first_ahead = batch->next_in_ring;
    ring->next_run = 0;
    merger->batches_ahead--;
    feed_pool(merger);
    pool_await(merger->pool, batch);
    join_segments(ring, merger->inputs->data->setup.kernel);
    merger->counts.breaks += batch->counts.breaks;
    merger->counts.losses += batch->counts.losses;
    merger->counts.libipt_bytes += batch->counts.libipt_bytes;
}

/* Decodes until the ring has a run to hand out; false at its end. */
static bool refill(struct ring_merger *merger, struct ring *ring)
{
    while (!ring->batch || ring->next_run == ring->batch->list.runs.count) {
        if (ring->batch) {
            batch_clear(ring->batch);
            *vec_add(&merger->spare) = ring->batch;
            ring->batch = NULL;
        }
        if (ring->is_read && !ring->first_ahead)
            return false;
        take_batch(merger, ring);
    }
    return true;
}

static bool is_before(const struct ring *a, const struct ring *b)
{
    const uint64_t a_ns = a->batch->list.runs.items[a->next_run].order_ns;
    const uint64_t b_ns = b->batch->list.runs.items[b->next_run].order_ns;
    return a_ns != b_ns ? a_ns < b_ns : a->number < b->number;
}

static void sift_down(struct ring_merger *merger, size_t parent)
{
    struct ring **heap = merger->heap.items;
    for (size_t child; (child = 2 * parent + 1) < merger->heap.count; parent = child) {
        if (child + 1 < merger->heap.count && is_before(heap[child + 1], heap[child]))
            child++;
        if (!is_before(heap[child], heap[parent]))
            return;
        struct ring *moved = heap[parent];
        heap[parent] = heap[child];
        heap[child] = moved;
    }
}

static void hand_out(const struct model *model, struct ring *ring, const struct branch_sink *sink)
{
    const struct branch_list *list = &ring->batch->list;
    const struct branch_run *run = &list->runs.items[ring->next_run++];
    const size_t end = run == vec_last(&list->runs) ? list->branches.count : run[1].first_branch;
    if (is_target(model, run->thread))
        sink->add(sink->context, run->thread, list->branches.items + run->first_branch,
                  end - run->first_branch);
}

static void merge_rings(struct ring_merger *merger, const struct branch_sink *sink)
{
    vec_foreach(ring, &merger->rings)
        if (refill(merger, ring))
            *vec_add(&merger->heap) = ring;
    for (size_t i = merger->heap.count / 2; i--;)
        sift_down(merger, i);
    while (merger->heap.count) {
        struct ring *ring = merger->heap.items[0];
        hand_out(merger->inputs->model, ring, sink);
        if (!refill(merger, ring))
            merger->heap.items[0] = merger->heap.items[--merger->heap.count];
        sift_down(merger, 0);
    }
}

struct pt_counts pt_decode(const struct pt_inputs *inputs, const struct branch_sink *sink)
{
    cpu_config_check(&inputs->data->setup, inputs->notifier);
    struct ring_merger merger = {.inputs = inputs, .pool = pool_new(inputs)};
    sort_into_rings(&merger);
    if (inputs->options.windows)
        narrow_to_windows(&merger);
    merge_rings(&merger, sink);
    pool_free(merger.pool);
    vec_foreach(ring, &merger.rings) {
        merger.counts.skipped_bytes += ring->segments.skipped_bytes;
        selection_fini(&ring->segments);
    }
    vec_foreach(batch, &merger.spare)
        batch_free(*batch);
    vec_fini(&merger.spare);
    vec_fini(&merger.rings);
    vec_fini(&merger.heap);
    return merger.counts;
}

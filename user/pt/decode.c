/*
 * A thread that migrates leaves its branches in several rings. Each ring is decoded one batch
 * ahead, and a heap hands out the earliest run of any of them. Which batches are decoded
 * early, and by whom, changes nothing about that order.
 */
#include "pt/decode.h"

#include "pt/cpu_config.h"
#include "pt/job_maker.h"
#include "pt/owner.h"
#include "pt/selection.h"

/* Small enough that a batch's branches fit a core's cache. */
#define BATCH_BYTES (12 * KIB)

struct ring {
    struct selection segments;
    uint64_t read_tsc; /* up to which batches have been submitted */
    bool is_read;
    struct batch *first_ahead; /* submitted, in order */
    struct batch *last_ahead;
    struct batch *batch; /* being handed out; may be NULL */
    size_t next_run;
    uint64_t order_ns;         /* of that run; without a batch, no later than that of the next */
    thread_id sole_thread;     /* that a per-thread ring's last run had, else THREAD_NONE */
    size_t number;             /* orders rings whose runs have equal times */
    struct branch_run ongoing; /* what the last segment ended in, if `has_ongoing` */
    bool has_ongoing;
};

struct ring_merger {
    const struct pt_inputs *inputs;
    const struct branch_sink *sink; /* NULL if the runs are made into jobs */
    struct job_maker jobs;
    struct pool *pool;
    bool awaits_batch; /* for the ring at the top of the heap */
    VEC(struct ring) rings;
    VEC(struct ring *) heap;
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
                                      .sole_thread = THREAD_NONE,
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
    struct batch *batch = xcalloc(1, sizeof(*batch));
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
    if (ring->is_read)
        selection_fini(&ring->segments);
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

static struct batch *request_batch(struct ring_merger *merger, struct ring *ring)
{
    if (!ring->first_ahead)
        submit_batch(merger, ring);
    struct batch *batch = ring->batch = ring->first_ahead;
    ring->first_ahead = batch->next_in_ring;
    ring->next_run = 0;
    merger->batches_ahead--;
    merger->awaits_batch = true;
    feed_pool(merger);
    return batch;
}

static void accept_batch(struct ring_merger *merger, struct ring *ring)
{
    const struct batch *batch = ring->batch;
    join_segments(ring, merger->inputs->data->setup.kernel);
    merger->counts.breaks += batch->counts.breaks;
    merger->counts.losses += batch->counts.losses;
    merger->counts.libipt_bytes += batch->counts.libipt_bytes;
    merger->awaits_batch = false;
}

static bool is_before(const struct ring *a, const struct ring *b)
{
    return a->order_ns != b->order_ns ? a->order_ns < b->order_ns : a->number < b->number;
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

static void hand_out(struct ring_merger *merger, struct ring *ring)
{
    const struct branch_list *list = &ring->batch->list;
    const size_t run = ring->next_run++;
    const thread_id thread = list->runs.items[run].thread;
    if (!is_target(merger->inputs->model, thread))
        return;
    if (merger->sink) {
        merger->sink->add(merger->sink->context, thread, branch_run_first(list, run),
                          branch_run_count(list, run));
        return;
    }
    job_maker_add_run(&merger->jobs, merger->pool, ring->batch, run);
    if (ring->batch->parts.items->segment.tid)
        ring->sole_thread = thread;
}

/* The ring stays at the top of the heap if it needs another batch. */
static void move_on(struct ring_merger *merger, struct ring *ring)
{
    const struct branch_list *list = &ring->batch->list;
    if (ring->next_run < list->runs.count) {
        ring->order_ns = list->runs.items[ring->next_run].order_ns;
        sift_down(merger, 0);
        return;
    }
    job_maker_end_batch(&merger->jobs, merger->pool, ring->batch);
    pool_retire(merger->pool, ring->batch);
    ring->batch = NULL;
    if (!ring->is_read || ring->first_ahead)
        return;
    if (ring->sole_thread != THREAD_NONE)
        job_maker_end_thread(&merger->jobs, merger->pool, ring->sole_thread);
    merger->heap.items[0] = merger->heap.items[--merger->heap.count];
    sift_down(merger, 0);
}

static struct batch *merge_rings(void *context, struct pool *pool)
{
    struct ring_merger *merger = context;
    merger->pool = pool;
    while (merger->heap.count) {
        struct ring *ring = merger->heap.items[0];
        if (!ring->batch)
            return request_batch(merger, ring);
        if (merger->awaits_batch)
            accept_batch(merger, ring);
        else
            hand_out(merger, ring);
        move_on(merger, ring);
    }
    return NULL;
}

/* There may be thousands of per-thread rings, so each is left alone until its first PSB is due. */
static void find_start(const struct pt_data *data, struct ring *ring)
{
    const struct pt_piece *piece = ring->segments.reader.pieces.items[0];
    if (!piece->tid)
        return;
    struct segment_reader scout = {.snapshot = data->setup.snapshot};
    *vec_add(&scout.pieces) = piece;
    struct pt_segment first;
    if (segment_reader_next(&scout, &first) && !first.after_overwritten && first.start_tsc) {
        ring->read_tsc = first.start_tsc;
        ring->order_ns = clock_map_to_ns(&data->clock, first.start_tsc);
    }
    segment_reader_fini(&scout);
}

static struct pt_counts decode(const struct pt_inputs *inputs, const struct branch_sink *sink,
                               const struct staged_sink *staged_sink)
{
    cpu_config_check(&inputs->data->setup, inputs->notifier);
    struct ring_merger merger = {.inputs = inputs, .sink = sink};
    job_maker_init(&merger.jobs, inputs->model);
    sort_into_rings(&merger);
    if (inputs->options.windows)
        narrow_to_windows(&merger);
    vec_foreach(ring, &merger.rings) {
        find_start(inputs->data, ring);
        *vec_add(&merger.heap) = ring;
    }
    for (size_t i = merger.heap.count / 2; i--;)
        sift_down(&merger, i);
    pool_run(inputs, merge_rings, &merger, staged_sink);
    vec_foreach(ring, &merger.rings)
        merger.counts.skipped_bytes += ring->segments.skipped_bytes;
    job_maker_fini(&merger.jobs);
    vec_fini(&merger.rings);
    vec_fini(&merger.heap);
    return merger.counts;
}

struct pt_counts pt_decode(const struct pt_inputs *inputs, const struct branch_sink *sink)
{
    return decode(inputs, sink, NULL);
}

struct pt_counts pt_decode_staged(const struct pt_inputs *inputs, const struct staged_sink *sink)
{
    return decode(inputs, NULL, sink);
}

/*
 * perf copies one ring after another, and ends each pass with FINISHED_ROUND. Nothing after the end
 * of a pass is older than the newest record of the pass before it, so two passes are all that has
 * to wait. They consist of a few sorted runs, which are merged.
 *
 * A second thread walks, unpacks and sorts the records, while the caller's parses and uses them.
 */
#include "perf/file/order.h"

#include "perf/file/relay.h"
#include "trace/event.h"

/*
 * Limits on the records that wait, which a file without rounds can reach. The older half is then
 * passed on, and a record that is older still ends the reading.
 */
#define WAITING_LIMIT (8 * MIB)
#define COPIED_LIMIT_BYTES (1024 * MIB)
#define BATCH_LIMIT_BYTES MIB
/* A shorter file is read on one thread, as starting another would take longer. */
#define ALONE_LIMIT_BYTES (16 * KIB)
#define PREFETCH_RECORDS 8
#define RECENT_TASKS 1024

struct receiver {
    const struct perf_file *file;
    const struct perf_ordered_sink *sink;
    const struct progress *progress;
    uint64_t bad_records;
    const uint64_t *newest_ns; /* of the file; no longer changes once a RELAYED_CUT is sent */
    struct perf_record plain;  /* for sample_head_parse */
};

struct queue {
    struct perf_reader reader;
    const struct perf_file *file;
    struct perf_ordered_sink sink;
    struct relay *relay;
    struct relay_batch *batch;
    struct receiver *receiver; /* only where there is no second thread */
    VEC(struct relayed) waiting;
    VEC(struct relayed) spare;
    struct map last_ns_by_ring;
    uint64_t ring; /* that of the last record, whose time is not in the map yet */
    uint64_t ring_ns;
    uint64_t newest_ns;
    uint64_t complete_ns; /* every ring has been read up to here */
    bool has_ring[CPU_LIMIT];
    uint64_t forced_ns; /* records up to here were passed on early, for lack of room */
    uint64_t copied_bytes;
    uint64_t bad_records;
    uint64_t previewed[RECENT_TASKS];
};

static void deliver(struct receiver *receiver, const struct relayed *item)
{
    const struct perf_ordered_sink *sink = receiver->sink;
    if (UNLIKELY(!item->bytes)) {
        if (item->flags & RELAYED_CUT)
            sink->cut(sink->context, item->order_ns, *receiver->newest_ns);
        else
            sink->preview(sink->context, NULL);
        return;
    }
    const struct perf_file_event *event = &receiver->file->events.items[item->event];
    const struct cursor bytes = {.next = item->bytes, .end = item->bytes + item->size_bytes};
    const bool is_plain = item->flags & RELAYED_PLAIN;
    struct perf_record other;
    if (is_plain ? !sample_head_parse(&event->head, &bytes, &receiver->plain)
                 : !perf_record_parse(&event->attr, bytes, &other))
        receiver->bad_records += !(item->flags & RELAYED_PREVIEW);
    else if (UNLIKELY(item->flags & RELAYED_PREVIEW))
        sink->preview(sink->context, &receiver->plain);
    else
        sink->add(sink->context, event, is_plain ? &receiver->plain : &other, item->order_ns);
    if (item->flags & RELAYED_COPY)
        free((void *)item->bytes);
}

static void receive(struct receiver *receiver, const struct relay_batch *batch)
{
    const size_t count = batch->count;
    for (size_t i = 0; i < count; i++) {
        const struct relayed *soon = &batch->items[min_u64(i + PREFETCH_RECORDS, count - 1)];
        __builtin_prefetch(soon->bytes);
        __builtin_prefetch((const void *)((uintptr_t)soon->bytes + 64));
        __builtin_prefetch((const void *)((uintptr_t)soon->bytes + soon->size_bytes - 1));
        deliver(receiver, &batch->items[i]);
    }
    if (!batch->is_last)
        progress_show(receiver->progress, "reading events", batch->read_bytes,
                      cursor_left(&receiver->file->data));
}

static void send_batch(struct queue *queue)
{
    queue->batch->read_bytes = (uint64_t)(queue->reader.data.next - queue->file->data.next);
    if (queue->receiver)
        receive(queue->receiver, queue->batch);
    else
        queue->batch = relay_send(queue->relay);
    if (queue->batch)
        queue->batch->count = queue->batch->record_bytes = 0;
}

static ALWAYS_INLINE void pass_on(struct queue *queue, const struct relayed *item)
{
    struct relay_batch *batch = queue->batch;
    batch->items[batch->count++] = *item;
    batch->record_bytes += item->size_bytes;
    queue->copied_bytes -= item->flags & RELAYED_COPY ? item->size_bytes : 0;
    if (batch->count == RELAY_BATCH_RECORDS || batch->record_bytes >= BATCH_LIMIT_BYTES)
        send_batch(queue);
}

static size_t run_end(const struct relayed *items, size_t start, size_t count)
{
    size_t end = min_u64(start + 1, count);
    while (end < count && items[end - 1].order_ns <= items[end].order_ns)
        end++;
    return end;
}

/* Merges each two neighbouring runs, and says how many that leaves at most. */
static size_t merge_runs(const struct relayed *from, struct relayed *to, size_t count)
{
    size_t runs = 0;
    for (size_t left = 0; left < count; runs++) {
        const size_t middle = run_end(from, left, count), end = run_end(from, middle, count);
        size_t right = middle;
        while (left < middle && right < end)
            *to++ = from[from[right].order_ns < from[left].order_ns ? right++ : left++];
        to = mempcpy(to, from + left, (middle - left) * sizeof(*to));
        to = mempcpy(to, from + right, (end - right) * sizeof(*to));
        left = end;
    }
    return runs;
}

static void sort_waiting(struct queue *queue)
{
    const size_t count = queue->waiting.count;
    if (run_end(queue->waiting.items, 0, count) == count)
        return;
    vec_reserve(&queue->spare, count);
    struct relayed *from = queue->waiting.items, *to = queue->spare.items;
    for (size_t runs = SIZE_MAX; runs > 1;) {
        runs = merge_runs(from, to, count);
        struct relayed *merged = to;
        to = from;
        from = merged;
    }
    if (from != queue->waiting.items) {
        const size_t capacity = queue->spare.capacity;
        queue->spare.items = to;
        queue->spare.capacity = queue->waiting.capacity;
        queue->waiting.items = from;
        queue->waiting.capacity = capacity;
    }
}

static void release(struct queue *queue, uint64_t up_to_ns, size_t most)
{
    sort_waiting(queue);
    const size_t count = min_u64(vec_count_up_to(&queue->waiting, order_ns, up_to_ns), most);
    if (!count)
        return;
    struct relayed *items = queue->waiting.items;
    for (size_t i = 0; i < count; i++)
        pass_on(queue, &items[i]);
    queue->waiting.count -= count;
    memmove(items, items + count, queue->waiting.count * sizeof(*items));
}

static void make_room(struct queue *queue)
{
    const size_t half = (queue->waiting.count + 1) / 2;
    sort_waiting(queue);
    queue->forced_ns = queue->waiting.items[half - 1].order_ns;
    release(queue, UINT64_MAX, half);
}

/* Notes the time of a ring's newest record, and gives that of the one before. */
static uint64_t pass_time(struct queue *queue, uint64_t ring, uint64_t time_ns)
{
    if (UNLIKELY(ring != queue->ring)) {
        map_set(&queue->last_ns_by_ring, queue->ring, queue->ring_ns);
        queue->ring = ring;
        queue->ring_ns = map_get(&queue->last_ns_by_ring, ring);
    }
    const uint64_t before_ns = queue->ring_ns;
    queue->ring_ns = time_ns;
    return before_ns;
}

/* With an `order_ns` of 0 it is passed on at once. */
static ALWAYS_INLINE void enqueue(struct queue *queue, const struct perf_file_event *event,
                                  const struct perf_file_record *record, uint64_t order_ns,
                                  uint8_t flags)
{
    struct relayed *item = vec_add(&queue->waiting);
    item->order_ns = order_ns == UINT64_MAX ? 0 : order_ns;
    item->bytes = record->bytes.next;
    item->event = (uint32_t)(event - queue->file->events.items);
    item->size_bytes = (uint16_t)cursor_left(&record->bytes);
    item->flags = flags;
    if (queue->reader.is_unpacked) {
        item->bytes = memcpy(xmalloc(item->size_bytes), item->bytes, item->size_bytes);
        item->flags |= RELAYED_COPY;
        queue->copied_bytes += item->size_bytes;
    }
    if (UNLIKELY(!item->order_ns)) {
        queue->waiting.count--;
        pass_on(queue, item);
        return;
    }
    queue->newest_ns = max_u64(queue->newest_ns, order_ns);
    /* A loss is dated back to its start, so it may precede records that were passed on. */
    if (UNLIKELY(order_ns < queue->forced_ns) && record->type != PERF_RECORD_LOST)
        perf_reader_stop(&queue->reader, PERF_READ_UNSORTED);
    if (queue->waiting.count >= WAITING_LIMIT || queue->copied_bytes >= COPIED_LIMIT_BYTES)
        make_room(queue);
}

static bool is_of_new_task(struct queue *queue, const struct sample_head *head,
                           const struct cursor *sample)
{
    /* common_pid follows the payload's size, type and flags. */
    const uint32_t root_tid = (uint32_t)sample_head_word(sample, (uint8_t)(head->end + 8));
    const uint64_t ids = (sample_head_word(sample, head->task) & ~(uint64_t)UINT32_MAX) | root_tid;
    uint64_t *known = &queue->previewed[root_tid % RECENT_TASKS];
    if (LIKELY(*known == ids))
        return false;
    *known = ids;
    return true;
}

static void add_sample(struct queue *queue, const struct perf_file_record *record)
{
    const struct perf_file_event *event = perf_file_event_of_sample(queue->file, &record->bytes);
    if (UNLIKELY(!event)) {
        queue->bad_records++;
        return;
    }
    const struct sample_head *head = &event->head;
    const uint64_t time_ns = sample_head_word(&record->bytes, head->time);
    const uint64_t ring = sample_head_word(&record->bytes, head->cpu ? head->cpu : head->id);
    pass_time(queue, (uint32_t)ring, time_ns);
    if (queue->sink.preview && event->attr.type == PERF_TYPE_TRACEPOINT && head->is_plain &&
        is_of_new_task(queue, head, &record->bytes))
        enqueue(queue, event, record, 0, RELAYED_PLAIN | RELAYED_PREVIEW);
    if (!queue->sink.skips || !queue->sink.skips[event - queue->file->events.items])
        enqueue(queue, event, record, time_ns, head->is_plain ? RELAYED_PLAIN : 0);
}

/* A loss is reported when its ring has room again, and began after that ring's last record. */
static void add_sideband(struct queue *queue, const struct perf_file_record *record)
{
    const struct perf_file_event *event = perf_file_event_of(queue->file, record->bytes);
    struct perf_record parsed;
    if (!perf_record_parse(&event->attr, record->bytes, &parsed)) {
        queue->bad_records++;
        return;
    }
    const struct perf_origin *origin = &parsed.origin;
    const uint32_t ring = event->head.cpu ? origin->cpu : (uint32_t)origin->id;
    const uint64_t before_ns = origin->time_ns ? pass_time(queue, ring, origin->time_ns) : 0;
    const bool is_loss = record->type == PERF_RECORD_LOST && before_ns;
    enqueue(queue, event, record, is_loss ? min_u64(before_ns, origin->time_ns) : origin->time_ns,
            0);
}

/* The index of ids names every CPU that was recorded, also one whose records are all cut off. */
static void note_rings(struct queue *queue, struct cursor index)
{
    for (uint64_t left = cursor_u64(&index); left && cursor_left(&index); left--) {
        cursor_bytes(&index, 2 * sizeof(uint64_t)); /* the id, and the ring's number */
        const uint64_t cpu = cursor_u64(&index);
        cursor_u64(&index); /* the thread */
        if (!index.failed && cpu < CPU_LIMIT)
            queue->has_ring[cpu] = true;
    }
}

/* perf copies the rings by CPU, so a file that ends within a pass lacks the end of the later ones.
 */
static void add_cut(struct queue *queue)
{
    if (!queue->file->events.items->head.cpu)
        return;
    map_set(&queue->last_ns_by_ring, queue->ring, queue->ring_ns);
    uint64_t cut_ns = queue->newest_ns;
    for (uint64_t cpu = queue->ring; cpu < CPU_LIMIT; cpu++) {
        const uint64_t last_ns = map_get(&queue->last_ns_by_ring, cpu);
        if (last_ns || queue->has_ring[cpu])
            cut_ns = min_u64(cut_ns, max_u64(last_ns, queue->complete_ns));
    }
    if (cut_ns < queue->newest_ns)
        *vec_add(&queue->waiting) = (struct relayed){.order_ns = cut_ns, .flags = RELAYED_CUT};
}

static void *read_all(void *argument)
{
    struct queue *queue = argument;
    uint64_t settled_ns = 0;
    bool is_within_pass = false;
    for (struct perf_file_record record; perf_reader_next(&queue->reader, &record);) {
        if (LIKELY(record.type == PERF_RECORD_SAMPLE)) {
            add_sample(queue, &record);
            is_within_pass = true;
        } else if (record.type < PERF_RECORD_FIRST_TOOL_TYPE) {
            add_sideband(queue, &record);
            /* perf adds its totals of losses after the last pass. */
            is_within_pass |= record.type != PERF_RECORD_LOST_SAMPLES;
        } else if (record.type == PERF_TOOL_FINISHED_ROUND) {
            release(queue, settled_ns, SIZE_MAX);
            is_within_pass = false;
            queue->complete_ns = settled_ns;
            settled_ns = queue->newest_ns;
        } else if (record.type == PERF_TOOL_ID_INDEX) {
            note_rings(queue, perf_file_record_body(&record));
        }
    }
    if (queue->sink.cut && queue->reader.end != PERF_READ_WHOLE && is_within_pass)
        add_cut(queue);
    if (queue->sink.preview)
        pass_on(queue, &(struct relayed){.flags = RELAYED_PREVIEW});
    release(queue, UINT64_MAX, SIZE_MAX);
    queue->batch->is_last = true;
    send_batch(queue);
    return NULL;
}

static void receive_all(struct receiver *receiver, struct relay *relay)
{
    const struct relay_batch *batch = NULL;
    do {
        batch = relay_receive(relay, batch != NULL);
        receive(receiver, batch);
    } while (!batch->is_last);
}

uint64_t perf_read_in_order(struct perf_reader *reader, const struct perf_ordered_sink *sink,
                            const struct progress *progress)
{
    struct receiver receiver = {.file = reader->file, .sink = sink, .progress = progress};
    struct relay *relay = cursor_left(&reader->data) > ALONE_LIMIT_BYTES ? relay_new() : NULL;
    /* On the heap, to avoid false sharing with this thread's stack. */
    struct queue *queue = xmalloc(sizeof(*queue));
    *queue = (struct queue){.reader = *reader,
                            .file = reader->file,
                            .sink = *sink,
                            .relay = relay,
                            .batch = relay ? relay->batches : NULL};
    receiver.newest_ns = &queue->newest_ns;
    pthread_t thread;
    if (relay && pthread_create(&thread, NULL, read_all, queue) == 0) {
        receive_all(&receiver, relay);
        pthread_join(thread, NULL);
    } else {
        struct relay_batch *batch = xcalloc(1, sizeof(*batch));
        queue->batch = batch;
        queue->receiver = &receiver;
        read_all(queue);
        free(batch);
    }
    *reader = queue->reader;
    const uint64_t bad_records = queue->bad_records + receiver.bad_records;
    vec_fini(&queue->waiting);
    vec_fini(&queue->spare);
    map_fini(&queue->last_ns_by_ring);
    free(queue);
    relay_free(relay);
    return bad_records;
}

/*
 * A record is the kind, the flags, the tid if it has changed, the target's number, and the
 * distances of the time and the two addresses from those before them.
 */
#include "input/import/branch_store.h"

#include "base/cursor.h"

#define NEW_TID 0x80 /* in the kind */
#define RECORD_MAX_BYTES (2 + 5 * VARINT_MAX_BYTES)
#define BATCH_BRANCHES 512

static uint8_t *put_distance(uint8_t *out, uint64_t from, uint64_t to)
{
    const uint64_t distance = to - from;
    return put_varint(out, distance << 1 ^ -(distance >> 63));
}

static uint64_t read_distance(struct cursor *bytes, uint64_t from)
{
    const uint64_t folded = cursor_varint(bytes);
    return from + (folded >> 1 ^ -(folded & 1));
}

/* 0 for NULL. */
static uint64_t number_of(struct branch_store *store, const void *target)
{
    const uint64_t number = map_get(&store->target_numbers, (uintptr_t)target);
    if (number || !target)
        return number;
    *vec_add(&store->targets) = target;
    map_set(&store->target_numbers, (uintptr_t)target, store->targets.count);
    return store->targets.count;
}

void branch_store_add(struct branch_store *store, uint32_t tid, const struct branch *branch)
{
    uint8_t *out = buffer_room(&store->bytes, RECORD_MAX_BYTES);
    *out++ = branch->kind | (tid != store->last_tid ? NEW_TID : 0);
    *out++ = branch->flags;
    if (tid != store->last_tid)
        out = put_varint(out, tid);
    out = put_distance(out, store->last.time_ns, branch->time_ns);
    store->last.time_ns = branch->time_ns;
    store->last_tid = tid;
    if (branch->kind != BRANCH_TIME) {
        out = put_varint(out, number_of(store, branch->kind == BRANCH_GAP
                                                   ? (const void *)branch->reason
                                                   : (const void *)branch->function));
        out = put_distance(out, store->last.to, branch->from);
        out = put_distance(out, branch->from, branch->to);
        store->last.to = branch->to;
    }
    store->bytes.count = (size_t)(out - store->bytes.items);
}

struct branch_replay {
    const struct branch_store *store;
    struct cursor bytes;
    uint32_t tid;
    uint64_t time_ns;
    uint64_t address;
};

static struct branch read_branch(struct branch_replay *replay)
{
    struct cursor *bytes = &replay->bytes;
    const uint8_t kind = cursor_u8(bytes);
    struct branch branch = {.kind = kind & (NEW_TID - 1), .flags = cursor_u8(bytes)};
    if (kind & NEW_TID)
        replay->tid = (uint32_t)cursor_varint(bytes);
    branch.time_ns = replay->time_ns = read_distance(bytes, replay->time_ns);
    if (branch.kind == BRANCH_TIME)
        return branch;
    const uint64_t number = cursor_varint(bytes);
    const void *target = number ? replay->store->targets.items[number - 1] : NULL;
    if (branch.kind == BRANCH_GAP)
        branch.reason = target;
    else
        branch.function = target;
    branch.from = read_distance(bytes, replay->address);
    branch.to = replay->address = read_distance(bytes, branch.from);
    return branch;
}

void branch_store_replay(const void *context, const struct model *model,
                         const struct branch_sink *sink)
{
    const struct branch_store *store = context;
    struct branch_replay replay = {store, cursor_over(store->bytes.items, store->bytes.count), 0, 0,
                                   0};
    struct branch batch[BATCH_BRANCHES];
    while (cursor_left(&replay.bytes)) {
        size_t count = 0;
        do
            batch[count++] = read_branch(&replay);
        while (count < BATCH_BRANCHES && cursor_left(&replay.bytes) &&
               !(*replay.bytes.next & NEW_TID));
        const thread_id thread = model_find_thread(model, replay.tid, batch[0].time_ns);
        if (thread != THREAD_NONE && model->threads.items[thread].is_target)
            sink->add(sink->context, thread, batch, count);
    }
}

void branch_store_fini(struct branch_store *store)
{
    vec_fini(&store->bytes);
    vec_fini(&store->targets);
    map_fini(&store->target_numbers);
}

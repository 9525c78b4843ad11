/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Writes records to the per-CPU rings; records.h explains the scheme. */
#pragma once

#include "bpf/kernel/cpu_state.h"
#include "bpf/lib/message_ring.h"

/* The rings' segments. Sized and filled by the loader; see user/record/kernel/ring_pieces.h. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(map_flags, BPF_F_MMAPABLE);
            __uint(max_entries, PIECE_SEGMENTS);
            __uint(key_size, sizeof(__u32));
            __uint(value_size, sizeof(struct ring_segment));
        });
} ring_pieces __weak SEC(".maps");

/* A record being written. */
struct ring_slot {
    struct cpu_ring *ring;
    __u64 time_ns;
};

/* Wakes the reader early. It normally runs on a timer, as each wake-up adds several events. */
static __always_inline void ring_doorbell(void)
{
    struct message_head message = {.kind = MESSAGE_DOORBELL};
    bpf_ringbuf_output(&messages, &message, sizeof(message), BPF_RB_FORCE_WAKEUP);
}

static __always_inline __u64 *cpu_ring_next_words(const struct cpu_ring *ring)
{
    const __u64 position = ring->head_words & (ring->size_words - 1);
    const __u32 index = ring->first_segment + position / SEGMENT_WORDS;
    const __u32 piece_index = index / PIECE_SEGMENTS;
    const __u32 index_in_piece = index % PIECE_SEGMENTS;
    void *piece = bpf_map_lookup_elem(&ring_pieces, &piece_index);
    struct ring_segment *segment = piece ? bpf_map_lookup_elem(piece, &index_in_piece) : NULL;
    if (!segment)
        return NULL;
    barrier_var(segment); /* else clang may add to it before the test, which the verifier refuses */
    return &segment->words[position % SEGMENT_WORDS];
}

static __always_inline void cpu_ring_publish(const struct ring_slot *slot, __u64 *record,
                                             enum record_kind kind, __u64 words)
{
    struct cpu_ring *ring = slot->ring;
    const __u64 head_words = ring->head_words;
    *record = slot->time_ns << STAMP_TIME_SHIFT | words << STAMP_WORDS_SHIFT | kind;
    barrier(); /* x86 keeps stores in order */
    ring->head_words = head_words + words;
    if ((head_words ^ (head_words + words)) >= ring->size_words / 4 &&
        head_words - ring->tail_words >= ring->size_words / 8)
        ring_doorbell();
}

static __always_inline void cpu_ring_report_loss(const struct ring_slot *slot)
{
    struct record_lost *lost = (struct record_lost *)cpu_ring_next_words(slot->ring);
    if (!lost)
        return;
    lost->since_ns = slot->ring->lost_since_ns;
    lost->count = slot->ring->lost_count;
    slot->ring->lost_count = 0;
    cpu_ring_publish(slot, &lost->stamp, RECORD_LOST, RECORD_WORDS(*lost));
}

static __always_inline struct cpu_ring *cpu_ring_take(struct cpu_state *cpu)
{
#pragma unroll
    for (__u32 i = 0; i < RINGS_PER_CPU; i++) {
        if (!cpu->rings[i].busy) {
            cpu->rings[i].busy = 1;
            barrier();
            return &cpu->rings[i];
        }
    }
    return NULL;
}

/*
 * Reserves room for any one record, to be passed to record_submit, and sets the slot's time. If
 * there is no room, returns NULL and counts `events` as lost (0 for a record that will be sent
 * again). The loss then begins at `since_ns`, or now if that is 0.
 */
static __always_inline void *record_reserve_counting(struct cpu_state *cpu, struct ring_slot *slot,
                                                     __u64 events, __u64 since_ns)
{
    struct cpu_ring *ring = cpu_ring_take(cpu);
    slot->time_ns = bpf_ktime_get_ns();
    if (!ring) {
        if (events) /* clang turns adding 0 into an atomic "or", which needs Linux 5.12 */
            __sync_fetch_and_add(&cpu->no_ring_count, events);
        return NULL;
    }
    slot->ring = ring;

    /* The margin keeps the writer out of the segment being read, spare words included. */
    __u64 *words = NULL;
    if (ring->head_words - ring->tail_words < ring->size_words - 2 * SEGMENT_WORDS) {
        if (ring->lost_count)
            cpu_ring_report_loss(slot);
        words = cpu_ring_next_words(ring);
    }
    if (!words) {
        if (!ring->lost_count)
            ring->lost_since_ns = slot->time_ns;
        if (since_ns && since_ns < ring->lost_since_ns)
            ring->lost_since_ns = since_ns;
        ring->lost_count += events;
        barrier();
        ring->busy = 0;
    }
    return words;
}

static __always_inline void *record_reserve(struct cpu_state *cpu, struct ring_slot *slot)
{
    return record_reserve_counting(cpu, slot, 1, 0);
}

/*
 * For a record that explains the time since `since_ns`. Without it the scheduler events of that
 * time would suggest another cause, so its loss covers them too.
 */
static __always_inline void *record_reserve_evidence(struct cpu_state *cpu, struct ring_slot *slot,
                                                     __u64 since_ns)
{
    return record_reserve_counting(cpu, slot, 1, since_ns);
}

static __always_inline void record_submit(const struct ring_slot *slot, void *record,
                                          enum record_kind kind, __u64 words)
{
    cpu_ring_publish(slot, record, kind, words);
    barrier();
    slot->ring->busy = 0;
}

#define SMALL_RECORD_WORDS 4

/* One copy of the writing code for all rare, small records, which spares the verifier the others.
 */
VERIFIED_ONCE int send_small_record(__u32 words_and_kind, __u64 since_ns, __u64 first, __u64 second,
                                    __u64 third)
{
    struct cpu_state *cpu = own_cpu_state();
    struct ring_slot slot;
    __u64 *record = cpu ? record_reserve_evidence(cpu, &slot, since_ns) : NULL;
    if (!record)
        return 0;
    record[1] = first;
    record[2] = second;
    record[3] = third;
    record_submit(&slot, record, (__u8)words_and_kind, words_and_kind >> STAMP_WORDS_SHIFT);
    return 0;
}

/* Sends a record of `type`, which the other arguments initialise. See record_reserve_evidence. */
#define SEND_EVIDENCE(kind, since_ns, type, ...)                                      \
    ({                                                                                \
        _Static_assert(RECORD_WORDS(type) <= SMALL_RECORD_WORDS, "it fits");          \
        union {                                                                       \
            __u64 words[SMALL_RECORD_WORDS];                                          \
            type record;                                                              \
        } packed = {{0}};                                                             \
        packed.record = (type){__VA_ARGS__};                                          \
        send_small_record(RECORD_WORDS(type) << STAMP_WORDS_SHIFT | (kind), since_ns, \
                          packed.words[1], packed.words[2], packed.words[3]);         \
    })

static __always_inline int send_moment(__u32 kind, __u32 tid, __u64 at_ns)
{
    return SEND_EVIDENCE(kind, at_ns, struct record_moment, .tid = tid, .at_ns = at_ns);
}

/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Writing a record to a lane; records.h explains the scheme. */
#pragma once

#include "bpf/lib/common.h"

/* Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct segment);
} segments __weak SEC(".maps");

/* A record being written. */
struct slot {
    struct lane *lane;
    __u64 time_ns;
};

/* The reader otherwise comes by timer, since waking it is itself several events. */
static __always_inline void ring_doorbell(void)
{
    struct message_head message = {.kind = MESSAGE_DOORBELL};
    bpf_ringbuf_output(&messages, &message, sizeof(message), BPF_RB_FORCE_WAKEUP);
}

static __always_inline __u64 *lane_next_words(const struct lane *lane)
{
    const __u64 position = lane->head_words & (lane->size_words - 1);
    const __u32 index = lane->first_segment + position / SEGMENT_WORDS;
    struct segment *segment = bpf_map_lookup_elem(&segments, &index);
    if (!segment)
        return NULL;
    barrier_var(segment); /* else clang may add to it before the test, which the verifier refuses */
    return &segment->words[position % SEGMENT_WORDS];
}

static __always_inline void lane_publish(const struct slot *slot, __u64 *record,
                                         enum record_kind kind, __u64 words)
{
    struct lane *lane = slot->lane;
    const __u64 head_words = lane->head_words;
    *record = slot->time_ns << STAMP_TIME_SHIFT | words << STAMP_WORDS_SHIFT | kind;
    barrier(); /* x86 keeps stores in order */
    lane->head_words = head_words + words;
    if ((head_words ^ (head_words + words)) >= lane->size_words / 4 &&
        head_words - lane->tail_words >= lane->size_words / 8)
        ring_doorbell();
}

static __always_inline void lane_report_loss(const struct slot *slot)
{
    struct record_lost *lost = (struct record_lost *)lane_next_words(slot->lane);
    if (!lost)
        return;
    lost->since_ns = slot->lane->lost_since_ns;
    lost->count = slot->lane->lost_count;
    slot->lane->lost_count = 0;
    lane_publish(slot, &lost->stamp, RECORD_LOST, RECORD_WORDS(*lost));
}

static __always_inline struct lane *lane_take(struct cpu_state *cpu)
{
#pragma unroll
    for (__u32 i = 0; i < LANES_PER_CPU; i++) {
        if (!cpu->lanes[i].busy) {
            cpu->lanes[i].busy = 1;
            barrier();
            return &cpu->lanes[i];
        }
    }
    return NULL;
}

/*
 * Room for any one record, to be passed to record_submit. Where there is none, gives NULL and
 * counts `events` as lost: 0 for a record that will be sent again. Sets the time either way.
 */
static __always_inline void *record_reserve_counting(struct cpu_state *cpu, struct slot *slot,
                                                     __u64 events)
{
    struct lane *lane = lane_take(cpu);
    slot->time_ns = bpf_ktime_get_ns();
    if (!lane) {
        if (events) /* clang turns adding 0 into an atomic "or", which needs Linux 5.12 */
            __sync_fetch_and_add(&cpu->no_lane_count, events);
        return NULL;
    }
    slot->lane = lane;

    /* The margin keeps the writer out of the segment being read, spare words included. */
    __u64 *words = NULL;
    if (lane->head_words - lane->tail_words < lane->size_words - 2 * SEGMENT_WORDS) {
        if (lane->lost_count)
            lane_report_loss(slot);
        words = lane_next_words(lane);
    }
    if (!words) {
        if (!lane->lost_count)
            lane->lost_since_ns = slot->time_ns;
        lane->lost_count += events;
        barrier();
        lane->busy = 0;
    }
    return words;
}

static __always_inline void *record_reserve(struct cpu_state *cpu, struct slot *slot)
{
    return record_reserve_counting(cpu, slot, 1);
}

static __always_inline void record_submit(const struct slot *slot, void *record,
                                          enum record_kind kind, __u64 words)
{
    lane_publish(slot, record, kind, words);
    barrier();
    slot->lane->busy = 0;
}

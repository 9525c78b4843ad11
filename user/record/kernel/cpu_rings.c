#include "record/kernel/cpu_rings.h"

#include "record/kernel/records.h"

#define SEGMENT_BYTES (SEGMENT_WORDS * sizeof(uint64_t))
#define MIN_RING_SEGMENTS 4
/* How often a busy ring is given its space back during one drain. */
#define RELEASE_WORDS (32 * SEGMENT_WORDS)

/* A CPU's later rings are smaller: only a program that interrupts another writes to them. */
static uint32_t cpu_ring_segments(uint32_t ring, uint64_t ring_bytes)
{
    return (uint32_t)max_u64((ring_bytes / SEGMENT_BYTES) >> (3 * ring), MIN_RING_SEGMENTS);
}

uint32_t cpu_rings_segment_count(uint32_t cpu_count, uint64_t ring_bytes)
{
    uint32_t per_cpu = 0;
    for (uint32_t ring = 0; ring < RINGS_PER_CPU; ring++)
        per_cpu += cpu_ring_segments(ring, ring_bytes);
    return per_cpu * cpu_count;
}

void cpu_rings_lay_out(const struct cpu_rings *rings, uint64_t ring_bytes)
{
    uint32_t next_segment = 0;
    for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++) {
        for (uint32_t i = 0; i < RINGS_PER_CPU; i++) {
            struct cpu_ring *ring = &rings->cpus[cpu].rings[i];
            ring->first_segment = next_segment;
            ring->size_words = (uint64_t)cpu_ring_segments(i, ring_bytes) * SEGMENT_WORDS;
            next_segment += cpu_ring_segments(i, ring_bytes);
        }
    }
}

void report_lost_events(const struct event_sink *sink, uint16_t cpu, uint64_t since_ns,
                        uint64_t until_ns, uint64_t count)
{
    const struct event event = {
        .time_ns = since_ns,
        .cpu = cpu,
        .kind = EVENT_LOST,
        .lost = {sub_or_zero(until_ns, since_ns), count, LOST_KERNEL_EVENTS},
    };
    if (count)
        sink->add(sink->context, &event);
}

/* What is needed to decode a ring's records, also long after they were copied. */
struct ring_reading {
    uint64_t now_ns;
    int64_t clock_offset_ns;
    uint64_t cpu;
};

/* The time with the stamp's low bits that is nearest to now. */
static uint64_t stamp_time_ns(const struct ring_reading *reading, uint64_t stamp)
{
    const uint64_t kernel_now_ns = reading->now_ns - (uint64_t)reading->clock_offset_ns;
    const uint64_t time_bits = stamp >> STAMP_TIME_SHIFT << STAMP_TIME_SHIFT;
    const int64_t ahead = (int64_t)(time_bits - (kernel_now_ns << STAMP_TIME_SHIFT));
    return reading->now_ns + (uint64_t)(ahead >> STAMP_TIME_SHIFT);
}

static uint64_t record_words(const __u64 *record)
{
    return max_u64((uint8_t)(*record >> STAMP_WORDS_SHIFT), 1);
}

static inline void pass_on(const struct ring_reading *reading, const __u64 *record,
                           const struct event_sink *sink)
{
    struct event event = {.time_ns = stamp_time_ns(reading, *record),
                          .cpu = (uint16_t)reading->cpu};
    if (kernel_record_decode(record, &event)) {
        sink->add(sink->context, &event);
    } else if ((uint8_t)*record == RECORD_LOST) {
        const struct record_lost *lost = (const void *)record;
        report_lost_events(sink, event.cpu, lost->since_ns + (uint64_t)reading->clock_offset_ns,
                           event.time_ns, lost->count);
    }
}

static const __u64 *record_at(const struct cpu_rings *rings, const struct cpu_ring *ring,
                              uint64_t position)
{
    const uint64_t segment = (position & (ring->size_words - 1)) / SEGMENT_WORDS;
    return &rings->segments[ring->first_segment + segment].words[position % SEGMENT_WORDS];
}

static void drain_ring(const struct cpu_rings *rings, const struct ring_reading *reading,
                       struct cpu_ring *ring, const struct event_sink *sink)
{
    const struct cpu_ring layout = *ring;
    const uint64_t head = __atomic_load_n(&ring->head_words, __ATOMIC_ACQUIRE);
    for (uint64_t tail = ring->tail_words; tail < head;) {
        for (const uint64_t stop = min_u64(head, tail + RELEASE_WORDS); tail < stop;) {
            const __u64 *record = record_at(rings, &layout, tail);
            pass_on(reading, record, sink);
            tail += record_words(record);
        }
        __atomic_store_n(&ring->tail_words, tail, __ATOMIC_RELEASE);
    }
}

void cpu_rings_drain(const struct cpu_rings *rings, uint64_t now_ns, const struct event_sink *sink)
{
    for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++) {
        const struct ring_reading reading = {now_ns, rings->clock_offset_ns, cpu};
        for (uint32_t i = 0; i < RINGS_PER_CPU; i++)
            drain_ring(rings, &reading, &rings->cpus[cpu].rings[i], sink);
    }
}

/* `bytes` are a struct ring_reading, and then records. */
static void expand(const uint8_t *bytes, size_t size_bytes, const struct event_sink *sink)
{
    const struct ring_reading *reading = (const void *)bytes;
    const __u64 *end = (const void *)(bytes + size_bytes);
    for (const __u64 *record = (const void *)(reading + 1); record < end;
         record += record_words(record))
        pass_on(reading, record, sink);
}

static void note_task(void *history, const struct event *event)
{
    capture_note_task(history, event);
}

static void defer_ring(const struct cpu_rings *rings, const struct ring_reading *reading,
                       struct cpu_ring *ring, struct capture_writer *history,
                       struct buffer *scratch)
{
    const uint64_t head = __atomic_load_n(&ring->head_words, __ATOMIC_ACQUIRE);
    for (uint64_t tail = ring->tail_words; tail < head;) {
        scratch->count = 0;
        buffer_bytes(scratch, reading, sizeof(*reading));
        for (const uint64_t stop = min_u64(head, tail + RELEASE_WORDS); tail < stop;) {
            const __u64 *first = record_at(rings, ring, tail);
            const __u64 *record = first;
            const __u64 *end = first + min_u64(stop - tail, SEGMENT_WORDS - tail % SEGMENT_WORDS);
            for (; record < end; record += record_words(record))
                if (UNLIKELY(kernel_record_is_about_a_task(record)))
                    pass_on(reading, record, &(struct event_sink){note_task, history});
            buffer_bytes(scratch, first, (size_t)(record - first) * sizeof(*record));
            tail += (uint64_t)(record - first);
        }
        __atomic_store_n(&ring->tail_words, tail, __ATOMIC_RELEASE);
        capture_add_deferred(history, scratch, expand);
    }
}

void cpu_rings_defer(const struct cpu_rings *rings, uint64_t now_ns, struct capture_writer *history,
                     struct buffer *scratch)
{
    for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++) {
        const struct ring_reading reading = {now_ns, rings->clock_offset_ns, cpu};
        for (uint32_t i = 0; i < RINGS_PER_CPU; i++)
            defer_ring(rings, &reading, &rings->cpus[cpu].rings[i], history, scratch);
    }
}

void cpu_rings_drain_last_losses(const struct cpu_rings *rings, uint64_t end_ns,
                                 const struct event_sink *sink)
{
    for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++) {
        for (uint32_t i = 0; i < RINGS_PER_CPU; i++) {
            const struct cpu_ring *ring = &rings->cpus[cpu].rings[i];
            report_lost_events(sink, (uint16_t)cpu,
                               ring->lost_since_ns + (uint64_t)rings->clock_offset_ns, end_ns,
                               ring->lost_count);
        }
    }
}

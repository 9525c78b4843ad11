#include "record/kernel/cpu_rings.h"

#include "record/kernel/records.h"
#include "record/source/copier.h"

#define SEGMENT_BYTES (SEGMENT_WORDS * sizeof(uint64_t))
#define MIN_RING_SEGMENTS 4
#define OFFLINE_TOTAL_BYTES (16 * MIB) /* for the first rings of all offline CPUs */

struct ring_reader {
    struct spool spool; /* in words */
    const struct ring_segment *segments;
};

/* A CPU's later rings are smaller: only a program that interrupts another writes to them. */
static uint32_t cpu_ring_segments(uint32_t ring, uint64_t ring_bytes)
{
    return (uint32_t)max_u64((ring_bytes / SEGMENT_BYTES) >> (3 * ring), MIN_RING_SEGMENTS);
}

static uint64_t planned_ring_bytes(const struct ring_plan *plan, uint32_t cpu_count, uint32_t cpu)
{
    vec_foreach(online, &plan->online_cpus)
        if (*online == cpu)
            return plan->ring_bytes;
    uint64_t ring_bytes = plan->ring_bytes;
    while (ring_bytes * sub_or_zero(cpu_count, plan->online_cpus.count) > OFFLINE_TOTAL_BYTES)
        ring_bytes /= 2;
    return ring_bytes;
}

uint32_t cpu_rings_segment_count(uint32_t cpu_count, const struct ring_plan *plan)
{
    uint32_t count = 0;
    for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
        for (uint32_t ring = 0; ring < RINGS_PER_CPU; ring++)
            count += cpu_ring_segments(ring, planned_ring_bytes(plan, cpu_count, cpu));
    return count;
}

static uint64_t record_words(const __u64 *record)
{
    return min_u64(max_u64((uint8_t)(*record >> STAMP_WORDS_SHIFT), 1), RECORD_MAX_WORDS);
}

static struct spool_copy copy_records(struct spool *spool, uint64_t from, uint64_t until,
                                      uint8_t *block)
{
    const struct ring_segment *segments = CONTAINER_OF(spool, struct ring_reader, spool)->segments;
    struct spool_copy copied = {.end = from};
    while (copied.end < until && copied.size_bytes + sizeof(*segments) <= SPOOL_BLOCK_BYTES) {
        const uint64_t index = (copied.end & (spool->ring_size - 1)) / SEGMENT_WORDS;
        const uint64_t offset = copied.end % SEGMENT_WORDS;
        const __u64 *first = &segments[index].words[offset];
        const uint64_t starts_before = min_u64(until - copied.end, SEGMENT_WORDS - offset);
        uint64_t words = 0;
        while (words < starts_before)
            words += record_words(first + words);
        memcpy(block + copied.size_bytes, first, words * sizeof(*first));
        copied.size_bytes += words * sizeof(*first);
        copied.end += words;
    }
    return copied;
}

void cpu_rings_lay_out(struct cpu_rings *rings, const struct ring_plan *plan)
{
    rings->readers = xcalloc((size_t)rings->cpu_count * RINGS_PER_CPU, sizeof(*rings->readers));
    uint32_t next_segment = 0;
    for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++) {
        const uint64_t ring_bytes = planned_ring_bytes(plan, rings->cpu_count, cpu);
        for (uint32_t i = 0; i < RINGS_PER_CPU; i++) {
            struct cpu_ring *ring = &rings->cpus[cpu].rings[i];
            ring->first_segment = next_segment;
            ring->size_words = (uint64_t)cpu_ring_segments(i, ring_bytes) * SEGMENT_WORDS;
            rings->readers[cpu * RINGS_PER_CPU + i] = (struct ring_reader){
                .spool = {.head = &ring->head_words,
                          .tail = &ring->tail_words,
                          .ring_size = ring->size_words,
                          .copy = copy_records},
                .segments = &rings->segments[next_segment],
            };
            next_segment += cpu_ring_segments(i, ring_bytes);
        }
    }
}

/* They wake the recorder through the message ring. */
void cpu_rings_add_to_copier(const struct cpu_rings *rings, struct copier *copier)
{
    for (uint32_t i = 0; i < rings->cpu_count * RINGS_PER_CPU; i++)
        copier_add(copier, (struct copied_ring){.spool = &rings->readers[i].spool, .fd = -1});
}

void cpu_rings_fini(struct cpu_rings *rings)
{
    for (uint32_t i = 0; rings->readers && i < rings->cpu_count * RINGS_PER_CPU; i++)
        spool_fini(&rings->readers[i].spool);
    free(rings->readers);
    rings->readers = NULL;
}

void report_lost_events(const struct event_sink *sink, enum lost_kind what, uint16_t cpu,
                        uint64_t since_ns, uint64_t until_ns, uint64_t count)
{
    const struct event event = {
        .time_ns = since_ns,
        .cpu = cpu,
        .kind = EVENT_LOST,
        .lost = {sub_or_zero(until_ns, since_ns), count, (uint8_t)what},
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

static inline void pass_on(const struct ring_reading *reading, const __u64 *record,
                           const struct event_sink *sink)
{
    struct event event = {.time_ns = stamp_time_ns(reading, *record),
                          .cpu = (uint16_t)reading->cpu};
    if (kernel_record_decode(record, &event)) {
        sink->add(sink->context, &event);
    } else if ((uint8_t)*record == RECORD_LOST) {
        const struct record_lost *lost = (const void *)record;
        report_lost_events(sink, LOST_KERNEL_EVENTS, event.cpu,
                           lost->since_ns + (uint64_t)reading->clock_offset_ns, event.time_ns,
                           lost->count);
    }
}

static void pass_all_on(const struct ring_reading *reading, struct cursor records,
                        const struct event_sink *sink)
{
    const __u64 *end = (const void *)records.end;
    for (const __u64 *record = (const void *)records.next; record < end;
         record += record_words(record))
        pass_on(reading, record, sink);
}

void cpu_rings_drain(const struct cpu_rings *rings, uint64_t now_ns, const struct event_sink *sink)
{
    for (uint32_t i = 0; i < rings->cpu_count * RINGS_PER_CPU; i++) {
        const struct ring_reading reading = {now_ns, rings->clock_offset_ns, i / RINGS_PER_CPU};
        struct spool *spool = &rings->readers[i].spool;
        const uint64_t head = spool_head(spool);
        for (struct cursor records; spool_read(spool, head, &records);)
            pass_all_on(&reading, records, sink);
    }
}

/* `bytes` are a struct ring_reading, and then records. */
static void expand(const uint8_t *bytes, size_t size_bytes, const struct event_sink *sink)
{
    const struct ring_reading *reading = (const void *)bytes;
    pass_all_on(reading, cursor_over(reading + 1, size_bytes - sizeof(*reading)), sink);
}

static void note_task(void *history, const struct event *event)
{
    capture_note_task(history, event);
}

static void defer_records(const struct ring_reading *reading, struct cursor records,
                          struct capture_writer *history, struct buffer *scratch)
{
    const __u64 *end = (const void *)records.end;
    for (const __u64 *record = (const void *)records.next; record < end;
         record += record_words(record))
        if (UNLIKELY(kernel_record_is_about_a_task(record)))
            pass_on(reading, record, &(struct event_sink){note_task, history});
    scratch->count = 0;
    buffer_bytes(scratch, reading, sizeof(*reading));
    buffer_bytes(scratch, records.next, cursor_left(&records));
    capture_add_deferred(history, scratch, expand);
}

void cpu_rings_defer(const struct cpu_rings *rings, uint64_t now_ns, struct capture_writer *history,
                     struct buffer *scratch)
{
    for (uint32_t i = 0; i < rings->cpu_count * RINGS_PER_CPU; i++) {
        const struct ring_reading reading = {now_ns, rings->clock_offset_ns, i / RINGS_PER_CPU};
        struct spool *spool = &rings->readers[i].spool;
        const uint64_t head = spool_head(spool);
        for (struct cursor records; spool_read(spool, head, &records);)
            defer_records(&reading, records, history, scratch);
    }
}

void cpu_rings_drain_last_losses(const struct cpu_rings *rings, uint64_t end_ns,
                                 const struct event_sink *sink)
{
    for (uint32_t cpu = 0; cpu < rings->cpu_count; cpu++) {
        for (uint32_t i = 0; i < RINGS_PER_CPU; i++) {
            const struct cpu_ring *ring = &rings->cpus[cpu].rings[i];
            report_lost_events(sink, LOST_KERNEL_EVENTS, (uint16_t)cpu,
                               ring->lost_since_ns + (uint64_t)rings->clock_offset_ns, end_ns,
                               ring->lost_count);
        }
    }
}

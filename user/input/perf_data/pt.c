#include "input/perf_data/pt.h"

#include "perf/file/reader.h"
#include "pt/segment.h"
#include "trace/event.h"

#define PADDING_LIMIT 7
#define PSB_BYTES 16
#define SHIFT_LIMIT 32
#define BUS_CLOCK_HZ UINT64_C(100000000)

static const char PSB[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

/* An offset into all the bytes that an AUX ring has held. */
struct ring_position {
    uint64_t ring;
    uint64_t offset;
};

struct aux_chunk {
    struct ring_position place;
    struct pt_piece piece;
};

struct pt_reader {
    const struct perf_file *file;
    uint64_t info[PERF_PT_INFO_WORDS];
    uint32_t type; /* 0 until the info has come */
    VEC(struct aux_chunk) chunks;
    VEC(struct ring_position) losses; /* where a ring was full */
};

static uint64_t ring_of(uint32_t cpu, uint32_t tid)
{
    return cpu < CPU_LIMIT ? cpu : (uint64_t)tid << 16 | CPU_UNKNOWN;
}

static void add_chunk(struct pt_reader *reader, const struct perf_file_record *record)
{
    struct perf_auxtrace header;
    struct cursor in = perf_file_record_body(record);
    cursor_copy(&in, &header, sizeof(header));
    if (in.failed || !cursor_left(&record->payload))
        return;
    const uint64_t ring = ring_of(header.cpu, header.tid);
    *vec_add(&reader->chunks) = (struct aux_chunk){{ring, header.offset},
                                                   {.bytes = record->payload.next,
                                                    .size_bytes = cursor_left(&record->payload),
                                                    .reference_tsc = header.reference_tsc,
                                                    .tid = (uint32_t)(ring >> 16),
                                                    .cpu = (uint16_t)ring}};
}

static void add_loss(struct pt_reader *reader, const struct perf_file_record *raw)
{
    const struct perf_file_event *event = perf_file_event_of(reader->file, raw->bytes);
    struct perf_record record;
    if (!perf_record_parse(&event->attr, raw->bytes, &record) ||
        !(record.aux.flags & PERF_AUX_FLAG_TRUNCATED))
        return;
    const uint32_t cpu = reader->info[PERF_PT_PER_CPU] ? record.origin.cpu : UINT32_MAX;
    *vec_add(&reader->losses) = (struct ring_position){ring_of(cpu, record.origin.tid),
                                                       record.aux.offset + record.aux.size_bytes};
}

/* perf describes the trace before it writes any event, so a file without one is left early. */
static void collect(struct pt_reader *reader)
{
    struct perf_reader records = perf_reader_over(reader->file);
    for (struct perf_file_record record; perf_reader_next(&records, &record);) {
        if (record.type == PERF_TOOL_AUXTRACE_INFO) {
            struct cursor in = perf_file_record_body(&record);
            reader->type = (uint32_t)cursor_u64(&in);
            for (size_t i = 0; i < PERF_PT_INFO_WORDS; i++)
                reader->info[i] = cursor_u64(&in);
        } else if (record.type == PERF_TOOL_AUXTRACE) {
            add_chunk(reader, &record);
        } else if (record.type == PERF_RECORD_AUX) {
            add_loss(reader, &record);
        } else if (record.type == PERF_RECORD_SAMPLE && !reader->type) {
            break;
        }
    }
    perf_reader_fini(&records);
}

static int compare_places(const void *left, const void *right)
{
    const struct ring_position *a = left, *b = right;
    return a->ring != b->ring ? compare_u64(a->ring, b->ring) : compare_u64(a->offset, b->offset);
}

static int compare_chunks(const void *left, const void *right)
{
    const struct aux_chunk *a = left, *b = right;
    return a->place.ring != b->place.ring
               ? compare_u64(a->place.ring, b->place.ring)
               : compare_u64((uintptr_t)a->piece.bytes, (uintptr_t)b->piece.bytes);
}

/* perf pads each copy to whole words, and only the next one's offset tells by how much. */
static bool join_streamed(struct aux_chunk *before, const struct aux_chunk *chunk)
{
    const uint64_t distance = chunk->place.offset - before->place.offset;
    if (before->piece.size_bytes - distance > PADDING_LIMIT || distance > before->piece.size_bytes)
        return false;
    before->piece.size_bytes = distance;
    return true;
}

/*
 * A snapshot repeats what its ring still holds of the one before, and perf only guesses its offset.
 * So it is searched for the earlier one's end, from that one's last PSB, whose time is unique.
 */
static bool join_snapshots(struct pt_piece *before, struct pt_piece whole_before,
                           struct pt_piece *piece)
{
    const uint8_t *end = whole_before.bytes + whole_before.size_bytes;
    for (size_t i = 0; i < PADDING_LIMIT && end > whole_before.bytes && !end[-1]; i++)
        end--;
    size_t tail_bytes = 2 * (size_t)PSB_BYTES;
    const size_t room_bytes = (size_t)(end - whole_before.bytes);
    while (tail_bytes <= room_bytes && memcmp(end - tail_bytes, PSB, PSB_BYTES) != 0)
        tail_bytes++;
    const uint8_t *found = tail_bytes <= room_bytes ? memmem(piece->bytes, piece->size_bytes,
                                                             end - tail_bytes, tail_bytes)
                                                    : NULL;
    if (!found)
        return false;
    before->size_bytes = end > before->bytes ? (size_t)(end - before->bytes) : 0;
    piece->size_bytes -= (size_t)(found + tail_bytes - piece->bytes);
    piece->bytes = found + tail_bytes;
    return true;
}

static void join_chunks(struct pt_reader *reader)
{
    struct pt_piece whole_before = {0};
    vec_foreach(chunk, &reader->chunks) {
        const struct pt_piece whole = chunk->piece;
        struct aux_chunk *before = chunk - (chunk > reader->chunks.items);
        const bool continues = before != chunk && before->place.ring == chunk->place.ring &&
                               (reader->info[PERF_PT_SNAPSHOT]
                                    ? join_snapshots(&before->piece, whole_before, &chunk->piece)
                                    : join_streamed(before, chunk));
        chunk->piece.flags = continues ? 0 : PT_PIECE_FRESH;
        whole_before = whole;
    }
}

/* One copy can hold both sides of a loss. */
static void split_at_losses(const struct pt_reader *reader, struct pt_data *pt)
{
    size_t next_loss = reader->info[PERF_PT_SNAPSHOT] ? reader->losses.count : 0;
    vec_foreach(chunk, &reader->chunks) {
        struct pt_piece rest = chunk->piece;
        struct ring_position start = chunk->place;
        const struct ring_position end = {start.ring, start.offset + rest.size_bytes};
        for (; next_loss < reader->losses.count; next_loss++) {
            const struct ring_position *loss = &reader->losses.items[next_loss];
            if (compare_places(loss, &end) > 0)
                break;
            if (compare_places(loss, &start) <= 0)
                continue;
            struct pt_piece head = rest;
            head.size_bytes = loss->offset - start.offset;
            head.flags |= PT_PIECE_LOST_AFTER;
            *vec_add(&pt->pieces) = head;
            rest.bytes += head.size_bytes;
            rest.size_bytes -= head.size_bytes;
            rest.flags = PT_PIECE_FRESH;
            start = *loss;
        }
        if (rest.size_bytes)
            *vec_add(&pt->pieces) = rest;
    }
}

/* "GenuineIntel,6,78,3" */
static void read_cpu(const char *text, struct pt_setup *setup)
{
    uint32_t *const parts[] = {&setup->family, &setup->model, &setup->stepping};
    for (size_t i = 0; i < ARRAY_SIZE(parts) && (text = strchr(text, ',')); i++)
        *parts[i] = (uint32_t)strtoul(++text, NULL, 10);
}

static struct pt_setup setup_of(const struct pt_reader *reader)
{
    const uint64_t *info = reader->info;
    struct pt_setup setup = {.max_nonturbo_ratio = (uint32_t)info[PERF_PT_MAX_NONTURBO_RATIO],
                             .tsc_art_numerator = (uint32_t)info[PERF_PT_TSC_ART_NUMERATOR],
                             .tsc_art_denominator = (uint32_t)info[PERF_PT_TSC_ART_DENOMINATOR],
                             .snapshot = info[PERF_PT_SNAPSHOT]};
    read_cpu(perf_file_text(reader->file, PERF_FEATURE_CPUID), &setup);
    vec_foreach(event, &reader->file->events) {
        if (event->attr.type != info[PERF_PT_PMU_TYPE])
            continue;
        setup.config = event->attr.config;
        setup.user |= !event->attr.exclude_user;
        setup.kernel |= !event->attr.exclude_kernel;
    }
    return setup;
}

/* 0 if no ring begins with a time. */
static uint64_t find_first_tsc(const struct pt_data *pt)
{
    uint64_t first_tsc = 0;
    for (size_t i = 0; i < pt->pieces.count;) {
        const struct pt_piece *first = &pt->pieces.items[i];
        struct segment_reader reader = {.snapshot = pt->setup.snapshot};
        for (; i < pt->pieces.count && pt->pieces.items[i].cpu == first->cpu &&
               pt->pieces.items[i].tid == first->tid;
             i++)
            *vec_add(&reader.pieces) = &pt->pieces.items[i];
        struct pt_segment segment;
        if (segment_reader_next(&reader, &segment) && segment.start_tsc &&
            (!first_tsc || segment.start_tsc < first_tsc))
            first_tsc = segment.start_tsc;
        segment_reader_fini(&reader);
    }
    return first_tsc;
}

static uint64_t perf_time_ns(uint64_t tsc, uint64_t shift, uint32_t mult, uint64_t zero_ns)
{
    return zero_ns + (uint64_t)((unsigned __int128)tsc * mult >> shift);
}

/* A clock map rounds and perf truncates, so anchor the map where perf drops half a ns. */
void perf_pt_clock(struct clock_map *clock, uint64_t shift, uint32_t mult, uint64_t zero_ns,
                   uint64_t first_tsc)
{
    const uint64_t period = UINT64_C(1) << shift;
    const uint64_t half = period >> __builtin_ctz(mult) >> 1;
    uint64_t tsc = (first_tsc & -period) + half;
    if (tsc > first_tsc && tsc >= period)
        tsc -= period;
    /* Just after boot, an earlier point would lie before the time 0. */
    if (tsc < first_tsc &&
        perf_time_ns(tsc, shift, mult, zero_ns) > perf_time_ns(first_tsc, shift, mult, zero_ns))
        tsc += period;
    const uint64_t time_ns = perf_time_ns(tsc, shift, mult, zero_ns);
    clock_map_add(clock, (struct clock_pair){tsc, time_ns});
    clock_map_add(clock, (struct clock_pair){tsc + period, time_ns + mult});
}

static void set_clock(const struct pt_reader *reader, struct pt_data *pt, uint64_t first_tsc,
                      const struct notifier *notifier)
{
    const uint64_t *info = reader->info;
    const uint32_t mult = (uint32_t)info[PERF_PT_TIME_MULT];
    if (info[PERF_PT_HAS_TIME_ZERO] && mult && info[PERF_PT_TIME_SHIFT] <= SHIFT_LIMIT) {
        perf_pt_clock(&pt->clock, info[PERF_PT_TIME_SHIFT], mult, info[PERF_PT_TIME_ZERO],
                      first_tsc);
        return;
    }
    notify(notifier, "%s does not relate the TSC to its clock, so calls and events may not line up",
           reader->file->name);
    const uint64_t tsc_hz = pt->setup.max_nonturbo_ratio * BUS_CLOCK_HZ;
    clock_map_add(&pt->clock, (struct clock_pair){0, 0});
    clock_map_add(&pt->clock, (struct clock_pair){tsc_hz ? tsc_hz : NS_PER_S, NS_PER_S});
}

static struct time_range fill(struct pt_reader *reader, struct pt_data *pt,
                              const struct notifier *notifier)
{
    pt->setup = setup_of(reader);
    vec_sort(&reader->chunks, compare_chunks);
    vec_sort(&reader->losses, compare_places);
    join_chunks(reader);
    split_at_losses(reader, pt);
    uint64_t last_tsc = 0;
    vec_foreach(piece, &pt->pieces)
        last_tsc = max_u64(last_tsc, piece->reference_tsc);
    const uint64_t first_tsc = find_first_tsc(pt);
    set_clock(reader, pt, first_tsc ? first_tsc : last_tsc, notifier);
    return (struct time_range){first_tsc ? clock_map_to_ns(&pt->clock, first_tsc) : 0,
                               first_tsc && last_tsc ? clock_map_to_ns(&pt->clock, last_tsc) : 0};
}

struct time_range perf_pt_read(const struct perf_file *file, struct pt_data *pt,
                               const struct notifier *notifier)
{
    struct pt_reader reader = {.file = file};
    struct time_range range = {0};
    collect(&reader);
    if (reader.chunks.count && reader.type == PERF_AUXTRACE_INTEL_PT)
        range = fill(&reader, pt, notifier);
    else if (reader.chunks.count)
        notify(notifier,
               "%s holds a hardware trace that is not Intel PT, which is left out; convert the "
               "output of `perf script --ns --itrace=b` instead",
               file->name);
    vec_fini(&reader.chunks);
    vec_fini(&reader.losses);
    return range;
}

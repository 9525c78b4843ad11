#include "perf/export/pt_records.h"

/* Of attr.config, which has the layout of the CPU's own control register. */
#define CONFIG_CYC (1 << 1)
#define CONFIG_MTC (1 << 9)
#define CONFIG_TSC (1 << 10)
#define CONFIG_NORETCOMP (1 << 11)
#define CONFIG_MTC_PERIOD (0xf << 14)
/* PERF_PT_HAS_SWITCHES: there are PERF_RECORD_SWITCH records. */
#define SWITCHES_OF_TASKS 2

static void write_info(struct record_stream *stream, const struct pt_data *pt)
{
    const struct perf_clock *clock = &stream->clock;
    const bool per_cpu = pt->pieces.items[0].cpu != CPU_UNKNOWN;
    const uint64_t conversion[] = {clock->shift, clock->multiplier, clock->zero_ns};
    const uint64_t info[PERF_PT_INFO_WORDS] = {
        [PERF_PT_PMU_TYPE] = EXPORT_PT_PMU_TYPE,
        [PERF_PT_TIME_SHIFT] = clock->shift,
        [PERF_PT_TIME_MULT] = clock->multiplier,
        [PERF_PT_TIME_ZERO] = clock->zero_ns,
        [PERF_PT_HAS_TIME_ZERO] = clock->map != NULL,
        [PERF_PT_TSC_BIT] = CONFIG_TSC,
        [PERF_PT_NORETCOMP_BIT] = CONFIG_NORETCOMP,
        [PERF_PT_HAS_SWITCHES] = per_cpu ? SWITCHES_OF_TASKS : 0,
        [PERF_PT_SNAPSHOT] = pt->setup.snapshot,
        [PERF_PT_PER_CPU] = per_cpu,
        [PERF_PT_MTC_BIT] = CONFIG_MTC,
        [PERF_PT_MTC_PERIOD_BITS] = CONFIG_MTC_PERIOD,
        [PERF_PT_TSC_ART_NUMERATOR] = pt->setup.tsc_art_numerator,
        [PERF_PT_TSC_ART_DENOMINATOR] = pt->setup.tsc_art_denominator,
        [PERF_PT_CYC_BIT] = CONFIG_CYC,
        [PERF_PT_MAX_NONTURBO_RATIO] = pt->setup.max_nonturbo_ratio,
    };
    perf_record_begin(&stream->record, PERF_TOOL_TIME_CONV, 0);
    buffer_bytes(&stream->record, conversion, sizeof(conversion));
    record_stream_end_bare(stream);
    perf_record_begin(&stream->record, PERF_TOOL_AUXTRACE_INFO, 0);
    buffer_u64(&stream->record, PERF_AUXTRACE_INTEL_PT);
    buffer_bytes(&stream->record, info, sizeof(info));
    record_stream_end_bare(stream);
}

static void describe_machine(struct perf_writer *writer, const struct pt_setup *setup)
{
    char *cpu = xasprintf("GenuineIntel,%u,%u,%u", setup->family, setup->model, setup->stepping);
    perf_feature_put_string(perf_writer_feature(writer, PERF_FEATURE_CPUID), cpu);
    free(cpu);
    struct buffer *pmus = perf_writer_feature(writer, PERF_FEATURE_PMU_MAPPINGS);
    buffer_u32(pmus, 1);
    buffer_u32(pmus, EXPORT_PT_PMU_TYPE);
    perf_feature_put_string(pmus, "intel_pt");
}

static uint64_t ring_of(const struct pt_piece *piece)
{
    return (uint64_t)piece->cpu << 32 | piece->tid;
}

static int compare_pieces(const void *left, const void *right)
{
    const struct pt_piece *a = *(const struct pt_piece *const *)left;
    const struct pt_piece *b = *(const struct pt_piece *const *)right;
    const int by_ring = compare_u64(ring_of(a), ring_of(b));
    return by_ring ? by_ring : compare_u64((uintptr_t)a, (uintptr_t)b);
}

static bool continues(const struct pt_piece *piece, const struct pt_piece *last)
{
    return ring_of(piece) == ring_of(last) && !(piece->flags & PT_PIECE_FRESH) &&
           !(last->flags & PT_PIECE_LOST_AFTER);
}

/* In one record, since the padding after each could fall within a packet. */
static struct aux_run write_run(struct record_stream *stream, const struct pt_piece *const *pieces,
                                size_t count, uint32_t ring, uint64_t offset)
{
    const struct pt_piece *last = pieces[count - 1];
    struct aux_run run = {.end_ns = perf_clock_of_tsc(&stream->clock, last->reference_tsc),
                          .offset = offset,
                          .flags = last->flags & PT_PIECE_LOST_AFTER ? PERF_AUX_FLAG_TRUNCATED : 0,
                          .tid = last->tid ? last->tid : UINT32_MAX,
                          .cpu = last->cpu};
    for (size_t i = 0; i < count; i++)
        run.size_bytes += pieces[i]->size_bytes;
    if (!run.size_bytes)
        return run;
    const size_t padding_bytes = -run.size_bytes % sizeof(uint64_t);
    const struct perf_auxtrace body = {.size_bytes = run.size_bytes + padding_bytes,
                                       .offset = offset,
                                       .reference_tsc = last->reference_tsc,
                                       .ring = ring,
                                       .tid = run.tid,
                                       .cpu = run.cpu == CPU_UNKNOWN ? UINT32_MAX : run.cpu};
    perf_record_begin(&stream->record, PERF_TOOL_AUXTRACE, 0);
    buffer_bytes(&stream->record, &body, sizeof(body));
    perf_writer_index_next(stream->writer, stream->record.count);
    record_stream_end_bare(stream);
    for (size_t i = 0; i < count; i++)
        perf_writer_add(stream->writer, pieces[i]->bytes, pieces[i]->size_bytes);
    perf_writer_add(stream->writer, &(uint64_t){0}, padding_bytes);
    return run;
}

static int compare_runs(const void *left, const void *right)
{
    const struct aux_run *a = left, *b = right;
    return a->end_ns != b->end_ns ? compare_u64(a->end_ns, b->end_ns)
                                  : compare_u64(a->offset, b->offset);
}

struct aux_runs pt_records_write(struct record_stream *stream, const struct pt_data *pt)
{
    struct aux_runs runs = {0};
    VEC(const struct pt_piece *) pieces = {0};
    write_info(stream, pt);
    describe_machine(stream->writer, &pt->setup);
    vec_foreach(piece, &pt->pieces)
        *vec_add(&pieces) = piece;
    vec_sort(&pieces, compare_pieces);

    uint32_t ring = 0;
    uint64_t offset = 0;
    for (size_t first = 0, end; first < pieces.count; first = end) {
        if (first && ring_of(pieces.items[first]) != ring_of(pieces.items[first - 1])) {
            ring++;
            offset = 0;
        }
        for (end = first + 1;
             end < pieces.count && continues(pieces.items[end], pieces.items[end - 1]);)
            end++;
        struct aux_run run = write_run(stream, pieces.items + first, end - first, ring, offset);
        run.flags |= pt->setup.snapshot ? PERF_AUX_FLAG_OVERWRITE : 0;
        offset += run.size_bytes;
        *vec_add(&runs.by_end) = run;
    }
    vec_fini(&pieces);
    vec_sort(&runs.by_end, compare_runs);
    return runs;
}

void pt_records_catch_up(struct record_stream *stream, struct aux_runs *runs, uint64_t until_ns)
{
    for (; runs->written < runs->by_end.count; runs->written++) {
        const struct aux_run *run = &runs->by_end.items[runs->written];
        if (run->end_ns > until_ns)
            return;
        perf_record_begin(&stream->record, PERF_RECORD_AUX, 0);
        buffer_u64(&stream->record, run->offset);
        buffer_u64(&stream->record, run->size_bytes);
        buffer_u64(&stream->record, run->flags);
        record_stream_end(
            stream, (struct record_origin){UINT32_MAX, run->tid, run->end_ns, run->cpu}, EXPORT_PT);
    }
}

#include "perf/export/records.h"

/* The most that keeps perf's 64-bit products from overflowing. */
#define MAX_SHIFT 31

struct perf_clock perf_clock_fit(const struct clock_map *map)
{
    if (map->pairs.count < 2)
        return (struct perf_clock){.multiplier = 1};
    const struct clock_pair first = map->pairs.items[0], last = *vec_last(&map->pairs);
    struct perf_clock clock = {.map = map, .shift = MAX_SHIFT};
    unsigned __int128 multiplier =
        ((unsigned __int128)(last.time_ns - first.time_ns) << MAX_SHIFT) / (last.tsc - first.tsc);
    for (; multiplier > UINT32_MAX && clock.shift; clock.shift--)
        multiplier >>= 1;
    clock.multiplier = max_u64((uint32_t)multiplier, 1);
    clock.zero_ns = first.time_ns - perf_clock_of_tsc(&clock, first.tsc);
    return clock;
}

uint64_t perf_clock_of_tsc(const struct perf_clock *clock, uint64_t tsc)
{
    return clock->zero_ns + (uint64_t)((unsigned __int128)tsc * clock->multiplier >> clock->shift);
}

uint64_t perf_clock_of_ns(const struct perf_clock *clock, uint64_t time_ns)
{
    return clock->map && time_ns ? perf_clock_of_tsc(clock, clock_map_to_tsc(clock->map, time_ns))
                                 : time_ns;
}

void record_stream_begin_task(struct record_stream *stream, uint32_t type, uint16_t misc,
                              uint32_t pid, uint32_t tid)
{
    perf_record_begin(&stream->record, type, misc);
    buffer_u32(&stream->record, pid);
    buffer_u32(&stream->record, tid);
}

void record_stream_put_origin(struct record_stream *stream, struct record_origin origin)
{
    buffer_u32(&stream->record, origin.pid);
    buffer_u32(&stream->record, origin.tid);
    buffer_u64(&stream->record, origin.time_ns);
    buffer_u64(&stream->record, origin.cpu == CPU_UNKNOWN ? UINT32_MAX : origin.cpu);
}

void record_stream_end_bare(struct record_stream *stream)
{
    perf_record_end(&stream->record);
    perf_writer_add(stream->writer, stream->record.items, stream->record.count);
}

void record_stream_end(struct record_stream *stream, struct record_origin origin,
                       enum export_event event)
{
    record_stream_put_origin(stream, origin);
    buffer_u64(&stream->record, event);
    record_stream_end_bare(stream);
}

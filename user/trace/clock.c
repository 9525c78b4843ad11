#include "trace/clock.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

/* Their product, with its fraction, fits 64 bits. */
#define LINE_TICKS (UINT64_C(1) << 24)
#define LINE_MAX_TICK_NS 128

uint64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* The file describes the namespace of our children, which is ours unless we call unshare. */
int64_t clock_namespace_offset_ns(void)
{
    FILE *file = fopen("/proc/self/timens_offsets", "re");
    if (!file)
        return 0;
    int64_t offset_ns = 0;
    char line[128];
    while (fgets(line, sizeof(line), file)) {
        /* The first kernels with time namespaces print the clock's number. */
        if (strncmp(line, "monotonic ", strlen("monotonic ")) != 0 && strncmp(line, "1 ", 2) != 0)
            continue;
        char *rest = line + strcspn(line, " ");
        const int64_t seconds = strtoll(rest, &rest, 10);
        offset_ns = seconds * (int64_t)NS_PER_S + strtoll(rest, NULL, 10);
    }
    fclose(file);
    return offset_ns;
}

void clock_map_add(struct clock_map *map, struct clock_pair pair)
{
    const struct clock_pair *last = map->pairs.count ? vec_last(&map->pairs) : NULL;
    if (!last || (pair.tsc > last->tsc && pair.time_ns > last->time_ns))
        *vec_add(&map->pairs) = pair;
}

/* The first pair of the segment for a value that has `pairs_before` pairs at or below it. */
static const struct clock_pair *segment_start(const struct clock_map *map, size_t pairs_before)
{
    return &map->pairs.items[min_u64(sub_or_zero(pairs_before, 1), map->pairs.count - 2)];
}

/* y at x on the line through (x0, y0) and (x1, y1): rounded to the nearest, and saturating. */
static uint64_t along_line(uint64_t x, uint64_t x0, uint64_t y0, uint64_t x1, uint64_t y1)
{
    const unsigned __int128 distance = x >= x0 ? x - x0 : x0 - x;
    const unsigned __int128 rise = (distance * (y1 - y0) + (x1 - x0) / 2) / (x1 - x0);
    if (x >= x0)
        return rise > UINT64_MAX - y0 ? UINT64_MAX : y0 + (uint64_t)rise;
    return rise > y0 ? 0 : y0 - (uint64_t)rise;
}

uint64_t clock_map_to_ns(const struct clock_map *map, uint64_t tsc)
{
    if (map->pairs.count < 2)
        return 0;
    const struct clock_pair *pair = segment_start(map, vec_count_up_to(&map->pairs, tsc, tsc));
    return along_line(tsc, pair[0].tsc, pair[0].time_ns, pair[1].tsc, pair[1].time_ns);
}

struct clock_line clock_line_at(const struct clock_map *map, uint64_t tsc)
{
    const struct clock_line point = {tsc, 1, clock_map_to_ns(map, tsc), 0, 0};
    if (map->pairs.count < 2 || tsc < map->pairs.items[0].tsc)
        return point;
    const size_t before = vec_count_up_to(&map->pairs, tsc, tsc);
    const struct clock_pair *pair = segment_start(map, before);
    const uint64_t ticks = pair[1].tsc - pair[0].tsc;
    const uint64_t rise_ns = pair[1].time_ns - pair[0].time_ns;
    if (rise_ns / ticks >= LINE_MAX_TICK_NS)
        return point;
    const uint64_t start_tsc = max_u64(tsc - tsc % LINE_TICKS, map->pairs.items[before - 1].tsc);
    const uint64_t last_tsc =
        min_u64(tsc | (LINE_TICKS - 1), before < map->pairs.count ? pair[1].tsc - 1 : UINT64_MAX);
    const unsigned __int128 rest =
        ((unsigned __int128)(start_tsc - pair->tsc) * rise_ns + ticks / 2) % ticks;
    return (struct clock_line){
        start_tsc, last_tsc - start_tsc + 1, clock_map_to_ns(map, start_tsc),
        (uint64_t)((rest << CLOCK_LINE_FRACTION_BITS) / ticks),
        (uint64_t)(((unsigned __int128)rise_ns << CLOCK_LINE_FRACTION_BITS) / ticks)};
}

uint64_t clock_map_to_tsc(const struct clock_map *map, uint64_t time_ns)
{
    if (map->pairs.count < 2)
        return 0;
    const struct clock_pair *pair =
        segment_start(map, vec_count_up_to(&map->pairs, time_ns, time_ns));
    return along_line(time_ns, pair[0].time_ns, pair[0].tsc, pair[1].time_ns, pair[1].tsc);
}

void clock_map_fini(struct clock_map *map)
{
    vec_fini(&map->pairs);
}

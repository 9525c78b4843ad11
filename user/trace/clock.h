/* The only place that converts between the TSC and a recording's clock. */
#pragma once

#include "base/vec.h"

struct clock_pair {
    uint64_t tsc;
    uint64_t time_ns;
};

/* Piecewise linear through its pairs, and along the nearest segment outside them. */
struct clock_map {
    VEC(struct clock_pair) pairs; /* both members increase */
};

/* CLOCK_MONOTONIC. */
uint64_t clock_now_ns(void);

/*
 * What to add to the kernel's CLOCK_MONOTONIC, which stamps BPF and perf records, to get this
 * process's: not 0 inside a time namespace.
 */
int64_t clock_namespace_offset_ns(void);

/* Ignores a pair that does not follow the last one. */
void clock_map_add(struct clock_map *map, struct clock_pair pair);
/* Both need two pairs, else they give 0. Safe from any thread. */
uint64_t clock_map_to_ns(const struct clock_map *map, uint64_t tsc);
uint64_t clock_map_to_tsc(const struct clock_map *map, uint64_t time_ns);
void clock_map_fini(struct clock_map *map);

#define CLOCK_LINE_FRACTION_BITS 32

/* A short piece of a map, for converting many nearby values. Zero-initialised holds none. */
struct clock_line {
    uint64_t start_tsc;
    uint64_t length_ticks;
    uint64_t start_ns;
    uint64_t start_fraction; /* this and the next have CLOCK_LINE_FRACTION_BITS */
    uint64_t tick_ns;
};

/* One that holds `tsc`. Lines do not overlap. */
struct clock_line clock_line_at(const struct clock_map *map, uint64_t tsc);

static inline bool clock_line_holds(const struct clock_line *line, uint64_t tsc)
{
    return tsc - line->start_tsc < line->length_ticks;
}

/* As clock_map_to_ns, or 1 ns less where a tick's length needs more bits than a line has. */
static inline uint64_t clock_line_to_ns(const struct clock_line *line, uint64_t tsc)
{
    const uint64_t rise = (tsc - line->start_tsc) * line->tick_ns + line->start_fraction;
    return line->start_ns + (rise >> CLOCK_LINE_FRACTION_BITS);
}

/* What the recorded machine's wall clock showed at each moment of a recording. */
#pragma once

#include "base/vec.h"

/* Holds until the next: the clock may be set, and its zone may change to or from summer time. */
struct wall_setting {
    uint64_t from_ns;
    int64_t offset_ns; /* CLOCK_REALTIME less the recording's clock */
    int32_t utc_offset_s;
    bool has_zone; /* else times are given in UTC, and say so */
};

/* In time order. Zero-initialised is empty, which stands for a recording that does not tell. */
struct wall_clock {
    struct wall_setting *items;
    size_t count;
    size_t capacity;
};

/* "" for an empty clock. */
struct wall_text {
    char text[64];
};

/* This machine's, against CLOCK_MONOTONIC. */
struct wall_setting wall_setting_now(void);
/* By more than two readings of one clock do. */
bool wall_settings_differ(const struct wall_setting *a, const struct wall_setting *b);
/* Ignores one that changes nothing, or that does not follow the last. */
void wall_clock_add(struct wall_clock *clock, struct wall_setting setting);
void wall_clock_add_all(struct wall_clock *clock, const struct wall_clock *added);

/* "14:02:11.408". */
struct wall_text wall_clock_time(const struct wall_clock *clock, uint64_t at_ns);
/* "2026-03-14 14:02:11 +01:00". */
struct wall_text wall_clock_date(const struct wall_clock *clock, uint64_t at_ns);
/* RFC 3339: "2026-03-14T14:02:11.408213+01:00". */
struct wall_text wall_clock_stamp(const struct wall_clock *clock, uint64_t at_ns);

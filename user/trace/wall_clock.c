#include "trace/wall_clock.h"

#include "trace/clock.h"

#include <stdio.h>
#include <time.h>

#define TOLERANCE_NS (500 * NS_PER_US)
#define SETTING_LIMIT 4096
#define SECONDS_PER_DAY 86400

struct wall_setting wall_setting_now(void)
{
    struct timespec wall;
    uint64_t before_ns, after_ns;
    do { /* preemption between the readings would shift the result */
        before_ns = clock_now_ns();
        clock_gettime(CLOCK_REALTIME, &wall);
        after_ns = clock_now_ns();
    } while (after_ns - before_ns > TOLERANCE_NS / 2);
    struct tm local = {0};
    localtime_r(&wall.tv_sec, &local);
    const uint64_t wall_ns = (uint64_t)wall.tv_sec * NS_PER_S + (uint64_t)wall.tv_nsec;
    return (struct wall_setting){after_ns, (int64_t)(wall_ns - after_ns), (int32_t)local.tm_gmtoff,
                                 true};
}

bool wall_settings_differ(const struct wall_setting *a, const struct wall_setting *b)
{
    return (uint64_t)a->offset_ns - (uint64_t)b->offset_ns + TOLERANCE_NS > 2 * TOLERANCE_NS ||
           a->utc_offset_s != b->utc_offset_s || a->has_zone != b->has_zone;
}

void wall_clock_add(struct wall_clock *clock, struct wall_setting setting)
{
    if (!setting.has_zone || setting.utc_offset_s <= -SECONDS_PER_DAY ||
        setting.utc_offset_s >= SECONDS_PER_DAY)
        setting = (struct wall_setting){.from_ns = setting.from_ns, .offset_ns = setting.offset_ns};
    if (!clock->count ||
        (clock->count < SETTING_LIMIT && setting.from_ns > vec_last(clock)->from_ns &&
         wall_settings_differ(&setting, vec_last(clock))))
        *vec_add(clock) = setting;
}

void wall_clock_add_all(struct wall_clock *clock, const struct wall_clock *added)
{
    vec_foreach(setting, added)
        wall_clock_add(clock, *setting);
}

struct wall_reading {
    char day[24];
    char time[16];
    char zone[16]; /* "" if it is not known */
    uint32_t microsecond;
};

static struct wall_reading read_at(const struct wall_clock *clock, uint64_t at_ns)
{
    const struct wall_setting *setting =
        &clock->items[sub_or_zero(vec_count_up_to(clock, from_ns, at_ns), 1)];
    const uint64_t wall_ns = at_ns + (uint64_t)setting->offset_ns;
    const time_t seconds = (time_t)(wall_ns / NS_PER_S) + setting->utc_offset_s;
    struct tm fields = {0};
    gmtime_r(&seconds, &fields);
    struct wall_reading reading = {.microsecond = (uint32_t)(wall_ns % NS_PER_S / NS_PER_US)};
    strftime(reading.day, sizeof(reading.day), "%Y-%m-%d", &fields);
    strftime(reading.time, sizeof(reading.time), "%H:%M:%S", &fields);
    const int minutes = abs(setting->utc_offset_s) / 60;
    if (setting->has_zone)
        snprintf(reading.zone, sizeof(reading.zone), "%c%02d:%02d",
                 setting->utc_offset_s < 0 ? '-' : '+', minutes / 60, minutes % 60);
    return reading;
}

struct wall_text wall_clock_time(const struct wall_clock *clock, uint64_t at_ns)
{
    struct wall_text out = {""};
    if (!clock->count)
        return out;
    const struct wall_reading at = read_at(clock, at_ns);
    snprintf(out.text, sizeof(out.text), "%s.%03u%s", at.time, at.microsecond / 1000,
             *at.zone ? "" : " UTC");
    return out;
}

struct wall_text wall_clock_date(const struct wall_clock *clock, uint64_t at_ns)
{
    struct wall_text out = {""};
    if (!clock->count)
        return out;
    const struct wall_reading at = read_at(clock, at_ns);
    snprintf(out.text, sizeof(out.text), "%s %s %s", at.day, at.time, *at.zone ? at.zone : "UTC");
    return out;
}

struct wall_text wall_clock_stamp(const struct wall_clock *clock, uint64_t at_ns)
{
    struct wall_text out = {""};
    if (!clock->count)
        return out;
    const struct wall_reading at = read_at(clock, at_ns);
    snprintf(out.text, sizeof(out.text), "%sT%s.%06u%s", at.day, at.time, at.microsecond % 1000000,
             *at.zone ? at.zone : "Z");
    return out;
}

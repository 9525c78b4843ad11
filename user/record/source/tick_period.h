/*
 * The time between a running thread's samples. Services run on round timers, and so does the
 * kernel. Ticks that are exactly 1 ms apart would meet every round of such work at the same point,
 * and give all of its time to one function, or to none.
 */
#pragma once

#include "trace/clock.h"

/*
 * Of the stretches under 2%, this one spreads ticks most evenly over the rounds of timers from 1 ms
 * to 1 s, at round rates. A prime rate would still be in step with a timer of a second.
 */
#define TICK_STRETCH_PPM 16656

static inline uint64_t tick_period_ns(uint32_t rate_hz)
{
    const uint64_t round_ns = NS_PER_S / rate_hz;
    return round_ns + round_ns * TICK_STRETCH_PPM / 1000000;
}

/* Reads the time stamp counter; trace/clock.h converts it. */
#pragma once

#include "trace/clock.h"

/* The TSC and CLOCK_MONOTONIC now, from the tightest of several tries. */
struct clock_pair clock_pair_now(void);
/* The same for CLOCK_MONOTONIC_RAW, which NTP does not slew. */
struct clock_pair clock_raw_pair_now(void);
/* Whether the CPU says that its TSC keeps one rate in every power state. */
bool tsc_is_invariant(void);
